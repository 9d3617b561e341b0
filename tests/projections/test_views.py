"""The views, against what the real core published and holds."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from msgspec import structs

from ontick.events import events as e
from ontick.events.intake import ResetClock
from ontick.events.log import Decision
from ontick.events.quality import ColumnProfile, QualityReport, RuleResult
from ontick.events.records import ENDED
from ontick.infra.errors import OntickError
from ontick.projections import reads
from ontick.projections.store import ProjectionStore, Superseded
from ontick.services.scheduler.core.output import Output
from ontick.services.simulator.workers import Behaviour
from support.projections import Story, at, dump, random_story


def same(rows, records, *ignored):
    expected = [structs.asdict(record) for record in records]
    names = [name for name in expected[0] if name not in ("v", *ignored)]
    assert [[row[name] for name in names] for row in rows] == [
        [list(value) if isinstance(value := each[name], tuple) else value for name in names]
        for each in expected
    ]


@pytest.mark.parametrize("seed", range(3))
async def test_the_views_hold_what_the_scheduler_published(db, seed):
    story = random_story(seed)
    story.do("org.put", settings={"licensed": False})
    for priority in (0, 5, 0):
        story.put("held", "dataset", priority=priority)
        story.do("job.run", job_id="held")
    journal, org = story.journal, story.core.orgs["default"]

    async def view(name, order="ordinal"):
        return await db.rows(story, f"select * from ontick.{name} order by {order}")

    same(await view("runs"), journal.runs)
    same(await view("skipped_occurrences"), journal.skips)
    same(await view("command_results"), journal.results)
    same(await view("notifications"), journal.notifications, "job_name", "emails", "timezone")
    assert [tuple(row.values())[2:] for row in await view("run_transitions", "run_id, seq")] == [
        (run.run_id, run.seq, run.status, run.wait_reason, run.updated_at)
        for run in sorted(journal.statuses, key=lambda run: (run.run_id, run.seq))
    ]
    line = sorted(org.runs.values(), key=lambda run: run.rank)
    queue = await reads.queue(db.reader, "default")
    same(queue, [run.record for run in line])
    assert [row["position"] for row in queue] == list(range(1, len(line) + 1))
    assert {
        row["job_id"]: (row["owner"], row["active"], row["failing"], row["validation_error"])
        for row in await view("jobs", "job_id")
    } == {
        job.id: (job.owner, job.active, job.failing, job.validation_error)
        for job in org.jobs.values()
    }
    assert [(row["started_at"], row["stopped_at"]) for row in await view("agent_uptime")] == [
        (span.started_at, span.stopped_at) for span in journal.agent_uptime
    ]
    assert [row["worker"] for row in await view("workers", "worker")] == sorted(org.loads)
    for job_id in org.jobs:
        labelled = [run for run in journal.runs if run.job_id == job_id and run.label][::-1][:50]
        history = await reads.history(db.reader, "default", job_id)
        assert [(row["position"], row["run_id"]) for row in history] == [
            (position, run.run_id) for position, run in enumerate(labelled, 1)
        ]


@pytest.mark.parametrize("seed", range(2))
async def test_batching_and_restarts_change_nothing(db, seed):
    story, rng = random_story(seed, steps=80), random.Random(seed)
    await db.take(story)
    whole = await dump(db.reader)
    await db.writer.execute("drop schema ontick, ontick_data cascade")
    await db.start()
    while await db.take(story, rng.choice((1, 2, 5, 40))):
        if rng.random() < 0.2:
            await db.start()
    assert await dump(db.reader) == whole
    assert len(whole["runs"]) > 50


async def test_a_job_created_again_is_new_but_the_history_stays(db, story):
    story.put(cron="@hourly", name="Old")
    story.until("01:30")
    story.behave("job", Behaviour(error="boom"))
    story.until("02:30")
    story.put(cron="@hourly", actor="bo")
    query = "select owner, failing, last_run_at, last_status, last_success_at from ontick.jobs"
    (job,) = await db.rows(story, query)
    assert tuple(job.values()) == ("ana", True, at("02:00"), "failed", at("01:00:10"))
    story.do("job.delete", "bo", job_id="job")
    assert await db.rows(story, query) == []
    assert len(await reads.history(db.reader, "default", "job")) == 2
    story.put(kind="query", actor="cy")
    (job,) = await db.rows(story, query)
    assert tuple(job.values()) == ("cy", False, None, None, None)
    changes = await reads.journal(db.reader, "job_changes", "default", job_id="job")
    assert [f"{row['change']} {row['actor']}" for row in changes] == [
        "put cy",
        "deleted bo",
        "put bo",
        "put ana",
    ]


async def test_capacity_counts_the_24_hours_before_the_read(db):
    story = Story(datetime.now(UTC).replace(microsecond=0) - timedelta(hours=25))
    story.put(kind="dataset")
    for seconds in (100, 40.5):
        story.behave("job", Behaviour(seconds))
        story.do("job.run", job_id="job")
        story.run_until(story.now + timedelta(hours=2))
    for allowance, remaining in ((None, None), (100, 59.5), (10, 0)):
        story.do("org.put", settings={"daily_capacity_seconds": allowance})
        (row,) = await db.rows(story, "select * from ontick.capacity")
        assert tuple(row.values()) == ("default", allowance, 40.5, remaining)


async def test_a_clock_reset_cuts_times_down_as_the_scheduler_does(db):
    now = datetime.now(UTC).replace(microsecond=0)
    story = Story(now + timedelta(days=400))
    story.put(kind="dataset")
    story.do("job.run", job_id="job")
    story.do("job.run", job_id="job")
    story.run_until(story.now + timedelta(seconds=15))
    await db.take(story)
    out = Output()
    story.core.handle(ResetClock(), now - timedelta(hours=25), out)
    story.journal.add(out)
    (running,) = story.core.orgs["default"].runs.values()
    same(
        await db.rows(story, "select * from ontick.runs where finished_at is null"),
        [running.record],
    )
    assert (await reads.capacity(db.reader, "default"))["used_seconds"] == 0


async def test_the_small_views(db, story):
    window = {"start": "22:00", "end": "06:00"}
    story.do("org.put", settings={"build_window": window, "license_expires_at": "2030-01-01"})
    for name, sql in (("q", "select 1"), ("gone", "select 0"), ("q", "select 2")):
        story.do("query.put", query={"id": name, "sql": sql})
        story.do("agent.put", agent={"id": name, "users": ["ana"]})
    story.do("query.delete", query_id="gone")
    story.do("agent.delete", agent_id="gone")
    story.put(cron="@hourly")
    story.behave("job", Behaviour(error="boom"))
    story.until("01:30")
    (sent,) = story.journal.notifications
    for _ in range(2):
        story.do("notification.read", notification_id=sent.notification_id, command_id="once")
    (org,) = await db.rows(story, "select * from ontick.orgs")
    assert (org["build_window"], org["license_expires_at"].year) == (window, 2030)
    assert [row["sql"] for row in await reads.saved_queries(db.reader, "default")] == ["select 2"]
    assert [
        (row["agent_id"], row["users"], row["state"], row["slots"])
        for row in await reads.agents(db.reader, "default")
    ] == [("default", None, "online", 10), ("q", ["ana"], "offline", 0)]
    assert (await reads.journal(db.reader, "notifications", "default"))[0]["read_at"] == at("01:30")
    assert len(await reads.journal(db.reader, "command_results", "default", command_id="once")) == 1


async def test_text_that_postgresql_cannot_store_does_not_stop_it(db, story):
    profile = ColumnProfile("a", "text", 0, 1, "nul\0", "\\u0000")
    report = QualityReport(3, (profile,), (RuleResult("unique", False, 2, "twice"),))
    measured = e.QualityMeasured("job", "r-1", 1, story.now, None, report)
    story.journal.entries.append(Decision(at=story.now, org="default", events=[measured]))
    longest = "".join(chr(0x10000 + n * 97) for n in range(1024))
    names = dict.fromkeys(("type", "command_id", "job_id"), longest)
    story.send(names | {"meta": [10**400, 1e308, "\\u0000"]})
    (row,) = await db.rows(story, "select * from ontick.quality_results")
    assert (row["row_count"], row["passed"]) == (3, False)
    assert (row["columns"][0]["minimum"], row["columns"][0]["maximum"]) == ("nul\ufffd", "\\u0000")
    assert await db.reader.fetchval("select count(*) from ontick.command_results") == 1


async def test_pages_and_filters(db, story):
    for number in range(7):
        story.put(f"j{number}", cron="@hourly", name="Émile 50%" if number == 3 else "")
    story.put("other", org="acme")
    story.until("02:00:05")
    await db.take(story)
    newest = [run.run_id for run in story.journal.runs][::-1]
    paged = []
    while page := await reads.runs(db.reader, "default", before=(paged or [None])[-1], limit=4):
        paged += [row["run_id"] for row in page]
    assert paged == newest
    running = await reads.runs(db.reader, "default", status="running", kind="task")
    assert [row["status"] in ENDED for row in running] == [False] * 7
    assert len(await reads.runs(db.reader, "default", job_id="j1", trigger="schedule")) == 2
    assert await reads.run(db.reader, "acme", newest[0]) is None
    for options, ids in (
        ({"after": "j4"}, "56"),
        ({"offset": 1, "limit": 2}, "12"),
        ({"search": "%"}, "3"),
    ):
        rows = await reads.jobs(db.reader, "default", **options)
        assert "".join(row["job_id"][1] for row in rows) == ids
    assert await reads.count_jobs(db.reader, "default", search="MILE") == 1


async def test_a_zombie_cannot_apply_a_batch_again(db, story):
    story.put()
    zombie = ProjectionStore(db.writer)
    await zombie.load(1)
    await db.take(story)
    db.store = zombie
    with pytest.raises(Superseded):
        await db.take(story)
    await db.writer.execute("rollback")
    assert await db.reader.fetchval("select count(*) from ontick.job_changes") == 1


async def test_reads_say_when_there_are_no_projections(db):
    await db.writer.execute("drop schema ontick cascade")
    with pytest.raises(OntickError, match="no projections yet"):
        await reads.jobs(db.reader, "default")
