"""The one cron parser, for saving, previewing and firing. All schedules are in UTC."""

import re
from bisect import bisect_right
from calendar import monthrange
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cache, lru_cache
from typing import NamedTuple

from croniter import croniter

from .times import DAY, INSTANT

MAX_LENGTH = 1000
# croniter's search ends here; no occurrence lies outside these years.
YEARS = range(1900, 9000)

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
DAY_NAMES = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_FOREIGN = re.compile(r"[#?]|^(l|lw|h|r)(\W|$)|^(\d+|[a-z]{3})[lw]$")


class CronError(ValueError):
    """The expression cannot be a schedule; the message says why."""


class _Field(NamedTuple):
    name: str
    low: int
    high: int
    names: tuple[str, ...] = ()


_WEEKDAY = _Field("day of week", 0, 7, DAY_NAMES)
_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of month", 1, 31),
    _Field("month", 1, 12, MONTH_NAMES),
    _WEEKDAY,
)


@dataclass(frozen=True, slots=True)
class Cron:
    """An expression with its fields expanded to sorted numbers. Sunday is 0."""

    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: tuple[int, ...]
    months: tuple[int, ...]
    weekdays: tuple[int, ...]
    # Vixie's rule: one day field is enough, unless either starts with a star.
    either_day: bool

    def after(self, at: datetime) -> datetime | None:
        """The first occurrence later than `at`."""
        today = at.date()
        day = self._day(today - DAY, forwards=True)
        if day == today:
            minute = bisect_right(self.minutes, at.minute)
            if at.hour in self.hours and minute < len(self.minutes):
                return _on(today, at.hour, self.minutes[minute])
            hour = bisect_right(self.hours, at.hour)
            if hour < len(self.hours):
                return _on(today, self.hours[hour], self.minutes[0])
            day = self._day(today, forwards=True)
        return _on(day, self.hours[0], self.minutes[0]) if day else None

    def latest(self, at: datetime) -> datetime | None:
        """The last occurrence no later than `at`."""
        today = at.date()
        day = self._day(today + DAY, forwards=False)
        if day == today:
            minute = bisect_right(self.minutes, at.minute)
            if at.hour in self.hours and minute:
                return _on(today, at.hour, self.minutes[minute - 1])
            hour = bisect_right(self.hours, at.hour - 1)
            if hour:
                return _on(today, self.hours[hour - 1], self.minutes[-1])
            day = self._day(today, forwards=False)
        return _on(day, self.hours[-1], self.minutes[-1]) if day else None

    def before(self, at: datetime) -> datetime | None:
        """The last occurrence earlier than `at`."""
        return self.latest(at - INSTANT)

    def upcoming(self, at: datetime) -> Iterator[datetime]:
        """The occurrences later than `at`, oldest first."""
        while following := self.after(at):
            yield (at := following)

    def preceding(self, at: datetime) -> Iterator[datetime]:
        """The occurrences earlier than `at`, newest first."""
        while previous := self.before(at):
            yield (at := previous)

    def _day(self, start: date, *, forwards: bool) -> date | None:
        return _step_day(self.days, self.months, self.weekdays, self.either_day, start, forwards)


@lru_cache(maxsize=1 << 17)
def parse(text: str) -> Cron:
    """Raises CronError for anything that is not a schedule, a blank included."""
    if len(text) > MAX_LENGTH:
        raise CronError(f"a cron expression is limited to {MAX_LENGTH:,} characters")
    fields = _split(text.strip().lower())
    minutes, hours, days, months, weekdays = map(_expand, _FIELDS, fields)
    either_day = not (fields[2].startswith("*") or fields[4].startswith("*"))
    if not either_day and not _months_with(days[0], months):
        raise CronError(f"it matches no date: month {fields[3]} has no day {fields[2]}")
    return Cron(minutes, hours, days, months, weekdays, either_day)


@lru_cache(maxsize=1 << 17)
def schedule_of(text: str) -> Cron | None:
    """The schedule of a saved expression: none if it is blank, or a legacy one that is invalid."""
    try:
        return parse(text)
    except CronError:
        return None


def _split(text: str) -> list[str]:
    if text.startswith("@"):
        if text not in _ALIASES:
            raise CronError(f"{text!r} is not one of {', '.join(_ALIASES)}")
        text = _ALIASES[text]
    fields = text.split()
    if len(fields) != len(_FIELDS):
        hint = "; seconds and years are not supported" if len(fields) in (6, 7) else ""
        raise CronError(
            "expected 5 fields (minute, hour, day of month, month, day of week), "
            f"found {len(fields)}{hint}"
        )
    return fields


@lru_cache(maxsize=4096)
def _expand(field: _Field, text: str) -> tuple[int, ...]:
    values = {value for item in text.split(",") for value in _expand_item(field, item)}
    return tuple(sorted({value % 7 for value in values} if field is _WEEKDAY else values))


def _expand_item(field: _Field, item: str) -> range:
    if _FOREIGN.search(item):
        raise CronError(f"{field.name}: {item.upper()!r} is another dialect's (L W # ? H R)")
    span, slash, step = item.partition("/")
    if slash and not (step.isascii() and step.isdigit() and int(step)):
        raise CronError(f"{field.name}: the step in {item!r} must be a number above 0")
    first, dash, last = span.partition("-")
    if span == "*":
        low, high = field.low, field.high
    elif dash:
        low, high = _value(field, first), _value(field, last)
        if low and last in ("sun", "sunday"):
            high = 7
        if low > high:
            raise CronError(f"{field.name}: the range {span!r} is reversed")
    else:
        low = _value(field, span)
        high = field.high if slash else low
    return range(low, high + 1, int(step or 1))


def _value(field: _Field, text: str) -> int:
    for number, name in enumerate(field.names, field.low):
        if text in (name, name[:3]):
            return number
    if text.isascii() and text.isdigit() and field.low <= int(text) <= field.high:
        return int(text)
    raise CronError(f"{field.name}: {text!r} is not in {field.low}-{field.high}")


def _on(day: date, hour: int, minute: int) -> datetime:
    return datetime(day.year, day.month, day.day, hour, minute, tzinfo=UTC)


@cache
def _months_with(day: int, months: tuple[int, ...]) -> tuple[int, ...]:
    leap_year = 2000
    return tuple(month for month in months if day <= monthrange(leap_year, month)[1])


@lru_cache(maxsize=1 << 16)
def _step_day(
    days: tuple[int, ...],
    months: tuple[int, ...],
    weekdays: tuple[int, ...],
    either_day: bool,
    start: date,
    forwards: bool,
) -> date | None:
    """The nearest matching day beyond `start`.

    croniter sees only number lists, because it misreads some valid text. It also steps over
    days near a month's end, so 29, 30 and 31 are each asked for apart.
    """
    if start.year not in YEARS:
        return None
    weekday_list = _listed(weekdays, 7)
    groups = [tuple(day for day in days if day < 29), *((day,) for day in days if day >= 29)]
    patterns = [
        (_listed(group, 31), _listed(usable, 12), "*" if either_day else weekday_list)
        for group in ([days] if len(days) == 31 else groups)
        if group and (usable := _months_with(group[0], months))
    ]
    if either_day:
        patterns.append(("*", _listed(months, 12), weekday_list))
    found = []
    for pattern in patterns:
        steps = croniter(
            "0 0 " + " ".join(pattern), _on(start, 0, 0), day_or=False, max_years_between_matches=50
        )
        found.append((steps.get_next if forwards else steps.get_prev)(datetime).date())
    nearest: date = min(found) if forwards else max(found)
    return nearest if nearest.year in YEARS else None


def _listed(values: tuple[int, ...], whole: int) -> str:
    return "*" if len(values) == whole else ",".join(map(str, values))
