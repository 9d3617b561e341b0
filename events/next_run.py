"""The words for a job's next run. The `jobs` view says the same in SQL."""

from datetime import datetime
from zoneinfo import ZoneInfo

from .calendars import Calendar
from .schedule import schedule_of


def next_run_text(
    cron: str,
    calendar: Calendar | None = None,
    *,
    active: bool,
    draft: bool,
    timezone: str,
    now: datetime,
) -> str:
    if not active:
        return "Paused (inactive)"
    if draft:
        return "Paused (draft — not published)"
    if not cron:
        return "—"
    schedule = schedule_of(cron, calendar)
    if schedule is None:
        return "Invalid schedule — never runs"
    upcoming = schedule.after(now)
    return zoned_text(upcoming, timezone) if upcoming else "Ended — no more runs"


def zoned_text(at: datetime, timezone: str, *, with_year: bool = False) -> str:
    """A UTC time in the org's zone, with UTC beside it."""
    local = at.astimezone(ZoneInfo(timezone))
    year = f" {local.year}" if with_year else ""
    text = f"{local:%a} {local.day} {local:%b}{year}, {local:%H:%M %Z}"
    return text if local.tzname() == "UTC" else f"{text} ({at:%H:%M} UTC)"
