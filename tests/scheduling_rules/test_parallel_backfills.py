"""Backfills of several dates at once, and the live runs among them."""

import pytest

from support.sim import Sim

DATED = "select * from t where day >= ${rd}"


def backfill(sim, job_id, days, parallel):
    dates = {"from": "2027-02-01", "to": f"2027-02-{days:02}"}
    return sim.ask("job.backfill", job_id, parallel=parallel, **dates)


@pytest.mark.parametrize("overlap", ["queue", "skip", "allow"])
def test_parallel_overrides_overlap_within_one_backfill(overlap):
    sim = Sim()
    sim.put("a", overlap=overlap)
    backfill(sim, "a", 3, parallel=2)
    backfill(sim, "a", 2, parallel=1)
    sim.until("00:40")
    assert sim.runs("started_at") == ["00:30", "00:30", "00:30:10", "00:30:20", "00:30:30"]


def test_each_dates_steps_go_side_by_side_with_that_dates_slice():
    sim = Sim()
    sim.put("a")
    sim.put("b", needs="a")
    sim.put("p", "pipeline", steps=["a", "b"], time_slice={"days": 1})
    backfill(sim, "p", 3, parallel=2)
    sim.until("00:40")
    assert sim.runs("run_date_end finished_at", "b") == [
        ("-28 00:00", "00:30:20"),
        ("-27 00:00", "00:30:20"),
        ("-26 00:00", "00:30:40"),
    ]
    assert all(each.historical for orders in sim.orders for each in orders.assign)


@pytest.mark.parametrize("backfilled", ["a", "p"])
def test_a_live_run_does_not_wait_for_the_whole_backfill(backfilled):
    sim = Sim()
    sim.put("a", takes=60)
    sim.put("p", "pipeline", steps="a")
    backfill(sim, backfilled, 28, parallel=2)
    # From here on the two dates never end together, so the job is never free by itself.
    sim.do("run.cancel", run_id=sim.runs("run_id", "a")[0])
    sim.takes("a", 45)
    sim.until("00:32")
    live = sim.run("a")
    sim.until("02:00")
    assert dict(sim.runs("run_id started_at"))[live] <= "00:33"
    assert sim.runs("status", "a").count("succeeded") == 28


def test_a_live_run_gets_the_next_slot_ahead_of_a_backfills_steps():
    sim = Sim(workers=[{"id": "w1", "slots": 1}])
    for name in [*"abcd", "live"]:
        sim.put(name)
    sim.put("p", "pipeline", steps=list("abcd"))
    backfill(sim, "p", 2, parallel=2)
    sim.run("live")
    sim.until("00:40")
    assert sim.runs("started_at", "live") == ["00:30:10"]


@pytest.mark.parametrize(
    ("kind", "fields", "refused"),
    [
        ("model", {"sql": DATED}, True),
        ("dataset", {"sql": DATED, "refresh": "incremental"}, True),
        ("graph", {"edges_sql": DATED}, True),
        ("model", {"sql": DATED, "refresh": "incremental", "time_column": "day"}, False),
        ("model", {"sql": "select 1 -- not ${rd}"}, False),
        ("query", {"sql": DATED}, False),
    ],
)
def test_parallel_is_refused_where_dates_would_overwrite_each_other(kind, fields, refused):
    sim = Sim()
    sim.put("t", kind, **fields)
    sim.put("p", "pipeline", steps="t")
    for job_id in "tp":
        assert backfill(sim, job_id, 2, parallel=1).ok
        assert backfill(sim, job_id, 2, parallel=2).field == ("parallel" if refused else None)


def test_a_backfill_does_not_move_the_next_live_runs_window():
    sim = Sim()
    sim.put("m", "model", refresh="incremental", time_column="day")
    sim.run("m")
    sim.until("01:00")
    backfill(sim, "m", 1, parallel=1)
    sim.until("02:00")
    sim.run("m")
    *_, last = (each for orders in sim.orders for each in orders.assign)
    assert f"{last.last_success_started_at:%H:%M}" == "00:30"


def test_a_backfill_does_not_use_up_a_datagroups_change():
    sim = Sim()
    sim.put("g", "datagroup", sql="select 1")
    sim.put("follower", after_any="g")
    sim.takes("g", value="old")
    sim.run("g")
    sim.until("00:31")
    sim.takes("g", value="new")
    backfill(sim, "g", 1, parallel=1)
    sim.until("00:32")
    sim.run("g")
    sim.until("00:33")
    assert sim.runs("started_at", "follower") == ["00:32:10"]
