"""Jitter delays an occurrence, and never loses or repeats one."""

import random
from datetime import timedelta

import pytest

from support.sim import Sim, text, time

DAILY = {"cron": "0 8 * * *", "jitter_seconds": 3600}


def undisturbed(job_id="a"):
    sim = Sim()
    sim.put(job_id, **DAILY)
    sim.until("10:00")
    [run] = sim.journal.runs
    assert text(run.scheduled_for) == "08:00" and run.created_at == run.due_at
    return run.created_at


def test_the_delay_follows_from_the_job_and_the_occurrence_alone():
    # Pinned, because another value would move the occurrences that wait during an upgrade.
    assert text(undisturbed()) == "08:18:04"
    delays = {undisturbed(f"job-{number}") - time("08:00") for number in range(20)}
    assert len(delays) == 20 and timedelta(minutes=45) < max(delays) <= timedelta(hours=1)


def test_missed_and_late_count_from_the_delayed_time():
    sim = Sim()
    sim.put("a", **DAILY, missed="skip", late_after_seconds=60, takes=90)
    sim.until("08:01")
    sim.outage_until(undisturbed() + timedelta(seconds=30))
    sim.until("+1 07:00")
    assert sim.notes("kind at") == [("late", text(undisturbed() + timedelta(seconds=60)))]
    sim.outage("+1 09:03")
    sim.until("+1 10:00")
    assert sim.skips("reason scheduled_for") == [("missed", "+1 08:00")]


@pytest.mark.parametrize(
    ("change", "at_once"),
    [
        ({"name": "Renamed"}, False),
        ({"except_dates": ["2027-12-24"]}, False),
        ({"cron": "0 8,20 * * *"}, False),
        ({"jitter_seconds": 0}, True),
        ({"cron": "0 20 * * *"}, True),
    ],
)
def test_a_save_during_the_delay_keeps_the_occurrence(change, at_once):
    sim = Sim()
    sim.put("a", **DAILY, missed="skip")
    sim.until("08:03")
    sim.run("a")
    sim.until("08:04")
    sim.do("job.pause", "a")
    sim.do("job.resume", "a", catch_up=False)
    sim.put("a", **DAILY | change, missed="skip")
    sim.until("10:00")
    expected = "08:04" if at_once else text(undisturbed())
    assert sim.runs("scheduled_for created_at")[1:] == [("08:00", expected)]


@pytest.mark.parametrize("missed", ["once", "skip", "all"])
def test_each_occurrence_runs_once_through_saves_and_restarts_whatever_the_jitter(missed):
    sim, rng = Sim("00:00:30"), random.Random(1)
    while sim.now < time("02:00"):
        jitter = rng.choice((0, 30, 600, 600, 86_400))
        sim.put("a", cron="* * * * *", jitter_seconds=jitter, missed=missed, overlap="allow")
        sim.run_until(sim.now + timedelta(seconds=rng.randint(1, 200)))
        sim.outage_until(sim.now + timedelta(seconds=rng.randint(1, 20)))
        sim.run_until(sim.now + timedelta(seconds=1))
    fired = [run.scheduled_for for run in sim.journal.runs][:119]
    assert fired == [time("00:00") + timedelta(minutes=number) for number in range(119)]


def test_both_schedules_of_one_instant_still_make_one_run():
    sim = Sim()
    fields = {"refresh": "incremental", "cron": "*/10 1 * * *", "full_cron": "0 1 * * *"}
    sim.put("a", "dataset", **fields, jitter_seconds=3600)
    sim.until("02:00")
    assert sim.runs("scheduled_for full_refresh")[:2] == [("01:00", True), ("01:10", False)]
