"""An occurrence that meets an unfinished run, and which runs cover which."""

import pytest

from support.sim import Sim

HOURLY = "0 * * * *"
THREE_AND_A_HALF_HOURS = 12_600


def test_skip_drops_occurrences_while_a_run_is_unfinished():
    sim = Sim()
    sim.put("a", cron=HOURLY, overlap="skip", takes=6000)
    sim.run("a")
    sim.until("03:00")
    assert sim.skips("reason scheduled_for") == [("overlap", "01:00"), ("overlap", "02:00")]
    assert sim.runs("scheduled_for") == [None, "03:00"]


def test_skip_does_not_count_an_initial_run():
    sim = Sim()
    sim.put("a", cron=HOURLY, overlap="skip", run_on_create=True, takes=2400)
    sim.until("01:30")
    assert sim.runs("trigger started_at") == [("initial", "00:30"), ("schedule", "01:10")]


def test_queue_keeps_one_run_waiting_and_folds_the_rest_into_it():
    sim = Sim()
    sim.put("a", cron=HOURLY, takes=THREE_AND_A_HALF_HOURS)
    sim.until("04:30")
    assert sim.runs("scheduled_for started_at") == [("01:00", "01:00"), ("02:00", "04:30")]
    waiting = sim.runs("run_id")[1]
    assert sim.skips("reason scheduled_for run_id") == [
        ("coalesced", "03:00", waiting),
        ("coalesced", "04:00", waiting),
    ]


def test_allow_runs_side_by_side():
    sim = Sim()
    sim.put("a", cron=HOURLY, overlap="allow", takes=THREE_AND_A_HALF_HOURS)
    sim.until("03:30")
    assert sim.runs("started_at") == ["01:00", "02:00", "03:00"]


def test_a_run_that_waits_for_a_slot_takes_in_occurrences_too():
    sim = Sim(workers=[{"id": "w1", "slots": 1}])
    sim.put("busy", takes=THREE_AND_A_HALF_HOURS)
    sim.run("busy")
    sim.put("a", cron=HOURLY)
    sim.until("02:00")
    assert (sim.runs("status", "a"), sim.skips("reason")) == (["queued"], ["coalesced"])


def test_an_incremental_run_does_not_take_in_a_full_occurrence():
    sim = Sim()
    sim.settings(licensed=False)
    sim.put("d", "dataset", refresh="incremental", cron="0 1 * * *", full_cron="0 2,3 * * *")
    sim.until("03:00")
    assert sim.runs("full_refresh") == [False, True]
    assert sim.skips("scheduled_for run_id") == [("03:00", sim.runs("run_id")[1])]


def test_a_full_run_takes_in_an_incremental_occurrence():
    sim = Sim()
    sim.settings(licensed=False)
    sim.put("d", "dataset", refresh="incremental", cron="0 2 * * *", full_cron="0 1 * * *")
    sim.until("03:00")
    assert (sim.runs("full_refresh"), sim.skips("reason")) == ([True], ["coalesced"])


@pytest.mark.parametrize("fields", [{"missed": "all"}, {"time_slice": {"hours": 1}}])
def test_runs_that_each_do_their_own_work_are_never_folded(fields):
    sim = Sim()
    sim.put("a", cron=HOURLY, takes=THREE_AND_A_HALF_HOURS, **fields)
    sim.until("04:00")
    sim.takes("a")
    sim.until("04:45")
    assert (sim.runs("status"), sim.skips("reason")) == (["succeeded"] * 4, [])


def test_the_backlog_is_full_at_two_thousand_pending_runs_backfills_aside():
    sim = Sim("00:00")
    sim.settings(licensed=False)
    sim.put("a", cron="* * * * *", missed="all", metered=True)
    sim.do("job.backfill", "a", **{"from": "2027-02-01T00:00", "to": "2027-02-01T00:04"})
    sim.until("+1 09:20")
    assert sim.runs("trigger").count("schedule") == 2000
    assert sim.skips("reason scheduled_for") == [("backlog_full", "+1 09:20")]


def held_by_the_window(**fields):
    """The 01:00 run waits until 05:00. A small manual run need not."""
    sim = Sim()
    sim.settings(build_window={"start": "05:00", "end": "06:00"})
    sim.put("a", metered=True, **{"cron": "0 1 * * *"} | fields)
    sim.until("01:30")
    return sim


def test_a_later_success_makes_a_pending_run_a_duplicate():
    sim = held_by_the_window()
    manual = sim.run("a")
    sim.until("05:30")
    assert sim.runs("status duplicate_of label")[0] == ("skipped", manual, None)


def test_a_failure_covers_nothing():
    sim = held_by_the_window()
    sim.fails("a")
    sim.run("a")
    sim.until("05:30")
    assert sim.runs("started_at") == ["05:00", "01:30"]


def test_a_run_dated_by_hand_and_a_backfill_cover_nothing():
    sim = held_by_the_window()
    sim.run("a", run_date="2027-01-01")
    sim.until("01:40")
    assert sim.runs("status") == ["pending", "succeeded"]

    sim = Sim()
    sim.put("a", cron=HOURLY, takes=30)
    sim.until("01:30")
    sim.do("job.pause", "a")
    sim.until("02:30")
    sim.do("job.backfill", "a", **{"from": "2027-02-01T00:00", "to": "2027-02-01T00:00"})
    sim.until("02:40")
    sim.do("job.resume", "a")
    sim.until("02:50")
    assert sim.runs("scheduled_for")[-1] == "02:00"


def test_a_success_does_not_cover_what_fell_due_after_its_start():
    sim = held_by_the_window(cron="0 1,2 * * *")
    sim.takes("a", 3600)
    sim.run("a")
    sim.until("05:00")
    assert sim.skips("reason scheduled_for") == [("coalesced", "02:00")]
    assert sim.runs("started_at") == ["05:00", "01:30"]


def test_an_incremental_success_leaves_a_pending_full_run():
    sim = Sim()
    sim.settings(build_window={"start": "05:00", "end": "06:00"})
    sim.put("d", "dataset", refresh="incremental", full_cron="0 1 * * *")
    sim.until("01:30")
    sim.run("d")
    sim.until("05:30")
    assert sim.runs("full_refresh started_at") == [(True, "05:00"), (False, "01:30")]
