"""A forecast from a simulated state, held against what the simulation then does."""

import pytest

from ontick.events.times import SECOND
from ontick.services.scheduler.snapshot_format import snapshot_lines
from ontick.services.simulator.forecast import predict
from ontick.services.simulator.workers import Behaviour
from support.sim import Sim, job, pick, text, time

HOURLY = "0 * * * *"
FATE = "job_id trigger scheduled_for started_at finished_at status"
TAKES = {
    "model": Behaviour(900),
    "child": Behaviour(200),
    "other": Behaviour(1300),
    "slow": Behaviour(4000),
    "long": Behaviour(4500),
    "pdf": Behaviour(30, delivery_seconds=120),
    "png": Behaviour(45, delivery_seconds=60),
    "cloud": Behaviour(70),
    "hung": Behaviour(5000),
}


def busy_org():
    sim = Sim(workers=[{"id": "w1", "slots": 4, "render_slots": 1}], boot_seconds={"cloud": 60})
    window = {"start": "01:00", "end": "20:00"}
    sim.settings(max_parallel=1, daily_capacity_seconds=9000, build_window=window)
    sim.agent("cloud", kind="elastic")
    for job_id, behaviour in TAKES.items():
        sim.behave(job_id, behaviour)
    sim.put("model", "model", cron=HOURLY)
    sim.put("child", "dataset", built_on="model")
    sim.put("other", "dataset", cron="10 */2 * * *", priority=1)
    sim.put("slow", "query", cron=HOURLY)
    sim.put("long", cron=HOURLY)
    sim.put("pdf", "report", format="pdf", cron=HOURLY)
    sim.put("png", "report", format="png", cron=HOURLY)
    sim.put("cloud", agent="cloud", cron=HOURLY)
    sim.put("hung", cron="0 2 * * *", timeout_seconds=600, retries=1)
    sim.put("nightly", "pipeline", cron="0 2 * * *", steps=["model", "child", "hung"])
    return sim


def forecast(sim, **options):
    return predict(sim.core, "default", sim.now + SECOND, **options)


def test_a_step_names_its_pipeline():
    made = forecast(busy_org())
    steps = [(run.job_id, run.pipeline) for run in made.runs if run.trigger == "step"]
    assert steps == [("model", "nightly"), ("child", "nightly"), ("hung", "nightly")]


def put(job_id, kind="task", **fields):
    return {"type": "job.put", "job": job(job_id, kind, **fields)}


# At rest; with a boot and a delivery under way; in a retry's delay; with no capacity left.
@pytest.mark.parametrize("at", ["00:45:59", "02:00:44", "02:10:29", "12:29:59"])
def test_a_forecast_matches_what_the_simulation_then_does(at):
    sim = busy_org()
    sim.until(at)
    before = list(snapshot_lines(sim.core))
    durations = {(job_id, False): behaviour for job_id, behaviour in TAKES.items()}
    made = forecast(sim, hours=30, durations=durations)
    assert list(snapshot_lines(sim.core)) == before

    sim.run_until(made.end)
    actual = [run for run in sim.journal.runs if (run.finished_at or made.end) > time(at)]
    assert pick(made.runs, FATE) == pick(actual, FATE)
    later_skips = [skip for skip in sim.journal.skips if skip.at > time(at)]
    assert sum(skips.count for skips in made.skips) == len(later_skips) > 0
    waits = {wait.reason for run in made.runs for wait in run.waits}
    assert waits >= {"parallel", "capacity", "overlap", "slot", "agent_starting", "retry"}


def metered_org():
    sim = Sim()
    sim.settings(daily_capacity_seconds=1500)
    sim.put("d", "dataset", cron=HOURLY, takes=600)
    sim.until("01:29:59")
    return sim


def test_it_says_when_capacity_runs_out_and_what_then_waits():
    made = forecast(metered_org(), hours=24)
    assert text(made.capacity_exhausted_at) == "03:10"
    assert pick(made.capacity_exhausted, "since until")[0] == ("03:10", "+1 01:10")
    assert pick(made.runs, "scheduled_for started_at wait_reason") == [
        ("02:00", "02:00", None),
        ("03:00", "03:00", None),
        ("04:00", "+1 01:10", "capacity"),
    ]
    assert pick(made.skips, "job_id reason count") == [("d", "coalesced", 21)]


def test_a_run_that_is_overdue_ends_now_and_a_job_with_no_history_is_a_guess():
    sim = Sim()
    sim.put("new", takes=9000)
    run_id = sim.run("new")
    sim.until("00:59:59")
    made = forecast(sim)
    assert pick(made.runs, "run_id finished_at") == [(run_id, "01:00")]
    assert made.guessed_jobs == ["new"]


def test_a_proposal_shows_runs_added_removed_and_moved_and_what_is_refused():
    sim = metered_org()
    sim.put("gone", cron="0 2 * * *")
    proposed = [
        {"type": "org.put", "settings": {"daily_capacity_seconds": None}},
        put("gone"),
        put("added", cron="30 2 * * *"),
        put("bad", cron="often"),
    ]
    made = forecast(sim, hours=3, proposed=proposed)
    found = [
        (each.job_id, *(side and (text(side.started_at),) for side in (each.before, each.after)))
        for each in made.difference.changes
    ]
    assert found == [
        ("gone", ("02:00",), None),
        ("added", None, ("02:30",)),
        ("d", (None,), ("04:00",)),
    ]
    assert pick(made.difference.rejected, "job_id code") == [("bad", "invalid_cron")]
    assert text(made.difference.capacity_exhausted_at_before) == "03:10"
    assert made.capacity_exhausted_at is None


def test_a_proposal_of_what_is_there_already_changes_nothing():
    made = forecast(metered_org(), proposed=[put("d", "dataset", cron=HOURLY)])
    assert (made.difference.changes, len(made.runs)) == ([], 3)


def test_too_much_work_cuts_a_forecast_short_and_is_no_difference(monkeypatch):
    monkeypatch.setitem(predict.__globals__, "MAX_EVENTS", 100)
    sim = Sim()
    sim.put("a", cron="* * * * *")
    made = forecast(sim, proposed=[put("b", cron="* * * * *")])
    assert made.cut_short
    assert made.end < time("01:00")
    assert {change.job_id for change in made.difference.changes} == {"b"}


def test_it_follows_calendars_and_jitter_and_puts_them_in_words():
    sim = Sim()
    sim.settings(local_schedules=True)
    sim.put("plain", cron="@daily")
    sim.put("a", cron="0 8 * * *", timezone="Asia/Tokyo", business_days="every", jitter_seconds=60)
    forecast = predict(sim.core, "default", sim.now, hours=24 * 7)
    sim.until("+7 00:30")
    starts = [run.started_at for run in forecast.runs if run.job_id == "a"]
    assert starts == [run.started_at for run in sim.journal.runs if run.job_id == "a"]
    assert len(starts) == 5
    words = "On business days at 08:00 Asia/Tokyo time, delayed by up to 1 min"
    assert forecast.calendars == {"a": words}
