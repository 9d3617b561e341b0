"""Writes instants into SQL for a session that is in its run's zone."""

from datetime import datetime

from ....events import zones
from ....events.work import Assignment


def time_text(at: datetime, run: Assignment) -> str:
    """What the run's clocks read. With no zone, it compares rightly with any date or time."""
    return zones.date_reading(at, run.run_timezone).replace(tzinfo=None).isoformat(" ")


def text_if_repeated(at: datetime, run: Assignment) -> str | None:
    """The time with its offset, if the clocks show it twice and only that can tell which is meant.

    A whole day is still bounded by plain midnights, because a date column could not equal a time
    with an offset.
    """
    zone = run.run_timezone
    local = at.astimezone(zones.rules_of(zone))
    if local.replace(fold=0).utcoffset() == local.replace(fold=1).utcoffset():
        return None
    bounds = (at, run.run_date, run.run_date_end) if run.run_date_end else (at,)
    if all(each == zones.midnight_before(each, zone) for each in bounds):
        return None
    return local.isoformat(" ")
