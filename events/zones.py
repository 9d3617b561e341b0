"""Between instants and what a zone's clocks read.

A clock's reading is a datetime that is tagged UTC, so that it can be compared and added to without
any rule of the zone coming into it. A zone is given by its name, and None means UTC.
"""

from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from .times import MINUTE, format_time

# Marks a time that was written with no offset. It counts as UTC until `placed` gives it a zone.
UNZONED = timezone(timedelta(0), "UTC, or the job's zone")


def check_zone(name: str) -> str:
    if name != "UTC" and name not in _zone_names():
        ending = "/" + name.strip().lower().replace(" ", "_")
        meant = (each for each in _zone_names() if f"/{each}".lower().endswith(ending))
        example = min(meant, default="Europe/Paris")
        raise ValueError(f"{name[:60]!r} is not a time zone: use a name such as {example}")
    return name


@cache
def _zone_names() -> frozenset[str]:
    return frozenset(available_timezones() - {"localtime", "Factory"})


@cache
def rules_of(zone: str | None) -> tzinfo:
    # ZoneInfo's own cache keeps only eight zones that nothing else refers to.
    return ZoneInfo(zone) if zone else UTC


def reading_at(at: datetime, zone: str | None) -> datetime:
    return at.astimezone(rules_of(zone)).replace(tzinfo=UTC, fold=0)


def exact_instant(reading: datetime, zone: str | None, fold: int = 0) -> datetime | None:
    """None if the clocks skip that reading. Of one that comes twice, `fold=1` is the second."""
    at = reading.replace(tzinfo=rules_of(zone), fold=fold).astimezone(UTC)
    return at if reading_at(at, zone) == reading else None


def first_instant(reading: datetime, zone: str | None) -> datetime:
    """When the clocks first show that reading or, if they skip it, the end of the gap."""
    while (at := exact_instant(reading, zone)) is None:
        reading = reading.replace(second=0, microsecond=0) + MINUTE
    return at


def day_start(day: date, zone: str | None) -> datetime:
    midnight = datetime(day.year, day.month, day.day, tzinfo=UTC)
    return first_instant(midnight, zone) if zone else midnight


def date_at(at: datetime, zone: str | None) -> date:
    return at.astimezone(rules_of(zone)).date()


def midnight_before(at: datetime, zone: str | None, *, days_later: int = 0) -> datetime:
    return day_start(date_at(at, zone) + timedelta(days=days_later), zone)


def date_reading(at: datetime, zone: str | None) -> datetime:
    """How a run's date is written. A day starts at 00:00 even if the clocks skip that hour."""
    day = date_at(at, zone)
    return day_start(day, None) if at == day_start(day, zone) else reading_at(at, zone)


def local_text(at: datetime, zone: str | None) -> str:
    """RFC 3339 with the zone's offset, so that its first ten characters are the local date."""
    return at.astimezone(rules_of(zone)).isoformat() if zone else format_time(at)


def placed(at: datetime, zone: str | None) -> datetime:
    """The instant that a user means by a time, for a job in that zone."""
    if at.tzinfo is not UNZONED:
        return at
    reading = at.replace(tzinfo=UTC)
    # In the first and the last year, the instant might be outside what a datetime can hold.
    return first_instant(reading, zone) if MINYEAR < at.year < MAXYEAR else reading
