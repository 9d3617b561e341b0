"""A worker is given only work that it understands, and only while it reads its orders."""

import pytest
from msgspec import json

from ontick.events.work import Heartbeat
from ontick.services.simulator.workers import WorkerSpec
from support.sim import Puppet, Sim

DATED = "select ${rd}"
INCREMENTAL = {"refresh": "incremental", "time_column": "day"}


def test_an_old_worker_gets_no_field_that_only_the_scheduler_needs():
    sim = Sim(workers=())
    old = Puppet(sim, slots=2)
    sim.put("m", "model", needs="x", after_all="y", time_slice={"days": 1}, params={"n": 1})
    sim.put("t", needs="x", time_slice={"days": 1}, params={"needs": 1e20})
    sim.run("m")
    sim.run("t")
    model, task = (json.decode(each.job) for each in old.told("assign"))
    assert model == {"id": "m", "kind": "model", "sql": "select 1", "published": True}
    assert task.keys() == {"id", "kind", "handler", "time_slice", "params"}


@pytest.mark.parametrize(
    ("kind", "fields", "dates"),
    [
        ("query", {"sql": DATED}, {}),
        ("query", {"sql": None, "query": "dated"}, {}),
        ("query", {"transaction": False}, {}),
        ("report", {"sql": "select ${params.n}", "params": {"n": 1}}, {}),
        ("task", {}, {"params": {"n": 1}}),
        ("archive", {"condition": "at < ${rd}"}, {}),
        ("report", {"subject": "Sales of ${rd}"}, {}),
        ("report", {"send_if": "rows"}, {}),
        ("report", {"body_rows": 5}, {}),
        ("report", {"attach": False}, {}),
        ("quality", {"rules": [{"type": "not_null", "column": "a", "severity": "warn"}]}, {}),
        ("quality", {"rules": [{"type": "freshness", "column": "a", "max_age_seconds": 9}]}, {}),
        ("model", INCREMENTAL, {"run_date": "2027-01-01"}),
        ("model", INCREMENTAL | {"time_slice": {"days": 1}}, {}),
    ],
)
def test_a_run_that_needs_more_waits_for_a_newer_worker(kind, fields, dates):
    sim = Sim(workers=[{"id": "old", "protocol": 1}])
    sim.do("query.put", query={"id": "dated", "sql": DATED})
    sim.put("new", kind, run_on_create=False, **fields)
    sim.put("plain")
    sim.run("new", **dates)
    sim.run("plain")
    sim.until("05:00")
    assert sim.runs("status wait_reason") == [("queued", "worker_outdated"), ("succeeded", None)]
    sim.add_worker(WorkerSpec("new"))
    assert sim.runs("worker") == ["new", "old"]


def test_a_saved_query_that_gains_dates_leaves_the_old_workers_queue():
    sim = Sim(workers=[{"id": "old", "protocol": 1, "slots": 1}])
    sim.do("query.put", query={"id": "q", "sql": "select 1"})
    sim.put("busy")
    sim.put("j", "query", sql=None, query="q")
    sim.run("busy")
    sim.run("j")
    sim.do("query.put", query={"id": "q", "sql": DATED})
    sim.until("00:40")
    assert sim.runs("wait_reason", "j") == ["worker_outdated"]


def beat_until(sim, minutes, **held):
    """A worker that can write, but has stopped reading."""
    for second in range(10, minutes * 60, 10):
        sim.until(f"00:30:{second}")
        sim.send(Heartbeat(org="default", worker="puppet", agent="default", slots=20, **held))


def test_the_run_of_a_worker_that_reads_nothing_goes_to_another():
    sim = Sim()
    deaf = Puppet(sim, slots=20)
    sim.put("j", cron="* * * * *")
    beat_until(sim, 5)
    assert len(deaf.told("assign")) == 1
    assert set(sim.runs("worker status")) == {("w1", "succeeded")}


def test_with_no_other_worker_the_run_ends_with_the_cause():
    sim = Sim(workers=())
    Puppet(sim, slots=20)
    sim.put("j")
    sim.run("j")
    beat_until(sim, 4)
    cause = "Agent is offline: the worker puppet does not read its orders"
    assert sim.runs("status error finished_at") == [("failed", cause, "00:32:30")]
    assert sim.orders[-1].dismissed == "lost"


def test_a_grant_that_is_never_read_does_not_hold_its_run_for_ever():
    sim = Sim(workers=())
    deaf = Puppet(sim, slots=20)
    sim.put("j")
    attempt = sim.run("j"), 1
    deaf.claim(*attempt)
    beat_until(sim, 2, holding=[attempt], claims=[attempt])
    assert sim.runs("error_code finished_at") == [("worker_lost", "00:31:30")]
    assert attempt in deaf.told("stop")


def test_a_busy_worker_that_reads_again_gets_work_again():
    sim = Sim(workers=())
    slow = Puppet(sim, slots=20)
    sim.put("j", overlap="allow")
    first = sim.run("j")
    slow.claim(first)
    second = sim.run("j")
    beat_until(sim, 1, holding=[(first, 1)])
    slow.claim(second)
    assert [each.run_id for each in slow.told("assign")] == [first, second, second]
    assert not any(orders.dismissed for orders in sim.orders)
