"""Random commands. Few names are used, so that they keep running into each other."""

from datetime import timedelta

AGENTS = ("default", "east")
ACTORS = ("ana", "ana", "ana", "bo")
CRONS = ("* * * * *", "* * * * *", "*/2 * * * *", "1-59/3 * * * *", "0 * * * *", "", "", "often")
ZONES = ("America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe", "Pacific/Kiritimati")
KINDS = {
    "t1": {"kind": "task", "handler": "noop"},
    "t2": {"kind": "task", "handler": "noop"},
    "q": {"kind": "query", "sql": "select 1"},
    "m": {"kind": "model", "sql": "select 1", "refresh": "incremental"},
    "d1": {"kind": "dataset", "sql": "select 1", "refresh": "incremental"},
    "d2": {"kind": "dataset", "sql": "select 1"},
    "g": {"kind": "datagroup"},
    "r": {"kind": "report", "sql": "select 1", "destination": "out"},
    "a": {"kind": "archive", "source": "app", "source_table": "t", "date_field": "at"},
    "l": {"kind": "load", "files": "drops", "pattern": "${rd}.csv", "wait_seconds": 30},
    "p1": {"kind": "pipeline"},
    "p2": {"kind": "pipeline"},
}


def some(rng, chance, **choices):
    return {name: rng.choice(values) for name, values in choices.items() if rng.random() < chance}


def part_of(rng, values):
    return rng.sample(values, max(rng.randint(1, len(values)), rng.randint(1, len(values))))


def steps_among(job_ids):
    return [each for each in job_ids if KINDS[each]["kind"] != "pipeline"]


def calendar(rng, now):
    soon = [(now + timedelta(seconds=seconds)).isoformat() for seconds in (50, 130, 400)]
    return some(rng, 0.6, timezone=ZONES, jitter_seconds=(20, 59, 600)) | some(
        rng,
        0.12,
        business_days=("every", "first", "last"),
        holidays=("US", "IL"),
        except_dates=([str(now.date())],),
        starts_at=soon,
        ends_at=soon,
    )


def job(rng, job_id, job_ids, now=None):
    body = {"id": job_id, **KINDS[job_id], "cron": rng.choice(CRONS)}
    body |= some(
        rng,
        0.25,
        agent=AGENTS,
        missed=("once", "skip", "all"),
        overlap=("queue", "skip", "allow"),
        metered=(True, True, False),
        priority=(-1, 1, 5),
        retries=(1, 2),
        retry_delay_seconds=(0, 7, 40),
        timeout_seconds=(5, 45),
        late_after_seconds=(0, 20, 90),
        after_any=[[other] for other in job_ids],
        active=(True, True, False),
    )
    if now and rng.random() < 0.4:
        body |= calendar(rng, now)
    others = [each for each in job_ids if each != job_id]
    if rng.random() < 0.15:
        body["after_all"] = part_of(rng, others)[:2]
    # Mostly on jobs earlier in the list, or too many would be refused as cycles.
    if (earlier := steps_among(job_ids[: job_ids.index(job_id)])) and rng.random() < 0.6:
        body["needs"] = part_of(rng, earlier)
    if body["kind"] in ("task", "model", "pipeline"):
        slices = ({"hours": 1}, {"days": 1})
        body |= some(rng, 0.2, time_slice=slices, back_runs=(1, 3), run_on_create=(True,))
    match body["kind"]:
        case "pipeline":
            for refused in ("metered", "retries", "needs"):
                body.pop(refused, None)
            body["steps"] = part_of(rng, steps_among(job_ids) or ["t1"])
        case "model":
            body |= {"published": rng.random() < 0.8} | some(rng, 0.4, full_cron=CRONS)
        case "dataset":
            body |= some(rng, 0.5, built_on=("m", "m", "m", "t1"))
            body |= some(rng, 0.1, sql=("drop table t",))
            body |= some(rng, 0.4 * (job_id == "d1"), full_cron=CRONS)
        case "datagroup":
            body |= some(rng, 0.5, sql=("select 1",))
        case "report":
            body |= some(rng, 0.6, format=("pdf",))
        case "archive":
            body |= {"keep_days": rng.randrange(4)}
    return {"type": "job.put", "job": body, "legacy": rng.random() < 0.2}


def settings(rng, now):
    def clock(minutes):
        return f"{now + timedelta(minutes=minutes):%H:%M}"

    windows = (None, {"start": clock(2), "end": clock(5)}, {"start": clock(-9), "end": clock(2)})
    changes = some(
        rng,
        0.35,
        licensed=(True, True, False),
        license_expires_at=(None, None, (now + timedelta(seconds=70)).isoformat()),
        max_parallel=(None, 0, 1, 1, 2),
        daily_capacity_seconds=(None, 0, 30, 200),
        build_window=windows,
        large_run_seconds=(None, 0, 20),
        max_unfinished_runs=(None, 2, 5, 12),
    )
    return {"type": "org.put", "settings": changes | {"local_schedules": rng.random() < 0.9}}


def agent(rng, agent_id):
    body = {"id": agent_id} | some(
        rng,
        0.5,
        kind=("elastic", "regular"),
        users=(None, ["ana"], ["ana", "bo"], ["bo"]),
        offline_wait_seconds=(20, 100),
        provision_timeout_seconds=(0, 40),
        idle_timeout_seconds=(0, 30),
    )
    return {"type": "agent.put", "agent": body}


def command(rng, now, job_ids, run_ids):
    job_id = rng.choice(job_ids)
    on_job = {"job_id": job_id}
    choices = (
        (5, lambda: job(rng, job_id, job_ids, now)),
        (3, lambda: settings(rng, now)),
        (2, lambda: agent(rng, rng.choice(AGENTS))),
        (0.5, lambda: {"type": "agent.delete", "agent_id": rng.choice(AGENTS)}),
        (7, lambda: {"type": "job.run", **on_job, "full_refresh": rng.random() < 0.3}),
        (0.5, lambda: {"type": "job.run", **on_job, "run_date": "2026-01-01"}),
        (1.5, lambda: {"type": "job.pause", **on_job}),
        (2, lambda: {"type": "job.resume", **on_job, "catch_up": rng.random() < 0.7}),
        (0.7, lambda: {"type": "job.delete", **on_job}),
        (0.7, lambda: {"type": "job.transfer", **on_job}),
        (0.7, lambda: {"type": "job.cancel", **on_job}),
        (1.5, lambda: {"type": "run.cancel", "run_id": rng.choice(run_ids or ["none"])}),
        (1, lambda: {"type": "job.backfill", **on_job, **_last_minutes(now)}),
        (1, lambda: {"type": "job.backfill", **on_job, **_last_minutes(now), "parallel": 3}),
        (0.5, lambda: {"type": "job.run", **on_job, "steps": part_of(rng, job_ids)[:2]}),
        (0.5, lambda: {"type": "job.run", **on_job, "rerun_of": "r", "run_date": "2026-01-01"}),
    )
    weights, makers = zip(*choices, strict=True)
    body = rng.choices(makers, weights)[0]() | {"actor": rng.choice(ACTORS)}
    return body | some(rng, 0.3, command_id=[f"c{number}" for number in range(30)])


def _last_minutes(now):
    return {"from": (now - timedelta(minutes=4)).isoformat(), "to": now.isoformat()}
