"""An archive's cutoff, and runs that would repeat a window."""

import pytest

from support.sim import Sim


def test_the_cutoff_is_that_of_the_day_of_admission():
    sim = Sim("23:00")
    sim.settings(build_window={"start": "01:00", "end": "02:00"})
    sim.put("a", "archive", cron="30 23 * * *", keep_days=7, metered=True)
    sim.until("+1 01:30")
    assert sim.runs("cutoff") == ["-6 00:00"]


def test_a_window_that_is_taken_or_done_is_a_duplicate_until_the_next_day():
    sim = Sim()
    sim.put("a", "archive", cron="0 1 * * *")
    first = sim.run("a")
    sim.run("a")
    sim.until("+1 01:30")
    duplicate = ("skipped", "Skipped Duplicate", first)
    done = ("succeeded", "Success", None)
    assert sim.runs("status label duplicate_of") == [done, duplicate, duplicate, done]


def test_the_window_is_checked_again_on_admission():
    sim = Sim()
    sim.settings(licensed=False)
    sim.put("a", "archive", metered=True)
    first, _ = sim.run("a"), sim.run("a")
    assert sim.runs("status") == ["pending", "pending"]
    sim.settings(licensed=True)
    sim.until("00:40")
    assert sim.runs("status duplicate_of") == [("succeeded", None), ("skipped", first)]


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"keep_days": 29}, "succeeded"),
        ({"table": "other"}, "succeeded"),
        ({"connection": "other"}, "succeeded"),
        ({"date_field": "other"}, "succeeded"),
        ({"condition": "kind = 1"}, "succeeded"),
        ({"name": "Renamed", "table": "a"}, "skipped"),
    ],
)
def test_what_makes_another_window(change, status):
    sim = Sim()
    for fields, then in (({}, "01:00"), (change, "02:00"), ({}, "03:00")):
        sim.put("a", "archive", **fields)
        sim.run("a")
        sim.until(then)
    assert sim.runs("status") == ["succeeded", status, "skipped"]


def test_a_failed_or_canceled_run_covers_no_window():
    sim = Sim()
    sim.put("a", "archive")
    sim.fails("a")
    sim.run("a")
    sim.until("00:40")
    sim.takes("a")
    sim.do("run.cancel", run_id=sim.run("a"))
    sim.run("a")
    sim.until("00:50")
    assert sim.runs("status") == ["failed", "canceled", "succeeded"]


def test_a_run_with_other_parameters_has_a_window_of_its_own():
    sim = Sim()
    sim.put("a", "archive", condition="region = ${params.region}", params={"region": "eu"})
    for params in ({"region": "us"}, None, {"region": "eu"}):
        sim.run("a", params=params)
    sim.until("01:00")
    assert sim.runs("status") == ["succeeded", "succeeded", "skipped"]
