"""Line order, each check that holds a run, and the reason that it shows."""

import pytest

from support.sim import Sim

HOURLY = "0 * * * *"
NIGHTS = {"start": "22:00", "end": "00:15"}


def one_at_a_time():
    sim = Sim()
    sim.settings(max_parallel=1)
    return sim


def start_order(sim):
    return [job_id for job_id, status in sim.statuses("job_id status") if status == "running"]


def test_priority_goes_first_and_then_the_order_of_joining():
    sim = one_at_a_time()
    for job_id, priority in {"first": 0, "low": -1, "z": 0, "a": 0, "high": 1}.items():
        sim.put(job_id, "dataset", priority=priority)
        sim.run(job_id)
    sim.until("00:35")
    assert start_order(sim) == ["first", "high", "z", "a", "low"]


def test_runs_of_one_tick_join_by_occurrence_and_then_by_job():
    sim = one_at_a_time()
    for job_id, cron in {"c": "5 1 * * *", "b": "5 1 * * *", "z": "0 1 * * *"}.items():
        sim.put(job_id, "dataset", cron=cron)
    sim.outage("01:10")
    sim.until("01:20")
    assert start_order(sim) == ["z", "b", "c"]


def test_a_retry_keeps_its_place():
    sim = one_at_a_time()
    sim.fails("a")
    for job_id in "abc":
        sim.put(job_id, "dataset", retries=1, retry_delay_seconds=5)
        sim.run(job_id)
    sim.until("00:35")
    assert start_order(sim) == ["a", "b", "a", "c"]


def test_backfills_join_one_at_a_time_so_that_other_work_gets_in_between():
    sim = one_at_a_time()
    sim.put("old", metered=True, overlap="allow")
    sim.put("new", "dataset")
    sim.do("job.backfill", "old", **{"from": "2027-02-01", "to": "2027-02-03"})
    assert sim.runs("wait_reason") == [None, "overlap", "overlap"]
    sim.run("new")
    sim.until("00:35")
    assert start_order(sim) == ["old", "new", "old", "old"]


def test_a_held_run_does_not_hold_up_those_behind_it():
    sim = Sim()
    sim.settings(licensed=False)
    sim.put("held", "dataset", priority=9)
    sim.put("free", "dataset", metered=False)
    sim.run("held")
    sim.run("free")
    assert sim.runs("status") == ["pending", "running"]


def test_the_first_check_that_fails_is_the_reason():
    sim = Sim()
    sim.put("d", "dataset", cron="31 0 * * *", retries=1, retry_delay_seconds=110)
    sim.fails("d")
    sim.until("00:32")
    sim.takes("d", 120)
    sim.run("d")
    sim.takes("d")
    sim.do("job.pause", "d")
    sim.settings(licensed=False, max_parallel=0, daily_capacity_seconds=0, build_window=NIGHTS)

    def shown():
        return sim.runs("wait_reason wait_message")[0]

    assert shown() == ("paused", "Job is paused")
    sim.do("job.resume", "d")
    assert shown() == ("retry", "Retrying at 00:33")
    sim.until("00:33")
    assert shown() == ("overlap", "Waiting for the previous run")
    sim.do("run.cancel", run_id=sim.runs("run_id")[1])
    assert shown() == ("license", "License inactive")
    sim.settings(licensed=True)
    assert shown() == ("parallel", "Parallel run limit reached")
    sim.settings(max_parallel=None)
    assert shown() == ("capacity", "Daily capacity exhausted")
    assert sim.runs("resumes_at")[0] is None
    sim.settings(daily_capacity_seconds=None)
    assert shown() == ("window", "Outside the build window — opens 22:00")
    sim.settings(build_window=None)
    assert sim.runs("status wait_reason")[0] == ("running", None)


def test_a_license_expires_at_its_time():
    sim = Sim()
    sim.settings(license_expires_at="2027-03-01T02:00:00Z")
    sim.put("d", "dataset", cron=HOURLY)
    sim.until("02:30")
    assert sim.runs("status wait_reason") == [("succeeded", None), ("pending", "license")]


def test_the_parallel_limit_counts_queued_runs_but_not_deliveries():
    sim = one_at_a_time()
    sim.agent("away", offline_wait_seconds=60)
    sim.put("queued", "dataset", agent="away")
    sim.put("report", "report", metered=True)
    sim.takes("report", 10, delivery_seconds=500)
    sim.put("last", "dataset")
    for job_id in ("queued", "report", "last"):
        sim.run(job_id)
    sim.until("00:35")
    assert sim.runs("started_at") == [None, "00:31", "00:31:10"]


def test_limits_are_each_orgs_own():
    sim = Sim(workers=[{"id": "w1", "org": "other"}])
    sim.settings(licensed=False)
    sim.do("job.put", org="other", job={"id": "d", "kind": "dataset", "sql": "select 1"})
    sim.run("d", org="other")
    assert sim.runs("status") == ["running"]


def test_capacity_returns_when_enough_charges_have_expired():
    sim = Sim()
    sim.settings(daily_capacity_seconds=100)
    sim.put("d", "dataset")
    for seconds, then in ((20, "01:00"), (70, "02:00"), (50, "03:00")):
        sim.fails("d", seconds)
        sim.run("d")
        sim.until(then)

    # Without the first charge, 120 s would still be used.
    sim.run("d")
    assert sim.runs("wait_message resumes_at")[3] == (
        "Daily capacity exhausted — resumes ~01:02",
        "+1 01:01:10",
    )
    sim.until("+1 02:00")
    assert sim.runs("started_at")[3] == "+1 01:01:10"


@pytest.mark.parametrize(("allowance", "reason"), [(30, "capacity"), (31, None)])
def test_only_a_metered_jobs_time_in_running_is_charged(allowance, reason):
    sim = Sim()
    sim.settings(daily_capacity_seconds=allowance)
    sim.put("free", takes=500)
    sim.put("r", "report", metered=True)
    sim.takes("r", 20, delivery_seconds=500)
    sim.put("canceled", "dataset", takes=500)
    for job_id in ("free", "r", "canceled"):
        sim.run(job_id)
    sim.until("00:30:10")
    sim.do("job.cancel", "canceled")
    sim.until("01:00")
    sim.run("r")
    assert sim.runs("wait_reason")[-1] == reason


def test_the_window_crosses_midnight_includes_its_start_and_stops_nothing():
    sim = Sim("21:00")
    sim.settings(build_window=NIGHTS)
    for job_id, cron in {"a": "59 21 * * *", "b": "14 0 * * *", "c": "15 0 * * *"}.items():
        sim.put(job_id, "dataset", cron=cron, takes=600)
    sim.until("+1 01:00")
    assert sim.runs("started_at finished_at resumes_at") == [
        ("22:00", "22:10", None),
        ("+1 00:14", "+1 00:24", None),
        (None, None, "+1 22:00"),
    ]


@pytest.mark.parametrize(
    ("last", "full_refresh", "reason"),
    [
        (None, False, None),
        (None, True, "window"),
        ((False, 300), False, None),
        ((False, 301), False, "window"),
        ((False, 1), True, "window"),
        ((True, 300), True, None),
        ((True, 301), False, None),
    ],
)
def test_only_a_small_manual_run_goes_outside_the_window(last, full_refresh, reason):
    sim = Sim()
    sim.put("d", "dataset")
    if last:
        sim.takes("d", last[1])
        sim.run("d", full_refresh=last[0])
    sim.until("01:00")
    sim.settings(build_window=NIGHTS)
    sim.run("d", full_refresh=full_refresh)
    assert sim.runs("wait_reason")[-1] == reason


def test_a_new_reason_reaches_the_first_hundred_at_once_and_the_rest_within_a_minute():
    sim = Sim()
    sim.settings(licensed=False, max_parallel=0)
    sim.put("d", "dataset")
    for _ in range(130):
        sim.run("d")
    sim.until("00:30:05")
    sim.settings(licensed=True)
    assert sim.runs("wait_reason") == ["parallel"] * 100 + ["license"] * 30
    sim.until("00:31:05")
    assert sim.runs("wait_reason") == ["parallel"] * 130
