"""Workers that serve every org, and join one only while it has work."""

import pytest

from ontick.events.work import Join, PoolHeartbeat, Report, Update
from ontick.services.simulator.forecast.future import Future
from support.sim import Sim, time

ADDRESS = {"org": "default", "worker": "pool.2"}


def beat(sim, slots=4):
    sim.send(PoolHeartbeat(pool="pool", agent="default", slots=slots))


def join(sim):
    sim.send(Join(**ADDRESS, agent="default", slots=4, protocol=2, pool="pool"))


def told(sim):
    return [(each.worker, each.waiting) for each in sim.orders if each.waiting is not None]


def assigned(sim):
    return [each.run_id for orders in sim.orders for each in orders.assign]


@pytest.fixture
def sim():
    sim = Sim(workers=())
    beat(sim)
    sim.put("job", overlap="allow")
    return sim


def test_a_new_orgs_first_run_waits_for_the_pool_which_takes_what_it_is_ready_for(sim):
    first, second = sim.run("job"), sim.run("job")
    assert sim.runs("wait_reason") == ["slot", "slot"]
    join(sim)
    assert not assigned(sim)
    sim.send(Report(**ADDRESS, ready=1))
    sim.send(Report(**ADDRESS, updates=[Update(first, 1, "succeeded")], ready=1))
    assert assigned(sim) == [first, second]
    assert told(sim) == [("pool", 1), ("pool", 2), ("pool.2", 1), ("pool.2", 0)]


def test_an_idle_org_costs_nothing(sim):
    entries = len(sim.journal.entries)
    for second in range(5, 60, 5):
        sim.until(f"00:30:{second}")
        beat(sim)
    assert (len(sim.journal.entries), sim.orders) == (entries, [])


def test_a_pool_serves_only_its_agent(sim):
    sim.agent("finance")
    sim.put("private", agent="finance")
    sim.run("private")
    assert (sim.runs("error_code"), told(sim)) == (["agent_offline"], [])


@pytest.mark.parametrize("leaves", [True, False])
def test_when_the_pool_leaves_or_falls_silent_the_agent_is_offline(sim, leaves):
    sim.run("job")
    if leaves:
        beat(sim, slots=0)
    else:
        sim.until("00:30:29")
        assert sim.runs("status") == ["queued"]
        sim.until("00:30:30")
        sim.send(Report(org="default", worker="nobody"))
    assert sim.runs("error_code") == ["agent_offline"]
    assert sim.core.position(0).pools == ()


def test_a_pool_that_comes_later_is_told_what_waits():
    sim = Sim(workers=())
    sim.agent("default", offline_wait_seconds=600)
    sim.put("job")
    sim.run("job")
    beat(sim)
    assert (sim.runs("wait_reason"), told(sim)) == (["slot"], [("pool", 1)])


def test_a_pool_does_not_bring_a_deleted_org_back(sim):
    sim.run("job")
    sim.do("org.delete", org="default")
    join(sim)
    assert (sim.core.orgs, sim.orders[-1].dismissed) == ({}, "retired")


@pytest.mark.parametrize("joined", [True, False])
def test_a_forecast_counts_on_the_pool(sim, joined):
    sim.run("job")
    if joined:
        join(sim)
        sim.send(Report(**ADDRESS, ready=1))
    sim.run("job")
    future = Future(sim.core, "default", sim.now, {}, budget=1000)
    future.run_until(time("00:31"))
    assert [run.status for run in future.journal.runs] == ["succeeded"] * 2
