"""The spans of time that an incremental run replaces."""

from datetime import UTC, datetime

from ....events.jobs import DatasetJob, ModelJob
from ....events.times import DAY, midnight
from ....events.work import Assignment


def run_slice(assignment: Assignment) -> tuple[datetime, datetime]:
    """The start and the end of the run's slice. With no time_slice, that is its date's day."""
    if assignment.run_date_end:
        return assignment.run_date, assignment.run_date_end
    day = midnight(assignment.run_date.astimezone(UTC))
    return day, day + DAY


def window_start(job: DatasetJob | ModelJob, now: datetime, last_success: datetime) -> datetime:
    """Where a live run's usual window starts: at a midnight, so that no day is cut in two."""
    if isinstance(job, ModelJob):
        return min(_back(now, "day", job.window_days), _back(last_success, "day", 0))
    return min(_back(now, job.period, job.periods - 1), _back(last_success, job.period, 0))


def _back(at: datetime, period: str, count: int) -> datetime:
    """The start of the period that is `count` before the one that holds `at`."""
    day = midnight(at.astimezone(UTC))
    if period == "day":
        return day - count * DAY
    if period == "week":
        return day - (day.weekday() + 7 * count) * DAY
    year, month = divmod(day.year * 12 + day.month - 1 - count, 12)
    return datetime(year, month + 1, 1, tzinfo=UTC)
