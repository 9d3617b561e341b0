"""The timeline's arithmetic, and the times that `why` is given in the console."""

from datetime import UTC, datetime, timedelta

import pytest

from ontick.events.next_run import zoned_text
from ontick.services.web.console.typed_times import read_time
from ontick.services.web.console.wording import in_utc
from ontick.services.web.overviews.step_times import time_steps

START = datetime(2026, 3, 1, tzinfo=UTC)


def at(second):
    return START + timedelta(seconds=second)


def step(job_id, waits_for, *changes):
    statuses, times = ["pending", *changes[::2]], [START, *map(at, changes[1::2])]
    has_ended = statuses[-1] in ("succeeded", "failed", "skipped")
    names = {"job_id": job_id, "run_id": job_id, "status": statuses[-1], "label": ""}
    end = {"finished_at": times[-1] if has_ended else None, "duplicate_of": None}
    history = {"waits_for": waits_for, "statuses": statuses, "times": times}
    return names | end | history | {"started_at": None}


def timed(rows, end=None):
    run = {"started_at": START, "created_at": START, "finished_at": end and at(end)}
    return {
        each.job_id: (each.seconds("waiting"), each.seconds("working"), each.critical)
        for each in time_steps(run, rows, at(100)).steps
    }


def test_waiting_starts_when_a_step_is_ready_and_the_path_follows_what_held_it():
    rows = [
        step("long", [], "running", 0, "succeeded", 20),
        # It works for less time than the other, but ends later because it is queued and retried.
        step("held", [], "queued", 1, "running", 15, "pending", 17, "running", 27, "succeeded", 30),
        step("join", ["long", "held"], "queued", 30, "running", 33, "failed", 40),
        step("after", ["join"], "skipped", 40),
        step("side", ["long"], "running", 20, "succeeded", 35),
    ]
    assert timed(rows, end=40) == {
        "long": (0, 20, False),
        "held": (25, 5, True),
        "join": (3, 7, True),
        "after": (0, 0, False),
        "side": (0, 15, False),
    }


def test_a_run_from_the_reserve_worked_from_when_its_worker_says_it_started():
    reported_late = step("quick", [], "queued", 0, "running", 9, "succeeded", 9)
    assert timed([reported_late | {"started_at": at(4)}], end=9) == {"quick": (4, 5, True)}


def test_an_unfinished_run_is_timed_up_to_now():
    rows = [step("new", [], "running", 60), step("old", [], "running", 0), step("next", ["old"])]
    rows[0]["times"][0] = at(60)
    assert timed(rows) == {"new": (0, 40, False), "old": (0, 100, True), "next": (0, 0, False)}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2 Nov 2025, 04:00:30", "2025-11-02T03:00:30Z"),
        (" 2  nov 2025 4:00 ", "2025-11-02T03:00:00Z"),
        ("2 Nov 2025, 04:00 UTC", "2025-11-02T04:00:00Z"),
        ("26 Oct 2025, 02:30 CEST", "2025-10-26T00:30:00Z"),
        ("26 Oct 2025, 02:30 CET", "2025-10-26T01:30:00Z"),
        ("2025-11-02 03:00:00 UTC", "2025-11-02T03:00:00Z"),
        ("2025-11-02 UTC", "2025-11-02T00:00:00Z"),
    ],
)
def test_a_printed_time_is_read_back(typed, meant):
    assert read_time(typed, "Europe/Paris") == datetime.fromisoformat(meant)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris", "Asia/Kathmandu"])
@pytest.mark.parametrize("days", [0, 200, 360])
def test_a_next_run_is_read_back_though_it_has_no_year(zone, days):
    due = datetime.now(UTC).replace(hour=12, second=0, microsecond=0) + timedelta(days=days)
    assert read_time(zoned_text(due, zone), zone) == due


@pytest.mark.parametrize(
    "typed", ["31 Feb, 04:00", "2 Nov, 25:00", "2 Nov 2025, 04:00 PST", "soon"]
)
def test_a_time_that_cannot_be_meant_is_refused(typed):
    with pytest.raises(ValueError, match=r"no such time|not the org's zone|not a time"):
        read_time(typed, "Europe/Paris")


def test_the_schedulers_bare_times_are_given_their_zone():
    for message in ("Retrying at 11:23", "exhausted — resumes ~11:08", "window — opens 22:00"):
        assert in_utc(message) == in_utc(f"{message} UTC") == f"{message} UTC"
