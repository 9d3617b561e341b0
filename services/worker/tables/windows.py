"""The spans of time that an incremental run replaces."""

from datetime import date, datetime

from ....events.jobs import DatasetJob, ModelJob
from ....events.times import DAY
from ....events.work import Assignment
from ....events.zones import date_at, day_start, midnight_before


def run_slice(assignment: Assignment) -> tuple[datetime, datetime]:
    """The start and the end of the run's slice. With no time_slice, that is its date's day."""
    if assignment.run_date_end:
        return assignment.run_date, assignment.run_date_end
    at, zone = assignment.run_date, assignment.run_timezone
    return midnight_before(at, zone), midnight_before(at, zone, days_later=1)


def window_start(
    job: DatasetJob | ModelJob, now: datetime, last_success: datetime, zone: str | None = None
) -> datetime:
    """Where a live run's usual window starts: at a midnight, so that no day is cut in two."""
    period, count = (
        ("day", job.window_days) if isinstance(job, ModelJob) else (job.period, job.periods - 1)
    )
    usual = _back(date_at(now, zone), period, count)
    return day_start(min(usual, _back(date_at(last_success, zone), period, 0)), zone)


def _back(day: date, period: str, count: int) -> date:
    """The start of the period that is `count` before the one that holds `day`."""
    if period == "day":
        return day - count * DAY
    if period == "week":
        return day - (day.weekday() + 7 * count) * DAY
    year, month = divmod(day.year * 12 + day.month - 1 - count, 12)
    return date(year, month + 1, 1)
