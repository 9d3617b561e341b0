"""Pipelines: their plans, their steps' lives, and reruns."""

import pytest
from msgspec import structs

from ontick.events import graph
from ontick.events.reruns import rerun_command
from support.sim import Sim

NIGHTLY = "0 2 * * *"


def diamond(**pipeline):
    sim = Sim()
    sim.put("a")
    sim.put("b", needs="a", takes=100)
    sim.put("c", after_any="a")
    sim.put("d", after_all=["b", "c"])
    sim.put("p", "pipeline", steps=["d", "c", "b", "a"], **pipeline)
    return sim


def rerun(sim, index, **fields):
    result = sim.send(rerun_command(structs.asdict(sim.journal.runs[index])) | fields)
    assert result.ok, result.message


def test_each_step_runs_once_when_all_that_it_needs_has_succeeded():
    sim = diamond(cron=NIGHTLY, time_slice={"days": 1}, priority=3)
    sim.until("03:00")
    assert sim.runs("job_id trigger started_at finished_at") == [
        ("p", "schedule", "02:00", "02:02"),
        ("d", "step", "02:01:50", "02:02"),
        ("c", "step", "02:00:10", "02:00:20"),
        ("b", "step", "02:00:10", "02:01:50"),
        ("a", "step", "02:00", "02:00:10"),
    ]
    assert set(sim.runs("status run_date run_date_end")) == {("succeeded", "-1 00:00", "00:00")}
    assert set(sim.runs("pipeline_run_id")[1:]) == {sim.runs("run_id")[0]}
    waits = [text for reason, text in sim.statuses("wait_reason wait_message", "d") if reason]
    assert waits == ["Waiting for c, b", "Waiting for b"]


@pytest.mark.parametrize("link", ["needs", "after_any", "after_all", "built_on"])
def test_steps_wait_through_jobs_that_are_left_out(link):
    sim = Sim()
    sim.put("first", takes=50)
    sim.put("between", "model", needs="first")
    sim.put("last", "dataset", **{link: "between"})
    sim.put("p", "pipeline", steps=["last", "first"])
    sim.run("p")
    sim.until("00:40")
    assert sim.runs("job_id started_at")[1:] == [("last", "00:30:50"), ("first", "00:30")]


def test_a_failure_skips_what_needs_it_and_is_notified_once():
    sim = diamond(cron=NIGHTLY)
    sim.put("e", needs="d")
    sim.put("b", needs="a", retries=1, retry_delay_seconds=5)
    sim.put("p", "pipeline", steps=list("abcde"), cron=NIGHTLY)
    sim.fails("b")
    sim.takes("c", 300)
    sim.until("03:00")
    skipped = "skipped", "Not run, because the step b did not succeed", "upstream_failed"
    assert sim.runs("status error error_code") == [
        ("failed", "Step b failed: boom", "step_failed"),
        ("succeeded", None, None),
        ("failed", "boom", "execution"),
        ("succeeded", None, None),
        skipped,
        skipped,
    ]
    assert sim.runs("attempt", "b") == [2]
    assert sim.notes("job_id kind at") == [("p", "failure", "02:05:10")]


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        (lambda sim: sim.do("job.delete", "b"), "Step b failed: There is no job 'b'"),
        (lambda sim: sim.do("job.pause", "b"), "Step b failed: The job 'b' is paused"),
    ],
)
def test_a_missing_or_paused_step_fails_a_scheduled_pipeline_by_name(spoil, error):
    sim = diamond(cron=NIGHTLY)
    spoil(sim)
    sim.until("03:00")
    assert sim.runs("error", "p") == [error]
    assert (sim.runs("status", "c"), sim.runs("status", "d")) == (["succeeded"], ["skipped"])


def test_a_draft_is_a_step_only_when_somebody_asks():
    sim = Sim()
    sim.put("m", "model", published=False)
    sim.put("p", "pipeline", steps="m", cron=NIGHTLY)
    sim.run("p")
    sim.until("03:00")
    assert sim.runs("error", "m") == [None, "The job 'm' is a draft"]


@pytest.mark.parametrize("command", ["job.cancel", "job.delete"])
def test_a_step_that_is_canceled_alone_fails_the_pipeline(command):
    sim = diamond(cron=NIGHTLY)
    sim.until("02:01")
    sim.do(command, "b", actor="ana")
    sim.until("03:00")
    assert sim.runs("status error", "p") == [("failed", "Step b was canceled by ana")]
    assert sim.notes("job_id kind") == [("p", "failure")]


@pytest.mark.parametrize("command", ["job.cancel", "job.delete"])
def test_a_cancel_reaches_every_step(command):
    sim = diamond(cron=NIGHTLY)
    sim.until("02:01")
    assert len(sim.do(command, "p").run_ids) == 3
    assert sim.runs("status") == ["canceled", "canceled", "succeeded", "canceled", "succeeded"]
    assert sim.notes("kind") == []


def test_a_time_out_reaches_every_step_and_lateness_is_told():
    sim = diamond(cron=NIGHTLY, timeout_seconds=60, late_after_seconds=30)
    sim.until("03:00")
    assert sim.runs("status error finished_at", "p") == [
        ("failed", "Timed out after 60 s", "02:01")
    ]
    assert sim.runs("status")[1:] == ["canceled", "succeeded", "canceled", "succeeded"]
    assert sim.notes("job_id kind") == [("p", "late"), ("p", "failure")]


def test_a_pipeline_takes_no_place_under_a_limit_and_needs_no_worker():
    sim = Sim(workers=[{"id": "w1", "slots": 1}])
    sim.settings(max_parallel=1)
    for name in "ab":
        sim.put(name, "dataset")
    sim.put("p", "pipeline", steps=["a", "b"])
    sim.run("p")
    sim.until("00:31")
    assert sim.runs("worker finished_at") == [
        (None, "00:30:20"),
        ("w1", "00:30:10"),
        ("w1", "00:30:20"),
    ]


def test_the_plan_is_fixed_when_the_pipeline_starts():
    sim = diamond()
    sim.run("p")
    sim.put("d")
    sim.put("p", "pipeline", steps="a")
    sim.outage("00:35")
    sim.until("00:40")
    assert sim.runs("job_id status") == [(name, "succeeded") for name in "pdcba"]
    assert sim.runs("started_at", "d") == sim.runs("finished_at", "b")


@pytest.mark.parametrize("overlap", ["queue", "skip"])
def test_a_step_and_its_jobs_own_occurrence_both_run_in_turn(overlap):
    sim = Sim("01:59")
    sim.put("slow", takes=100)
    sim.put("own", cron=NIGHTLY, overlap=overlap, needs="slow", takes=120)
    sim.put("p", "pipeline", steps=["slow", "own"])
    sim.run("p")
    sim.until("03:00")
    assert sim.runs("trigger started_at status", "own") == [
        ("step", "02:02", "succeeded"),
        ("schedule", "02:00", "succeeded"),
    ]
    assert sim.skips("reason") == []


def test_a_duplicate_archive_counts_as_done():
    sim = Sim()
    sim.put("old", "archive")
    sim.put("then", needs="old")
    sim.put("p", "pipeline", steps=["old", "then"])
    sim.run("old")
    sim.run("p")
    sim.until("00:40")
    assert sim.runs("status") == ["succeeded", "succeeded", "skipped", "succeeded"]


@pytest.mark.parametrize(
    ("command", "followed"),
    [
        ({"type": "job.run"}, ["after"]),
        ({"type": "job.run", "steps": ["a"]}, ["after"]),
        ({"type": "job.run", "run_date": "2027-01-01"}, []),
        ({"type": "job.backfill", "from": "2027-01-01", "to": "2027-01-01"}, []),
    ],
)
def test_steps_fire_only_jobs_outside_and_only_for_a_live_run(command, followed):
    sim = diamond()
    sim.put("outside", after_any="a")
    assert sim.send(command | {"job_id": "p"}).ok
    sim.until("00:40")
    assert sim.runs("trigger", "outside") == followed
    assert "after" not in sim.runs("trigger", "c")


def test_a_run_of_some_steps_covers_no_occurrence():
    sim = diamond(cron=NIGHTLY)
    sim.until("02:30")
    sim.do("job.pause", "p")
    sim.until("+1 03:00")
    sim.run("p", steps="a")
    sim.until("+1 03:10")
    sim.do("job.resume", "p")
    sim.until("+1 03:20")
    assert sim.runs("trigger", "p") == ["schedule", "manual", "schedule"]
    assert sim.ask("job.run", "p", steps="x").message == "steps: 'x' is not a step of p"
    assert sim.ask("job.run", "a", steps="a").message == "steps: a is not a pipeline"


def test_a_rerun_keeps_the_dates_and_the_right_to_start_followers():
    sim = diamond(cron=NIGHTLY, time_slice={"days": 1})
    sim.put("outside", after_any="d")
    sim.fails("b")
    sim.until("03:00")
    sim.do("job.pause", "p")
    sim.takes("b")
    sim.until("+3 00:00")
    rerun(sim, 0, steps=["b", "d"])
    sim.until("+3 01:00")
    assert sim.runs("job_id status")[5:] == [(name, "succeeded") for name in [*"pdb", "outside"]]
    assert set(sim.runs("run_date run_date_end")[:-1]) == {("-1 00:00", "00:00")}
    assert sim.runs("rerun_of", "p") == [None, sim.runs("run_id")[0]]

    # A step can be run again alone, with the slice that its own job does not have.
    rerun(sim, 1)
    sim.until("+3 02:00")
    assert sim.runs("job_id run_date_end")[-2:] == [("d", "00:00"), ("outside", None)]


def test_a_rerun_of_a_backfill_starts_nothing():
    sim = Sim()
    sim.put("a")
    sim.put("follower", after_any="a")
    sim.do("job.backfill", "a", **{"from": "2027-01-01", "to": "2027-01-01"})
    sim.until("00:31")
    rerun(sim, 0)
    sim.until("00:32")
    assert sim.runs("job_id historical") == [("a", True)] * 2
    assert sim.ask("job.run", "a", rerun_of="x").field == "run_date"


@pytest.mark.parametrize(
    ("job_id", "kind", "fields", "words"),
    [
        ("p", "pipeline", {"steps": "a", "after_any": "a"}, "cycle, p → a → p"),
        ("p", "pipeline", {"steps": "a", "after_all": "c"}, "cycle, p → a → c → p"),
        ("a", "task", {"needs": "p"}, "cycle"),
        ("a", "task", {"after_all": "b"}, "job.after_all: it makes a cycle, a → b → a"),
        ("q", "pipeline", {"steps": "p"}, "a pipeline cannot be a step"),
        ("q", "pipeline", {"steps": "q"}, "a pipeline cannot be a step"),
        ("later", "pipeline", {"steps": "a"}, "a pipeline cannot be a step"),
        ("q", "pipeline", {"steps": []}, "at least one job"),
        ("q", "pipeline", {"steps": "a", "retries": 1}, "set it on the jobs of its steps"),
        ("q", "pipeline", {"steps": [f"s{n}" for n in range(5001)]}, "limited to 5,000 steps"),
    ],
)
def test_refusals(job_id, kind, fields, words):
    sim = diamond()
    sim.put("early", "pipeline", steps="later")
    result = sim.try_put(job_id, kind, **fields)
    assert result.code == "invalid" and words in result.message


def test_one_pipeline_can_follow_another_that_shares_a_step():
    sim = diamond()
    sim.put("q", "pipeline", steps="d", after_any="p")
    sim.run("p")
    sim.until("00:40")
    assert sim.runs("job_id status")[-2:] == [("q", "succeeded"), ("d", "succeeded")]


def test_a_failure_travels_down_a_chain_deeper_than_the_stack():
    sim = Sim()
    names = [f"s{number}" for number in range(1100)]
    for before, name in zip([None, *names], names, strict=False):
        sim.put(name, needs=before)
    sim.put("p", "pipeline", steps=names)
    sim.put("ends", "pipeline", steps=[names[-1], names[0]])
    sim.fails("s0")
    sim.run("p")
    sim.run("ends")
    sim.until("00:31")
    assert sim.runs("status").count("skipped") == 1100


def test_a_plan_with_too_many_links_fails_by_name(monkeypatch):
    monkeypatch.setattr(graph, "MAX_PLAN_LINKS", 3)
    sim = diamond()
    sim.run("p")
    assert sim.runs("error") == [
        "Invalid definition: a pipeline is limited to 3 links between steps"
    ]
