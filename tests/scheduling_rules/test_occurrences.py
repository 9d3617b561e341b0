"""Which occurrences fire: floors, missed occurrences, two schedules, edits and pauses."""

import pytest

from ontick.events.intake import Tick
from ontick.services.scheduler.core.output import Output
from support.sim import Sim, pick, time

HOURLY = "0 * * * *"
TWO_SCHEDULES = {"refresh": "incremental", "cron": HOURLY, "full_cron": "0 2 * * *"}


def test_only_a_live_job_fires():
    sim = Sim()
    sim.put("inactive", cron=HOURLY, active=False)
    sim.put("draft", "model", cron=HOURLY, published=None)
    sim.put("published", "model", cron=HOURLY)
    sim.until("01:30")
    assert sim.runs("job_id") == ["published"]


def test_a_full_schedule_needs_an_incremental_job():
    assert Sim().try_put("d", "dataset", full_cron=HOURLY).code == "invalid"


def test_a_failure_waits_for_the_next_occurrence():
    sim = Sim()
    sim.put("a", cron=HOURLY)
    sim.fails("a")
    sim.until("02:30")
    assert sim.runs("started_at status") == [("01:00", "failed"), ("02:00", "failed")]


@pytest.mark.parametrize(("created", "fired"), [("01:02", ["01:00"]), ("01:02:01", [])])
def test_a_new_job_looks_back_two_minutes(created, fired):
    sim = Sim(created)
    sim.put("a", cron=HOURLY)
    sim.until("01:30")
    assert (sim.runs("scheduled_for"), sim.skips("reason")) == (fired, [])


def test_the_look_back_leaves_only_the_latest_even_with_missed_all():
    sim = Sim("01:02:30")
    sim.put("a", cron="* * * * *", missed="all")
    sim.until("01:02:59")
    assert (sim.runs("scheduled_for"), sim.skips("reason")) == (["01:02"], [])


def test_a_changed_expression_looks_back_but_never_behind_the_floor():
    sim = Sim()
    sim.put("a", cron="0 1 * * *")
    sim.put("b", cron="0 9 * * *")
    sim.until("01:01")
    sim.put("a", cron=HOURLY)
    sim.put("b", cron=HOURLY)
    sim.until("01:30")
    assert sim.runs("job_id started_at") == [("a", "01:00"), ("b", "01:01:01")]


@pytest.mark.parametrize(
    ("missed", "succeeded", "caught_up"),
    [
        ("once", True, ["04:00"]),
        ("once", False, []),
        ("skip", True, []),
        ("all", False, ["02:00", "03:00", "04:00"]),
    ],
)
def test_what_a_resumed_job_catches_up(missed, succeeded, caught_up):
    sim = Sim()
    sim.put("a", cron=HOURLY, missed=missed)
    sim.takes("a", error=None if succeeded else "boom")
    sim.until("01:30")
    sim.do("job.pause", "a")
    sim.until("04:30")
    sim.do("job.resume", "a")
    sim.until("04:45")
    assert sim.runs("scheduled_for")[1:] == caught_up


def test_a_job_that_is_live_for_the_first_time_catches_up_nothing():
    sim = Sim()
    sim.put("m", "model", cron=HOURLY, missed="all", published=False)
    sim.until("04:30")
    sim.put("m", "model", cron=HOURLY, missed="all")
    sim.until("05:30")
    assert sim.runs("scheduled_for") == ["05:00"]


def test_resuming_without_catching_up_starts_from_now():
    sim = Sim()
    sim.put("a", cron=HOURLY, missed="all")
    sim.do("job.pause", "a")
    sim.until("03:00:30")
    sim.do("job.resume", "a", catch_up=False)
    sim.until("04:30")
    assert sim.runs("scheduled_for") == ["04:00"]


@pytest.mark.parametrize(("error", "caught_up"), [(None, []), ("boom", ["03:00"])])
def test_a_manual_success_during_a_pause_leaves_nothing_to_catch_up(error, caught_up):
    sim = Sim()
    sim.put("a", cron=HOURLY)
    sim.until("01:30")
    sim.do("job.pause", "a")
    sim.until("03:10")
    sim.takes("a", error=error)
    sim.run("a")
    sim.until("03:20")
    sim.do("job.resume", "a")
    sim.until("03:30")
    assert sim.runs("scheduled_for")[2:] == caught_up


@pytest.mark.parametrize(
    ("missed", "back", "fired", "skipped"),
    [
        ("once", "03:40", ["03:00"], [("missed", "01:00", "02:00")]),
        ("once", "01:40", ["01:00"], []),
        ("skip", "03:02", ["03:00"], [("missed", "01:00", "02:00")]),
        ("skip", "03:02:01", [], [("missed", "01:00", "03:00")]),
        ("all", "03:40", ["01:00", "02:00", "03:00"], []),
    ],
)
def test_what_fires_after_an_outage(missed, back, fired, skipped):
    sim = Sim()
    sim.put("a", cron=HOURLY, missed=missed)
    sim.outage(back)
    sim.until(back)
    assert sim.runs("scheduled_for") == fired
    assert sim.skips("reason since scheduled_for") == skipped


def test_missed_all_fires_the_latest_thousand():
    sim = Sim("00:00:30")
    sim.put("a", cron="* * * * *", missed="all")
    sim.until("00:00:50")
    sim.outage("20:00")
    sim.until("20:00")
    fired = sim.runs("scheduled_for")[1:]
    assert (len(fired), fired[0], fired[-1]) == (1000, "03:21", "20:00")
    assert sim.skips("reason since scheduled_for") == [("missed", "00:01", "03:20")]


def test_missed_all_cannot_go_with_overlap_skip():
    assert Sim().try_put("a", missed="all", overlap="skip").code == "invalid"


def test_two_schedules_on_one_tick_make_one_full_run():
    sim = Sim()
    sim.put("d", "dataset", **TWO_SCHEDULES)
    sim.until("02:30")
    sim.outage("+1 02:40")
    sim.until("+1 02:50")
    assert sim.runs("scheduled_for full_refresh") == [
        ("01:00", False),
        ("02:00", True),
        ("+1 02:00", True),
    ]
    assert sim.skips("reason") == ["missed"]


def test_with_missed_all_only_the_same_instant_is_merged():
    sim = Sim()
    sim.put("d", "dataset", missed="all", **TWO_SCHEDULES)
    sim.outage("03:30")
    sim.until("03:45")
    assert sim.runs("scheduled_for full_refresh") == [
        ("01:00", False),
        ("02:00", True),
        ("03:00", False),
    ]


def test_putting_a_job_again_changes_only_its_definition():
    sim = Sim()
    sim.settings(licensed=False)
    sim.put("d", "dataset", cron=HOURLY, actor="ana")
    sim.until("01:01")
    sim.do("job.pause", "d")
    sim.put("d", "dataset", cron=HOURLY, actor="bo", sql="select 2")
    assert (sim.job("d")["owner"], sim.job("d")["active"]) == ("ana", False)

    sim.do("job.resume", "d")
    sim.settings(licensed=True)
    sim.until("01:30")
    assert sim.runs("scheduled_for status") == [("01:00", "succeeded")]
    (assignment,) = [each for orders in sim.orders for each in orders.assign]
    assert b"select 2" in bytes(assignment.job)


def test_a_run_gets_the_saved_query_as_it_is_at_assignment():
    sim = Sim(workers=[{"id": "w1", "slots": 1}])
    sim.do("query.put", query={"id": "saved", "sql": "select 1"})
    sim.put("busy")
    sim.put("q", "query", sql=None, query="saved")
    sim.run("busy")
    sim.run("q")
    sim.do("query.put", query={"id": "saved", "sql": "select 2"})
    sim.until("00:31")
    assert [each.query_sql for orders in sim.orders for each in orders.assign] == [None, "select 2"]


@pytest.mark.parametrize(("catch_up", "status"), [(True, "succeeded"), (False, "canceled")])
def test_a_pause_holds_a_pending_run_until_the_resume(catch_up, status):
    sim = Sim()
    sim.settings(licensed=False)
    sim.put("d", "dataset", cron=HOURLY)
    sim.until("01:01")
    sim.do("job.pause", "d")
    sim.settings(licensed=True)
    sim.until("01:10")
    assert sim.runs("status wait_message") == [("pending", "Job is paused")]

    sim.do("job.resume", "d", catch_up=catch_up)
    sim.until("01:30")
    assert sim.runs("status") == [status]


def test_a_job_deleted_and_made_again_is_a_new_job():
    sim = Sim()
    sim.put("a", cron=HOURLY, actor="ana", takes=9000)
    sim.until("02:10")
    sim.do("job.delete", "a", actor="cy")
    assert sim.runs("status canceled_by") == [("canceled", "cy")] * 2

    sim.put("a", "query", cron=HOURLY, actor="bo")
    sim.until("03:00")
    assert sim.runs("kind run_as scheduled_for")[2:] == [("query", "bo", "03:00")]


def test_a_job_that_a_burst_has_yet_to_reach_fires_as_of_the_latest_tick():
    sim = Sim()
    sim.put("a", cron=HOURLY, missed="skip")
    sim.until("00:59:59")
    sim.core.handle(Tick(), time("01:00"), Output(budget=0))
    out = Output()
    sim.core.handle(Tick(), time("01:10"), out)
    assert out.statuses == []
    assert pick(out.announcements(), "reason scheduled_for") == [("missed", "01:00")]
