"""Cascades, `after_any` and datagroups."""

import pytest

from support.sim import Sim


def test_a_success_starts_cascades_first_and_then_followers_each_by_id():
    sim = Sim()
    sim.put("m", "model")
    sim.put("z", "graph", built_on="m")
    sim.put("y", "dataset", built_on="m", after_any=["m"])
    sim.put("b", after_any=["other", "m"])
    sim.put("a", after_any=["m"])
    sim.put("inactive", "dataset", built_on="m", active=False)
    sim.put("draft", "model", after_any=["m"], published=False)
    parent = sim.run("m")
    sim.until("00:35")
    assert sim.runs("job_id trigger parent_run_id")[1:] == [
        ("y", "cascade", parent),
        ("z", "cascade", parent),
        ("a", "after", parent),
        ("b", "after", parent),
    ]


def test_a_model_without_cascade_starts_only_followers():
    sim = Sim()
    sim.put("m", "model", cascade=False)
    sim.put("built", "dataset", built_on="m")
    sim.put("both", "dataset", built_on="m", after_any=["m"])
    sim.run("m")
    sim.until("00:35")
    assert sim.runs("job_id trigger")[1:] == [("both", "after")]


def test_a_cascade_passes_the_orgs_limits_and_takes_no_place_but_is_charged():
    sim = Sim()
    sim.put("m", "model")
    sim.put("d", "dataset", built_on="m", takes=100)
    sim.put("other", "dataset")
    sim.run("m")
    closed = {"start": "22:00", "end": "23:00"}
    sim.settings(licensed=False, max_parallel=0, daily_capacity_seconds=0, build_window=closed)
    sim.until("00:30:10")
    sim.settings(licensed=True, max_parallel=1, daily_capacity_seconds=120, build_window=None)
    sim.run("other")
    assert sim.runs("status") == ["succeeded", "running", "running"]
    sim.until("00:35")
    sim.run("other")
    assert sim.runs("wait_reason")[-1] == "capacity"


@pytest.mark.parametrize(("cron", "notified"), [("31 0 * * *", ["d"]), (None, [])])
def test_a_cascade_is_unattended_if_its_parent_is(cron, notified):
    sim = Sim()
    sim.put("m", "model", cron=cron)
    sim.put("d", "dataset", built_on="m", actor="ana")
    sim.fails("d")
    if not cron:
        sim.run("m", actor="bo")
    sim.until("00:35")
    assert sim.runs("status run_as", "d") == [("failed", "ana")]
    assert sim.notes("job_id") == notified


def test_failures_backfills_and_runs_dated_by_hand_trigger_nothing():
    sim = Sim()
    sim.put("a")
    sim.put("b", after_any=["a"])
    sim.run("a", run_date="2027-02-01")
    sim.do("job.backfill", "a", **{"from": "2027-02-01", "to": "2027-02-01"})
    sim.until("00:35")
    sim.fails("a")
    sim.run("a")
    sim.until("00:40")
    assert sim.runs("job_id status") == [("a", "succeeded"), ("a", "succeeded"), ("a", "failed")]


def test_a_cycle_is_refused_whichever_links_make_it():
    sim = Sim()
    sim.put("m", "model")
    sim.put("d", "dataset", built_on="m")
    sim.put("t", after_any=["d"])
    refused = sim.try_put("m", "model", after_any=["t"])
    assert refused.code == "invalid"
    assert "m → d → t → m" in refused.message
    assert sim.try_put("self", after_any=["self"]).code == "invalid"


def test_a_datagroup_triggers_when_its_value_changes():
    sim = Sim()
    sim.put("g", "datagroup", sql="select max(id) from t", cron="0 * * * *")
    sim.put("r", after_any=["g"])
    for hour, value in enumerate(["1", "1", "2", "2", None, "2"], 1):
        sim.takes("g", 60, value=value)
        sim.until(f"{hour}:30")
    assert sim.runs("created_at", "r") == ["03:01", "05:01", "06:01"]


def test_a_datagroup_with_no_sql_needs_no_worker_and_always_triggers():
    sim = Sim()
    sim.agent("empty")
    sim.put("g", "datagroup", agent="empty")
    sim.put("r", after_any=["g"])
    sim.run("g")
    sim.run("g")
    assert sim.runs("status worker finished_at", "g") == [("succeeded", None, "00:30")] * 2
    assert sim.runs("status", "r") == ["running", "pending"]


@pytest.mark.parametrize("overlap", ["queue", "skip"])
def test_triggers_queue_up_one_deep_whatever_the_overlap(overlap):
    sim = Sim()
    sim.put("g", "datagroup")
    sim.put("r", after_any=["g"], overlap=overlap)
    for _ in range(3):
        sim.run("g")
    waiting = sim.runs("run_id", "r")[1]
    assert sim.skips("reason scheduled_for run_id") == [("coalesced", None, waiting)]


def test_a_cascade_is_folded_only_into_another_cascade():
    sim = Sim()
    sim.put("m", "model", cron="40,50 0 * * *")
    sim.put("d", "dataset", built_on="m", cron="35 0 * * *", takes=9000)
    sim.run("d")
    sim.until("00:55")
    assert sim.runs("trigger", "d") == ["manual", "schedule", "cascade"]
    assert sim.skips("reason run_id") == [("coalesced", sim.runs("run_id", "d")[2])]
