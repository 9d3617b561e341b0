"""Runs that a worker holds ready for a slot, and may start without a claim."""

from datetime import timedelta

import pytest

from ontick.events.work import Leave, Report, Update
from support.sim import Puppet, Sim, time


class ReadyPuppet(Puppet):
    def __init__(self, sim, name="puppet", slots=1):
        super().__init__(sim, name, slots, protocol=2)

    def say(self, *updates, ready=0):
        report = Report(org="default", worker=self._name, updates=list(updates), ready=ready)
        self._sim.send(report)

    def reserved(self):
        return [(each.run_id, each.reservation) for each in self.told("assign") if each.reservation]


@pytest.fixture
def sim():
    sim = Sim(workers=())
    sim.agent("default", offline_wait_seconds=600)
    return sim


@pytest.fixture
def worker(sim):
    """Its one slot is taken by a run of the job `first`."""
    worker = ReadyPuppet(sim)
    sim.put("first")
    worker.claim(sim.run("first"))
    return worker


def reserve(sim, worker, job_id="job", **fields):
    sim.put(job_id, **fields)
    run_id = sim.run(job_id)
    worker.say(ready=2)
    assert worker.reserved()[-1][0] == run_id
    return run_id


def test_a_worker_is_given_runs_up_to_what_it_is_ready_for_and_only_just_then(sim, worker):
    sim.put("job", overlap="allow")
    runs = [sim.run("job") for _ in range(3)]
    worker.say(ready=3)
    assert worker.reserved() == [(runs[0], 1), (runs[1], 2)]
    worker.say(ready=10)
    sim.run("job")
    assert len(worker.reserved()) == 3
    assert sim.runs("status", "job") == ["queued"] * 4


def test_a_follower_goes_out_in_answer_to_the_report_that_fires_it(sim, worker):
    sim.put("next", after_any=["first"])
    worker.say(Update(*worker.told("grant")[0], "succeeded"), ready=1)
    assert [run_id for run_id, _ in worker.reserved()] == sim.runs("run_id", "next")


def test_the_time_out_and_the_charge_count_from_the_real_start(sim, worker):
    run_id = reserve(sim, worker, timeout_seconds=10, metered=True)
    sim.until("00:30:08")
    worker.say(Update(run_id, 1, "running", waited_ms=7000))
    sim.until("00:30:16")
    assert sim.runs("status started_at", "job") == [("running", "00:30:07")]
    assert not worker.told("stop")
    sim.until("00:30:17")
    worker.say(Update(run_id, 1, "stopped"))
    assert sim.runs("error_code duration_seconds", "job") == [("timeout", 10)]
    assert sim.core.orgs["default"].facts.ledger.totals == [10_000]


def test_a_start_is_never_recorded_later_than_its_report(sim, worker):
    run_id = reserve(sim, worker)
    worker.say(Update(run_id, 1, "running", waited_ms=60_000))
    assert sim.runs("started_at", "job") == ["00:30"]


def test_a_returned_run_keeps_its_place_and_goes_to_an_idle_worker(sim, worker):
    run_id = reserve(sim, worker)
    idle = Puppet(sim, "idle")
    assert not idle.told("assign")
    worker.say(Update(run_id, 1, "returned", reservation=1))
    assert [(each.run_id, each.attempt) for each in idle.told("assign")] == [(run_id, 1)]


def test_a_free_slot_comes_before_any_reserve(sim, worker):
    idle = Puppet(sim, "idle")
    sim.put("next", after_any=["first"])
    sim.put("other", after_any=["first"])
    worker.say(Update(*worker.told("grant")[0], "succeeded"), ready=5)
    assert len(idle.told("assign")) == len(worker.reserved()) == 1


def test_a_repeated_return_does_not_take_back_a_later_reservation(sim, worker):
    run_id = reserve(sim, worker)
    returned = Update(run_id, 1, "returned", reservation=1)
    worker.say(returned, ready=2)
    idle = Puppet(sim, "idle")
    worker.say(returned, ready=2)
    assert worker.reserved() == [(run_id, 1), (run_id, 2)]
    assert not idle.told("assign")


@pytest.mark.parametrize(
    ("answers", "started_at"), [(["returned"], None), (["running", "stopped"], "00:30")]
)
def test_a_cancel_waits_to_hear_whether_the_run_has_started(sim, worker, answers, started_at):
    run_id = reserve(sim, worker)
    sim.do("job.delete", "job")
    assert sim.runs("status", "job") == ["queued"]
    assert worker.told("stop") == [(run_id, 1)]
    worker.say(*(Update(run_id, 1, status, reservation=1) for status in answers))
    assert sim.runs("status started_at", "job") == [("canceled", started_at)]


def test_a_lost_workers_reserve_may_have_started_so_it_is_not_started_again(sim, worker):
    reserve(sim, worker)
    idle = Puppet(sim, "idle")
    sim.core.set_last_heartbeat("default", "puppet", time("00:30") - timedelta(seconds=20))
    sim.until("00:31")
    assert sim.runs("status error_code", "job") == [("failed", "worker_lost")]
    assert not idle.told("assign")


def test_the_reserve_of_a_worker_that_leaves_goes_back_in_line(sim, worker):
    run_id = reserve(sim, worker)
    idle = Puppet(sim, "idle")
    sim.send(Leave(org="default", worker="puppet"))
    assert [each.run_id for each in idle.told("assign")] == [run_id]


def test_an_occurrence_is_not_folded_into_a_run_that_may_have_started(sim, worker):
    sim.put("job", cron="31,32 * * * *")
    sim.until("00:31:59")
    worker.say(ready=2)
    sim.until("00:32")
    assert sim.runs("scheduled_for", "job") == ["00:31", "00:32"]
