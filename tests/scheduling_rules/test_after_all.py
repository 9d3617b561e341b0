"""`after_all`, and `needs` outside a pipeline."""

import pytest

from support.sim import Sim


@pytest.fixture
def sim():
    made = Sim()
    for name in "ab":
        made.put(name, takes=0)
    made.put("c", after_all=["a", "b", "a"], takes=0)
    return made


def test_it_fires_once_when_the_last_has_succeeded_and_then_counts_again(sim):
    for name in "aabbba":
        sim.run(name)
    assert "".join(sim.runs("job_id")) == "aabcbbac"
    assert sim.runs("trigger parent_run_id", "c")[0] == ("after", sim.runs("run_id")[2])


def test_a_later_failure_withdraws_a_success(sim):
    sim.run("a")
    sim.fails("a", 0)
    sim.run("a")
    sim.run("b")
    assert sim.runs("status", "c") == []
    sim.takes("a", 0)
    sim.outage("00:31")
    sim.until("00:32")
    sim.run("a")
    assert sim.runs("status", "c") == ["succeeded"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda sim: sim.run("a", run_date="2027-01-01"),
        lambda sim: (sim.do("job.pause", "c"), sim.run("a"), sim.do("job.resume", "c")),
        lambda sim: (sim.run("a"), sim.do("job.delete", "a"), sim.put("a")),
        lambda sim: (sim.run("a"), sim.put("c"), sim.put("c", after_all=["a", "b"])),
    ],
    ids=["dated by hand", "while paused", "of a deleted job", "taken off the list"],
)
def test_successes_that_do_not_count(sim, spoil):
    spoil(sim)
    sim.run("b")
    assert sim.runs("status", "c") == []


def test_needs_fires_nothing_and_holds_nothing(sim):
    sim.put("n", needs="a", takes=0)
    sim.run("n")
    sim.run("a")
    assert sim.runs("job_id status") == [("n", "succeeded"), ("a", "succeeded")]
