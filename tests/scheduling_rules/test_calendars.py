"""Zones, business days, holidays, `L` and `#`."""

from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from ontick.events import calendars, schedule, zones
from ontick.events.reruns import rerun_command
from ontick.events.schedule_words import cron_words
from ontick.events.times import format_time
from ontick.services.scheduler.core import floors
from support.sim import Puppet, Sim

NEW_YORK = "America/New_York"


def local(start="00:30", **options):
    """New York's clocks go forward on day +13, at 07:00 UTC."""
    sim = Sim(start, **options)
    sim.settings(local_schedules=True)
    return sim


def words(sim, job_id):
    policy = sim.core.orgs["default"].jobs[job_id].policy
    return cron_words(policy.cron, policy.calendar)


def test_a_zone_needs_the_setting_and_the_setting_stays_while_a_job_has_a_zone():
    sim = Sim()
    refusal = sim.try_put("a", cron="0 8 * * *", timezone=NEW_YORK)
    assert (refusal.code, refusal.field) == ("invalid", "job.timezone")
    assert "local_schedules: true" in refusal.message
    sim.settings(local_schedules=True, timezone="Asia/Tokyo")
    sim.put("a", cron="0 8 * * *", timezone=NEW_YORK)
    sim.put("utc", cron="0 8 * * *")
    sim.until("14:00")
    assert sim.runs("job_id scheduled_for") == [("utc", "08:00"), ("a", "13:00")]
    refusal = sim.ask("org.put", settings={"local_schedules": False})
    assert refusal.code == "conflict" and "used by a: put each without" in refusal.message
    sim.put("a", cron="0 8 * * *")
    sim.settings(local_schedules=False)


@pytest.mark.parametrize(
    ("fields", "days", "text"),
    [
        ({"cron": "0 8 15,L 5 *"}, "05-15 05-31", "On the 15th and last day of the month in May"),
        ({"cron": "0 8 * 3,4 fri#2"}, "03-12 04-09", "On the second Friday of the month in March"),
        ({"business_days": "last", "holidays": "us"}, "03-31 04-30 05-28", "last US business day"),
        ({"business_days": "first"}, "03-01 04-01 05-03", "On the first business day of the month"),
        ({"business_days": "last", "except_dates": "2027-03-31"}, "03-30 04-30", "on 31 Mar 2027"),
        (
            {"business_days": "every", "holidays": "NYSE", "starts_at": "2027-03-25"},
            "03-25 03-29",
            "On NYSE business days at 08:00 UTC, from 25 Mar 2027",
        ),
        ({"business_days": "every", "holidays": "IL", "starts_at": "2027-03-05"}, "03-07", "IL"),
        ({"holidays": "DE-BY", "starts_at": "2027-05-26"}, "05-26 05-28 05-29", "DE-BY holidays"),
        ({"ends_at": "2027-03-02"}, "03-01 03-02 end", "Daily at 08:00 UTC, until 2 Mar 2027"),
    ],
)
def test_the_dates_that_a_calendar_keeps(fields, days, text):
    sim = Sim()
    sim.put("a", **{"cron": "0 8 * * *"} | fields)
    sim.until("+92 00:00")
    fired = [f"{run.scheduled_for:%m-%d}" for run in sim.journal.runs]
    if sim.job("a")["next_run_text"] == "Ended — no more runs":
        fired.append("end")
    assert " ".join(fired).startswith(days) and sim.skips("reason") == []
    assert text in words(sim, "a")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"cron": "0 8 * * sat", "business_days": "every"}, "6 March is a Saturday"),
        ({"cron": "0 8 25 12 *", "holidays": "US"}, "25 December is a holiday in US"),
        ({"cron": "0 8 15 * *", "business_days": "last"}, "not the last business day"),
        ({"cron": "0 8 */31 * mon#2"}, "matches no date"),
        ({"cron": "* 2 * 3 sun#2", "timezone": NEW_YORK}, "skip every time"),
        ({"cron": "0 8 1 6 *", "ends_at": "2027-05-01"}, "2027-06-01T08:00:00Z, is after"),
        ({"ends_at": "2027-02-01"}, "is past"),
        ({"starts_at": "2028-01-02", "ends_at": "2028-01-01"}, "is before starts_at"),
        ({"holidays": "Narnia"}, "use a code such as US"),
        ({"holidays": "DE-XX"}, "expected one of BB"),
        ({"except_dates": ["24/12/2027"]}, "is not a date"),
        ({"timezone": "EST+5"}, "is not a time zone"),
        ({"cron": "0 8 * * mon#6"}, "must be 1 to 5"),
    ],
)
def test_what_can_never_fire_is_refused(fields, message):
    assert message in local().try_put("a", **{"cron": "0 8 * * *"} | fields).message


def test_a_changed_calendar_never_fires_backwards_and_an_ended_one_can_be_put_again():
    sim = local()
    sim.put("a", cron="0 8 * * *", missed="all", except_dates=["2027-03-01", "2027-03-02"])
    sim.until("+1 09:00")
    for _ in range(2):
        sim.put("a", cron="0 8 * * *", missed="all", timezone="Asia/Tokyo", ends_at="2027-03-03")
        sim.until("+4 00:00")
    assert (sim.runs("scheduled_for"), sim.skips("reason")) == (["+1 23:00"], [])


def test_a_legacy_expression_is_silent_until_it_is_put_without_the_flag():
    sim = Sim()
    sim.put("a", cron="0 0 L * *", legacy=True)
    sim.until("+35 00:00")
    assert sim.job("a")["next_run_text"] == "Invalid schedule — never runs"
    sim.put("a", cron="0 0 L * *")
    sim.until("+61 00:00")
    assert sim.runs("scheduled_for") == ["+60 00:00"]


def test_days_slices_and_bare_dates_are_local_in_runs_steps_and_reruns():
    sim = local("+15 12:00")
    sim.put("step", timezone="Asia/Tokyo")
    sim.put("p", "pipeline", steps=["step"], timezone=NEW_YORK, time_slice={"days": 1})
    sim.do("job.backfill", "p", **{"from": "2027-03-14", "to": "2027-03-15"})
    sim.run("p", run_date="2026-11-01")
    sim.until("+15 12:05")
    slices = [("+12 05:00", "+13 05:00"), ("+13 05:00", "+14 04:00"), ("-120 04:00", "-119 05:00")]
    for job_id in ("p", "step"):
        assert sorted(sim.runs("run_date run_date_end", job_id)) == slices
    step = next(run for run in sim.journal.runs if run.job_id == "step")
    record = {name: getattr(step, name) for name in step.__struct_fields__}
    dates = {name: format_time(record[name]) for name in ("run_date", "run_date_end")}
    assert sim.send(rerun_command(record | dates)).ok
    sim.run("step")
    sim.until("+15 12:10")
    given = [each for orders in sim.orders for each in orders.assign]
    assert [each.run_timezone for each in given] == [NEW_YORK] * 4 + ["Asia/Tokyo"]
    assert sim.runs("run_date")[-1] == "+14 15:00"


@pytest.mark.parametrize(
    ("zone", "cron", "unit", "start"),
    [
        ("Australia/Lord_Howe", "5 * * * *", "hours", "+33 00:00"),
        ("Asia/Kathmandu", "5 * * * *", "hours", "00:00"),
        # Saturday's 23:30 does not exist, and runs at Sunday's midnight.
        ("America/Nuuk", "30 23 * * *", "days", "+25 00:00"),
        ("America/Havana", "0 0 * * *", "days", "+12 00:00"),
    ],
)
def test_slices_leave_no_gap_when_the_clocks_change(zone, cron, unit, start):
    sim = local(start)
    sim.put("a", cron=cron, timezone=zone, time_slice={unit: 1})
    sim.run_until(sim.now + timedelta(days=4 if unit == "days" else 1))
    starts, ends = sim.runs("run_date"), sim.runs("run_date_end")
    assert len(starts) > 3 and starts[1:] == ends[:-1]
    assert {zones.reading_at(run.run_date, zone).minute for run in sim.journal.runs} == {0}


def test_a_backfill_of_only_dropped_dates_says_the_schedule():
    sim = Sim()
    sim.put("a", cron="0 8 * * *", holidays="US")
    result = sim.send(
        {"type": "job.backfill", "job_id": "a", "from": "2026-12-25", "to": "2026-12-25"}
    )
    assert "Daily at 08:00 UTC, except on US holidays" in result.message


def test_an_archive_step_is_cut_off_at_its_pipelines_midnight():
    sim = local("+15 12:00")
    sim.put("old", "archive", keep_days=3)
    sim.put("p", "pipeline", steps=["old"], timezone=NEW_YORK)
    sim.run("p")
    sim.until("+15 12:05")
    assert sim.runs("cutoff", "old") == ["+12 05:00"]


def test_an_old_worker_gets_no_calendar_fields_and_no_local_run():
    sim = local(workers=())
    old = Puppet(sim, slots=5)
    sim.put("utc", cron="0 1 * * *", business_days="every", jitter_seconds=1)
    sim.put("local", cron="0 20 * * *", timezone=NEW_YORK)
    sim.until("01:00:05")
    [given] = old.told("assign")
    assert given.job_id == "utc" and b"business" not in bytes(given.job)
    assert sim.runs("wait_reason", "local") == ["worker_outdated"]


@pytest.fixture
def upgrade(monkeypatch):
    """Replaces a database, and forgets what was worked out from it, as a restart does."""

    def forget():
        for each in (floors.around, floors.following, schedule._kept_day, calendars._edge_of_month):
            each.cache_clear()

    def replace(sim, module, name, value):
        monkeypatch.setattr(module, name, value)
        forget()
        sim.outage_until(sim.now + timedelta(minutes=1))

    yield replace
    forget()


def test_a_newer_zone_database_does_not_repeat_an_occurrence(upgrade):
    sim = local()
    sim.put("a", cron="0 8 * * *", timezone=NEW_YORK)
    sim.until("13:30")
    upgrade(sim, zones, "rules_of", lambda zone: timezone(timedelta(hours=-6)) if zone else UTC)
    sim.until("+1 15:00")
    assert sim.runs("scheduled_for") == ["13:00", "+1 14:00"]


def test_a_newer_holiday_database_does_not_repeat_a_month_end(upgrade):
    sim = Sim("+80 00:00")
    sim.put("a", cron="0 8 * * *", business_days="last", holidays="US")
    sim.until("+89 00:00")
    elsewhere = calendars.holidays_of("FR")
    upgrade(sim, calendars, "holidays_of", lambda code: elsewhere)
    sim.run_until(datetime(2027, 7, 1, tzinfo=UTC))
    fired = [run.scheduled_for.date() for run in sim.journal.runs]
    assert fired == [date(2027, 5, 28), date(2027, 6, 30)]
