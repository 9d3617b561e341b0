"""When a cron expression fires under a job's calendar. Everything that needs to know asks here."""

from calendar import monthrange
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from hashlib import blake2b

from msgspec import structs

from . import zones
from .calendars import Calendar
from .cron import YEARS, Cron, CronError, Recurring, parse
from .times import DAY, EPOCH, FOREVER, INSTANT, SECOND, format_time, midnight

PLAIN = Calendar()
# The rarest dates that cron can name, such as a fifth Sunday in February, are 40 years apart.
_SEARCHED = 50 * 366 * DAY


@dataclass(frozen=True, slots=True)
class Schedule(Recurring):
    """Occurrences are instants in UTC, and nominal: jitter is added by `delayed`."""

    cron: Cron
    calendar: Calendar = PLAIN

    def after(self, at: datetime) -> datetime | None:
        calendar = self.calendar
        if calendar is PLAIN:
            return self.cron.after(at)
        if calendar.starts_at:
            at = max(at, calendar.starts_at - INSTANT)
        end = calendar.ends_at or FOREVER
        found = min(self._nearest(at, forwards=True), default=None) if at < end else None
        return found if found and found <= end else None

    def latest(self, at: datetime) -> datetime | None:
        calendar = self.calendar
        if calendar is PLAIN:
            return self.cron.latest(at)
        at = min(at, calendar.ends_at or at)
        if calendar.starts_at and at < calendar.starts_at:
            return None
        found = max(self._nearest(at, forwards=False), default=None)
        return found if found and found >= (calendar.starts_at or found) else None

    def date_of(self, occurrence: datetime) -> date:
        """Its local date. One that a gap has pushed past midnight keeps the date that it had."""
        zone = self.calendar.timezone
        reading = zones.reading_at(occurrence, zone)
        if zone and not self.cron.follows_real_time:
            skipped = self.cron.after(zones.reading_at(occurrence - INSTANT, zone))
            reading = min(reading, skipped or reading)
        return reading.date()

    def dropped(self, at: datetime) -> tuple[datetime, str] | None:
        """The last time that the expression matches, if the calendar drops it, and why it does."""
        calendar = self.calendar
        unlimited = Schedule(self.cron, Calendar(calendar.timezone))
        if (match := unlimited.latest(at)) is None:
            return None
        if calendar.starts_at and match < calendar.starts_at:
            return match, f"that is before the job's starts_at, {format_time(calendar.starts_at)}"
        if calendar.ends_at and match > calendar.ends_at:
            return match, f"that is after the job's ends_at, {_end_text(calendar.ends_at)}"
        objection = calendar.objection(unlimited.date_of(match))
        return (match, objection) if objection else None

    def done_until(self, reading: datetime) -> datetime:
        """What must not fire again, once the occurrence at this reading of the clocks has fired.

        That is the occurrence itself, unless a newer zone or holiday database has since moved it
        to a later hour, or to a later day of its month.
        """
        calendar, zone = self.calendar, self.calendar.timezone
        if calendar.business_days in ("first", "last"):
            day = self.date_of(zones.first_instant(reading, zone))
            if not calendar.keeps(day):
                last_day = day.replace(day=monthrange(day.year, day.month)[1])
                return zones.day_start(last_day + DAY, zone) - INSTANT
        return EPOCH if self.cron.follows_real_time else zones.first_instant(reading, zone)

    def _nearest(self, at: datetime, *, forwards: bool) -> Iterator[datetime]:
        """The nearest occurrence, for each pass of a repeated hour in which the schedule fires."""
        zone, real_time = self.calendar.timezone, self.cron.follows_real_time
        local = at.astimezone(zones.rules_of(zone))
        for fold in (0, 1) if real_time and zone else (0,):
            # During a repeated hour, readings of the other pass lie on both sides of this one.
            offsets = [(x.utcoffset() or timedelta()) for x in (local, local.replace(fold=fold))]
            start = at.astimezone(UTC) + (min(offsets) if forwards else max(offsets))
            for reading in self._readings(start, forwards):
                if real_time:
                    found = zones.exact_instant(reading, zone, fold)
                else:
                    found = zones.first_instant(reading, zone)
                if found and (found > at if forwards else found <= at):
                    yield found
                    break

    def _readings(self, start: datetime, forwards: bool) -> Iterator[datetime]:
        """What the expression matches on the dates that the calendar keeps, outwards of `start`."""
        cron, at = self.cron, start
        while found := cron.after(at) if forwards else cron.latest(at):
            if abs(found - start) > _SEARCHED:
                return
            if not self.calendar.drops_dates or self.calendar.keeps(found.date()):
                yield found
                at = found if forwards else found - INSTANT
            elif day := _kept_day(self, found.date(), forwards):
                at = zones.day_start(day if forwards else day + DAY, None) - INSTANT
            else:
                return


@lru_cache(maxsize=1 << 14)
def _kept_day(schedule: Schedule, day: date, forwards: bool) -> date | None:
    """The nearest date beyond `day` that the expression matches and the calendar keeps."""
    step = DAY if forwards else -DAY
    for _ in range(_SEARCHED.days):
        day += step
        if schedule.cron.matches(day) and schedule.calendar.keeps(day):
            return day if day.year in YEARS else None
    return None


@lru_cache(maxsize=1 << 16)
def schedule_of(text: str, calendar: Calendar | None = None) -> Schedule | None:
    """The schedule of a saved expression: none if it is blank, or a legacy one that is silent."""
    try:
        cron = parse(text)
    except CronError:
        return None
    if cron.is_extended and not (calendar and calendar.extended_cron):
        return None
    # So two schedules are equal if they have the same occurrences, whatever their jitter.
    rest = calendar and structs.replace(calendar, jitter_seconds=0, extended_cron=False)
    return Schedule(cron, rest if rest and rest != PLAIN else PLAIN)


def is_extended(text: str) -> bool:
    """Whether it is a valid expression that uses `L` or `#`."""
    try:
        return bool(text) and parse(text).is_extended
    except CronError:
        return False


def fault_of(text: str, calendar: Calendar | None) -> str | None:
    """Why a saved expression has no schedule. None if it has one, or is blank."""
    if not text or schedule_of(text, calendar):
        return None
    try:
        parse(text)
    except CronError as error:
        return str(error)
    return "L and # count as another dialect's until the job is put without `legacy`"


def check_fires(text: str, calendar: Calendar | None, now: datetime) -> None:
    """Raises CronError unless the expression is valid, and has an occurrence after `now`."""
    cron = parse(text)
    if calendar is None or Schedule(cron, calendar).after(now):
        return
    if calendar.ends_at and calendar.ends_at <= now:
        raise CronError(f"it can never fire: its ends_at, {_end_text(calendar.ends_at)}, is past")
    unbounded = Schedule(cron, structs.replace(calendar, ends_at=None))
    if first := unbounded.after(now):
        cause = f"its first occurrence, {format_time(first)}, is after its ends_at"
    elif not (first := cron.after(midnight(calendar.starts_at or now))):
        cause = "it matches no date"
    elif objection := calendar.objection(first.date()):
        cause = f"its calendar drops every date that it matches. For one, {objection}"
    else:
        cause = f"the clocks of {calendar.timezone} skip every time that it matches"
    raise CronError(f"it can never fire: {cause}")


def _end_text(end: datetime) -> str:
    # A bare date ends a microsecond before midnight.
    return format_time(end.replace(microsecond=0))


def delayed(
    job_id: str, cron: str, full_cron: str, calendar: Calendar | None, occurrence: datetime
) -> datetime:
    """When an occurrence is due. It is before the job's next one, so that they keep their order."""
    if calendar is None or not calendar.jitter_seconds:
        return occurrence
    choices = calendar.jitter_seconds + 1
    for text in (cron, full_cron):
        if text and (gap := _gap_after(text, calendar, occurrence)):
            choices = min(choices, gap)
    # A change to this would move occurrences that are waiting during an upgrade.
    seed = f"{job_id} {(occurrence - EPOCH) // SECOND}".encode()
    return occurrence + int.from_bytes(blake2b(seed, digest_size=8).digest()) % choices * SECOND


@lru_cache(maxsize=1 << 14)
def _gap_after(text: str, calendar: Calendar, at: datetime) -> int | None:
    schedule = schedule_of(text, calendar)
    following = schedule and schedule.after(at)
    return (following - at) // SECOND if following else None
