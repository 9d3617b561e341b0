"""What a run is given, and what it hands to the runs after it."""

import pytest
from msgspec import structs

from ontick.events.reruns import finish_command, rerun_command
from ontick.events.work import PROTOCOL
from support.sim import Puppet, Sim


def handed(sim, field, job_id):
    assigned = (each for orders in sim.orders for each in orders.assign)
    return [getattr(each, field) for each in assigned if each.job_id == job_id]


def rerun(sim, index, **fields):
    assert sim.send(rerun_command(structs.asdict(sim.journal.runs[index])) | fields).ok


def test_parameters_are_recorded_passed_to_steps_and_kept_by_a_rerun():
    sim = Sim()
    sim.put("a", takes=0, params={"own": 0})
    sim.put("p", "pipeline", steps="a", params={"region": "eu", "n": 1})
    sim.run("p", params={"n": 2})
    rerun(sim, 0)
    assert sim.runs("params", "p") == [{"n": 2}] * 2
    assert sim.runs("params", "a") == handed(sim, "params", "a") == [{"region": "eu", "n": 2}] * 2
    assert "16 KiB" in sim.ask("job.run", "a", params={"x": "y" * 20_000}).message


def test_a_run_with_its_own_parameters_covers_no_occurrence():
    sim = Sim()
    sim.put("a", cron="0 * * * *")
    sim.until("01:30")
    sim.do("job.pause", "a")
    sim.until("02:30")
    sim.run("a", params={"only": "one customer"})
    sim.until("02:31")
    sim.do("job.resume", "a")
    sim.until("02:32")
    assert sim.runs("trigger") == ["schedule", "manual", "schedule"]


def test_a_follower_gets_the_outputs_of_the_jobs_that_it_names():
    sim = Sim()
    for name in "ab":
        sim.put(name)
        sim.takes(name, 0, output={"path": name})
    sim.put("c", after_all=["a", "b"], takes=0)
    sim.run("a")
    sim.outage("00:31")
    sim.until("00:32")
    sim.run("b")
    both = {"a": {"path": "a"}, "b": {"path": "b"}}
    assert sim.runs("inputs", "c") == handed(sim, "inputs", "c") == [both]

    sim.takes("a", 0, output={"path": "later"})
    sim.run("a")
    rerun(sim, 2)
    assert handed(sim, "inputs", "c") == [both, both]
    assert sim.core.orgs["default"].runs == {}


@pytest.mark.parametrize(
    ("overlap", "got"), [("queue", [1, 3]), ("allow", [1, 2, 3])], ids=["coalesced", "each"]
)
def test_a_busy_follower_ends_with_the_newest_output(overlap, got):
    sim = Sim()
    sim.put("a")
    sim.put("b", after_any="a", overlap=overlap)
    for number in (1, 2, 3):
        sim.takes("a", 0, output={"n": number})
        sim.run("a")
    sim.until("00:31")
    assert [each["a"]["n"] for each in handed(sim, "inputs", "b")] == got


def test_each_date_of_a_parallel_backfill_has_its_own_outputs():
    sim = Sim(workers=())
    worker = Puppet(sim, slots=4, protocol=PROTOCOL)
    sim.put("a")
    sim.put("b", needs="a")
    sim.put("p", "pipeline", steps=["a", "b"])
    sim.do("job.backfill", "p", parallel=2, **{"from": "2027-02-01", "to": "2027-02-02"})
    for each in reversed(worker.told("assign")):
        worker.claim(each.run_id)
        worker.report(each.run_id, "succeeded", output={"day": each.run_date.day})
    later = [(each.run_date.day, each.inputs) for each in worker.told("assign")[2:]]
    assert later == [(2, {"a": {"day": 2}}), (1, {"a": {"day": 1}})]


def test_the_failed_part_of_a_pipeline_gets_the_first_runs_outputs_and_no_later_ones():
    sim = Sim()
    for name in ("a", "quiet"):
        sim.put(name, takes=0)
    sim.put("b", needs=["a", "quiet"])
    sim.put("p", "pipeline", steps=["a", "quiet", "b"])
    sim.takes("a", 0, output={"n": 1})
    sim.fails("b", 0)
    sim.run("p")
    for name in ("a", "quiet"):
        sim.takes(name, 0, output={"n": 2})
        sim.run(name)
    run, *steps = (structs.asdict(each) | {"waits_for": ()} for each in sim.journal.runs[:4])
    steps[-1]["waits_for"] = "a", "quiet"
    assert sim.send(finish_command(run, steps)).ok
    assert handed(sim, "inputs", "b") == [{"a": {"n": 1}}] * 2


@pytest.mark.parametrize(
    ("output", "words"), [({"x": "y" * 5000}, "over the 4 KiB limit"), ({"x": "\0"}, "NUL")]
)
def test_an_output_that_cannot_be_kept_whole_fails_the_run(output, words):
    sim = Sim()
    sim.put("a")
    sim.takes("a", 0, output=output)
    sim.run("a")
    ((status, error, kept),) = sim.runs("status error output")
    assert (status, kept) == ("failed", None) and words in error


@pytest.mark.parametrize("scheduled", ["a", "p"])
def test_a_failures_notification_has_the_end_of_the_log(scheduled):
    sim = Sim(workers=())
    worker = Puppet(sim)
    sim.put("a", cron="* * * * *" * (scheduled == "a"))
    sim.put("p", "pipeline", steps="a", cron="* * * * *" * (scheduled == "p"))
    sim.until("00:30")
    (run_id,) = sim.runs("run_id", "a")
    worker.claim(run_id)
    worker.report(run_id, "failed", error="boom", log_tail="KeyError: 'id'")
    assert sim.notes("job_id log_tail") == [(scheduled, "KeyError: 'id'")]
