"""What `why` says of zones, calendars and jitter."""

from ontick.events.times import parse_time
from ontick.events.zones import UNZONED
from ontick.services.simulator.workers import Behaviour
from support.projections import at, says


async def test_a_dropped_date_is_named_and_does_not_hide_a_failure(db, story):
    story.do("org.put", settings={"local_schedules": True})
    calendar = {"business_days": "every", "holidays": "US", "except_dates": ["2024-03-05"]}
    story.put(cron="0 20 * * *", timezone="America/New_York", **calendar)
    story.behave("job", Behaviour(1, error="boom"))
    story.until("02:00", days=2)
    says(await db.why(story), "failed", "5 March is in the job's except_dates")
    asked = await db.why(story, at=parse_time("2024-12-25 20:00", UNZONED))
    assert asked.cause == "calendar"
    assert asked.summary == (
        "Nothing is due at 2024-12-26 01:00 UTC: 25 December is a holiday in US (Christmas Day)."
    )
    assert "On US business days at 20:00 America/New_York time" in asked.next
    says(await db.why(story, at=at("12:00", days=6)), "calendar", "9 March is a Saturday")
    before_it_existed = await db.why(story, at=parse_time("2023-12-25", UNZONED))
    says(before_it_existed, "calendar", "25 December is a holiday in US")
    assert asked.next_run_at == at("01:00", days=3)


async def test_before_its_start_and_after_its_end(db, story):
    story.put(cron="@hourly", starts_at=at("02:00").isoformat(), ends_at=at("03:00").isoformat())
    story.until("01:30")
    says(await db.why(story), "calendar", "before the job's starts_at, 2024-03-04T02:00:00Z")
    story.until("03:30")
    says(await db.why(story), "succeeded", "Its schedule has ended.")
    story.until("04:30")
    says(await db.why(story), "calendar", "after the job's ends_at", "03:00 UTC became run")


async def test_a_change_of_calendar_is_a_change_of_schedule(db, story):
    story.do("org.put", settings={"local_schedules": True})
    story.put(cron="0 3 * * *")
    story.until("02:30")
    story.put(cron="0 3 * * *", timezone="Europe/Paris")
    story.until("04:00")
    says(await db.why(story), "cron_changed", 'calendar was changed from "Daily at 03:00 UTC" to')


async def test_jitter_is_no_lateness(db, story):
    story.put(cron="0 1 * * *", jitter_seconds=3600)
    story.until("01:00:30")
    held = await db.why(story)
    story.until("03:00")
    (run,) = story.journal.runs
    says(held, "upcoming", f"jitter delays it until 2024-03-04 {run.due_at:%H:%M}")
    answer = await db.why(story)
    says(answer, "succeeded", "Jitter delayed it by")
    assert answer.occurrence == at("01:00")
