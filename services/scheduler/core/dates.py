"""A run's dates: slices, dates given by hand, and the anchors of backfills."""

from datetime import UTC, datetime
from itertools import islice, takewhile

from ....events import zones
from ....events.calendars import Calendar
from ....events.commands import BackfillJob
from ....events.cron import parse
from ....events.definitions import Policy
from ....events.intake import Rejection
from ....events.jobs import MAX_BACK_RUNS
from ....events.schedule import PLAIN, Schedule, schedule_of
from ....events.schedule_words import cron_words
from ....events.times import DAY, FOREVER, HOUR, INSTANT, format_time

Dates = tuple[datetime, datetime | None]


def at_occurrence(policy: Policy, occurrence: datetime) -> Dates:
    if policy.time_slice is None:
        return occurrence, None
    (length, unit), zone = policy.time_slice, policy.zone
    if unit == "hours":
        end = _hour_start(occurrence, zone)
        return _hour_start(end - length * HOUR, zone), end
    # Days are counted on the calendar, so one may have 23 or 25 hours.
    day = anchors(policy).date_of(occurrence) if zone else occurrence.date()
    return zones.day_start(day - length * DAY, zone), zones.day_start(day, zone)


def at_creation(
    policy: Policy, now: datetime, start: datetime | None = None, end: datetime | None = None
) -> Dates:
    """For a run with no occurrence. `start` and `end` are dates given by hand."""
    zone = policy.zone
    if policy.time_slice is None:
        return start or zones.day_start(zones.date_at(now, zone), zone), None
    if start is None:
        return at_occurrence(policy, now)
    length, unit = policy.time_slice
    if end is None and unit == "days":
        end = zones.first_instant(zones.date_reading(start, zone) + length * DAY, zone)
    return start, end or start + length * HOUR


def anchors(policy: Policy) -> Schedule:
    """Where backfills are anchored: the job's occurrences, or else each midnight or hour."""
    return schedule_of(policy.cron, policy.calendar) or _boundaries(policy)


def backfill_anchors(
    policy: Policy, command: BackfillJob, now: datetime, waiting: int = 0
) -> list[datetime]:
    """`waiting` is how many backfill runs the job has waiting already. Raises Rejection."""
    first = zones.placed(command.start, policy.zone)
    last = min(zones.placed(command.to, policy.zone), now)
    upcoming = anchors(policy).upcoming(first - INSTANT)
    found = list(islice(takewhile(lambda each: each <= last, upcoming), MAX_BACK_RUNS + 1))
    if not found:
        span = f"{format_time(first)} to {format_time(last.replace(microsecond=0))}"
        if policy.calendar and policy.cron:
            span += f'. Its schedule is "{cron_words(policy.cron, policy.calendar)}"'
        raise Rejection("invalid", f"{command.job_id} has no occurrence from {span}", "from")
    if len(found) + waiting > MAX_BACK_RUNS:
        message = f"a job is limited to {MAX_BACK_RUNS:,} waiting backfill runs: shorten the range"
        raise Rejection("invalid", message, "to")
    return found


def next_boundary(policy: Policy, at: datetime) -> datetime:
    """The first midnight after `at`, or the first whole hour if the job's slices are in hours."""
    return _boundaries(policy).after(at) or FOREVER


def _boundaries(policy: Policy) -> Schedule:
    hourly = policy.time_slice is not None and policy.time_slice[1] == "hours"
    calendar = Calendar(policy.zone) if policy.zone else PLAIN
    return Schedule(parse("@hourly" if hourly else "@daily"), calendar)


def _hour_start(at: datetime, zone: str | None) -> datetime:
    """A zone's hours need not start when UTC's do."""
    start = zone and Schedule(parse("@hourly"), Calendar(zone)).latest(at)
    return start or datetime(at.year, at.month, at.day, at.hour, tzinfo=UTC)
