"""Run dates, slices, initial runs, back runs and backfills."""

import pytest

from support.sim import Sim

DATES = "run_date run_date_end"
DAY = {"days": 1}


def backfill(sim, first, last):
    return sim.ask("job.backfill", "a", **{"from": first, "to": last})


@pytest.mark.parametrize(
    ("time_slice", "manual", "scheduled"),
    [
        (None, ("00:00", None), ("07:45", None)),
        ({"days": 3}, ("-3 00:00", "00:00"), ("-3 00:00", "00:00")),
        ({"hours": 6}, ("-1 23:00", "05:00"), ("01:00", "07:00")),
    ],
)
def test_dates_follow_from_the_anchor(time_slice, manual, scheduled):
    sim = Sim("05:20")
    sim.put("a", cron="45 7 * * *", time_slice=time_slice)
    sim.run("a")
    sim.outage("09:00")
    sim.until("09:30")
    assert sim.runs(DATES) == [manual, scheduled]


@pytest.mark.parametrize("kind", ["query", "dataset", "model", "graph", "archive", "datagroup"])
def test_every_kind_has_run_dates(kind):
    sim = Sim()
    sim.put("a", kind, time_slice={"days": 1}, back_runs=1)
    sim.run("a", run_date="2027-02-01")
    assert sim.runs("trigger run_date historical") == [
        ("backfill", "-2 00:00", True),
        ("initial", "-1 00:00", False),
        ("manual", "-28 00:00", True),
    ]


def test_the_initial_run_comes_once_when_the_job_is_first_live():
    sim = Sim()
    sim.put("a", "quality", active=False)
    sim.until("02:00")
    for command in ("job.resume", "job.pause", "job.resume"):
        sim.do(command, "a")
    sim.put("a", "quality")
    assert sim.runs("trigger created_at") == [("initial", "02:00")]


def test_the_initial_run_stands_for_the_look_back():
    sim = Sim("01:00:30")
    sim.put("a", "quality", cron="0 * * * *")
    sim.until("02:00")
    assert sim.runs("scheduled_for") == [None, "02:00"]


def test_the_schedule_passes_over_the_initial_runs_slice():
    sim = Sim()
    sim.put("a", "quality", cron="0 6,18 * * *", time_slice=DAY)
    sim.until("+1 07:00")
    assert sim.runs("scheduled_for run_date") == [(None, "-1 00:00"), ("+1 06:00", "00:00")]
    assert sim.skips("reason") == []


def test_dates_given_by_hand_replace_the_computed_ones():
    sim = Sim()
    sim.put("a", "quality", time_slice={"hours": 6}, run_date="2027-02-27")
    sim.run("a", run_date="2027-02-28T03:00:00+02:00", run_date_end="2027-03-01")
    assert sim.runs(DATES) == [("-2 00:00", "-2 06:00"), ("-1 01:00", "00:00")]


@pytest.mark.parametrize(
    ("time_slice", "start"), [(DAY, "2027-02-02"), (DAY, None), (None, "2027-02-01")]
)
def test_an_end_needs_a_slice_and_an_earlier_run_date(time_slice, start):
    sim = Sim()
    dates = {"run_date": start, "run_date_end": "2027-02-02"}
    assert sim.try_put("a", time_slice=time_slice, **dates).code == "invalid"
    sim.put("a", time_slice=time_slice)
    assert sim.ask("job.run", "a", **dates).code == "invalid"


@pytest.mark.parametrize(
    ("fields", "anchors"),
    [
        ({}, ["-2 00:00", "-1 00:00"]),
        ({"time_slice": {"hours": 2}}, ["07:00", "08:00"]),
        ({"cron": "0 6 * * 1-5", "time_slice": DAY}, ["-4 06:00", "-3 06:00"]),
        ({"cron": "0 6 * * *", "run_date": "2027-02-20"}, ["-11 06:00", "-10 06:00"]),
    ],
)
def test_back_runs_go_ahead_of_the_initial_run(fields, anchors):
    sim = Sim("09:30")
    sim.put("a", back_runs=2, **fields)
    sim.until("09:40")
    assert sim.runs("trigger scheduled_for started_at") == [
        ("backfill", anchors[0], "09:30"),
        ("backfill", anchors[1], "09:30:10"),
        ("initial", None, "09:30:20"),
    ]


def test_back_runs_run_as_the_owner_whoever_resumes_the_job():
    sim = Sim()
    sim.agent("default", users=["ana"])
    sim.put("a", back_runs=1, active=False, actor="ana")
    sim.do("job.resume", "a", actor="bo")
    sim.until("00:40")
    assert sim.runs("run_as status") == [("ana", "succeeded")] * 2


def test_the_schedule_carries_on_among_back_runs():
    sim = Sim()
    sim.put("a", cron="0 * * * *", time_slice={"hours": 1}, back_runs=3, takes=1200)
    sim.until("01:50")
    assert sim.runs("trigger started_at") == [
        ("backfill", "00:30"),
        ("backfill", "00:50"),
        ("backfill", "01:30"),
        ("initial", "01:50"),
        ("schedule", "01:10"),
    ]


@pytest.mark.parametrize(
    ("last", "anchors"),
    [
        ("2027-02-28", ["-2 18:00", "-1 06:00", "-1 18:00"]),
        ("2027-02-28T06:00:00Z", ["-2 18:00", "-1 06:00"]),
        ("2030-01-01", ["-2 18:00", "-1 06:00", "-1 18:00", "06:00"]),
    ],
)
def test_a_backfill_includes_both_ends_and_stops_at_now(last, anchors):
    sim = Sim("09:30")
    sim.put("a", cron="0 6,18 * * *")
    assert len(backfill(sim, "2027-02-27T18:00:00Z", last).run_ids) == len(anchors)
    assert sim.runs("scheduled_for") == anchors


def test_a_backfill_needs_an_occurrence_and_at_most_a_thousand_wait():
    sim = Sim()
    sim.settings(licensed=False)
    sim.put("a", cron="0 * * * *", metered=True)
    assert backfill(sim, "2027-01-01T00:01", "2027-01-01T00:59").code == "invalid"
    assert backfill(sim, "2027-01-01", "2027-02-11T16:00").code == "invalid"
    assert len(backfill(sim, "2027-01-01", "2027-02-11T15:00").run_ids) == 1000
    assert backfill(sim, "2026-01-01", "2026-01-01T00:00").code == "invalid"
