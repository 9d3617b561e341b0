"""A run's dates: slices, dates given by hand, and the anchors of backfills."""

from datetime import datetime, timedelta

from ....events.cron import Cron, parse, schedule_of
from ....events.definitions import Policy
from ....events.times import midnight

Dates = tuple[datetime, datetime | None]


def at_occurrence(policy: Policy, occurrence: datetime) -> Dates:
    if policy.time_slice is None:
        return occurrence, None
    if policy.time_slice[1] == "days":
        end = midnight(occurrence)
    else:
        end = occurrence.replace(minute=0, second=0, microsecond=0)
    return end - _length(policy.time_slice), end


def at_creation(
    policy: Policy, now: datetime, start: datetime | None = None, end: datetime | None = None
) -> Dates:
    """For a run with no occurrence. `start` and `end` are dates given by hand."""
    if policy.time_slice is None:
        return start or midnight(now), None
    if start is None:
        return at_occurrence(policy, now)
    return start, end or start + _length(policy.time_slice)


def anchors(policy: Policy) -> Cron:
    """Where backfills are anchored: the job's occurrences, or else each midnight or hour."""
    hourly = policy.time_slice is not None and policy.time_slice[1] == "hours"
    return schedule_of(policy.cron) or parse("@hourly" if hourly else "@daily")


def _length(time_slice: tuple[int, str]) -> timedelta:
    return timedelta(**{time_slice[1]: time_slice[0]})
