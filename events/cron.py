"""The one cron parser. It knows only a clock's readings: schedule.py adds zones and calendars."""

import re
from abc import ABC, abstractmethod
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
_MOST_YEARS_APART = 50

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
_FOREIGN = re.compile(r"[?]|^(lw|h|r)(\W|$)|^l\W|^(\d+|[a-z]{3})[lw]$")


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


class Recurring(ABC):
    __slots__ = ()

    @abstractmethod
    def after(self, at: datetime) -> datetime | None:
        """The first occurrence later than `at`."""

    @abstractmethod
    def latest(self, at: datetime) -> datetime | None:
        """The last occurrence no later than `at`."""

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


@dataclass(frozen=True, slots=True)
class Cron(Recurring):
    """An expression with its fields expanded to sorted numbers. Sunday is 0."""

    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: tuple[int, ...]
    months: tuple[int, ...]
    weekdays: tuple[int, ...]
    # Vixie's rule: one day field is enough, unless either starts with a star.
    either_day: bool
    # The minute or the hour starts with a star, so a change of the clocks does not move it.
    follows_real_time: bool = False
    # `L` is among the days of the month.
    last_day: bool = False
    # `mon#2` is (1, 2).
    nth_weekdays: tuple[tuple[int, int], ...] = ()

    @property
    def is_extended(self) -> bool:
        return self.last_day or bool(self.nth_weekdays)

    def matches(self, day: date) -> bool:
        if day.month not in self.months:
            return False
        weekday = day.isoweekday() % 7
        in_month = day.day in self.days or (self.last_day and (day + DAY).day == 1)
        in_week = weekday in self.weekdays or (weekday, (day.day + 6) // 7) in self.nth_weekdays
        return in_month or in_week if self.either_day else in_month and in_week

    def after(self, at: datetime) -> datetime | None:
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

    def _day(self, start: date, *, forwards: bool) -> date | None:
        if self.last_day or self.nth_weekdays:
            return _walk_to_day(self, start, forwards)
        # Most schedules fire on most days. Asking croniter about each would make a backfill of
        # 1,000 days ten times as slow, and the orgs that share its partition wait for it.
        if start.year in YEARS:
            adjacent = start + DAY if forwards else start - DAY
            if adjacent.year in YEARS and self.matches(adjacent):
                return adjacent
        return _step_day(self.days, self.months, self.weekdays, self.either_day, start, forwards)


@lru_cache(maxsize=1 << 17)
def parse(text: str) -> Cron:
    """Raises CronError for anything that is not a schedule, a blank included."""
    if len(text) > MAX_LENGTH:
        raise CronError(f"a cron expression is limited to {MAX_LENGTH:,} characters")
    fields = _split(text.strip().lower())
    day_items, weekday_items = fields[2].split(","), fields[4].split(",")
    last_day = "l" in day_items
    nth = tuple(sorted({_nth_weekday(item) for item in weekday_items if "#" in item}))
    items = [tuple(each.split(",")) for each in fields]
    items[2] = tuple(item for item in day_items if item != "l")
    items[4] = tuple(item for item in weekday_items if "#" not in item)
    minutes, hours, days, months, weekdays = map(_expand, _FIELDS, items)
    either_day = not (fields[2].startswith("*") or fields[4].startswith("*"))
    if not either_day and not last_day and not _months_with(days[0], months):
        raise CronError(f"it matches no date: month {fields[3]} has no day {fields[2]}")
    real_time = fields[0].startswith("*") or fields[1].startswith("*")
    return Cron(minutes, hours, days, months, weekdays, either_day, real_time, last_day, nth)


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
def _expand(field: _Field, items: tuple[str, ...]) -> tuple[int, ...]:
    values = {value for item in items for value in _expand_item(field, item)}
    return tuple(sorted({value % 7 for value in values} if field is _WEEKDAY else values))


def _nth_weekday(item: str) -> tuple[int, int]:
    weekday, _, nth = item.partition("#")
    if nth not in ("1", "2", "3", "4", "5"):
        raise CronError(f"day of week: in {item!r}, the number after # must be 1 to 5")
    return _value(_WEEKDAY, weekday) % 7, int(nth)


def _expand_item(field: _Field, item: str) -> range:
    if item == "l" or "#" in item:
        place = "L is only for the day of month" if item == "l" else "# is only for the day of week"
        raise CronError(f"{field.name}: {place}")
    if _FOREIGN.search(item):
        raise CronError(f"{field.name}: {item.upper()!r} is another dialect's (W ? H R 5L L-2)")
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


@lru_cache(maxsize=1 << 14)
def _walk_to_day(cron: Cron, day: date, forwards: bool) -> date | None:
    """The nearest matching day beyond `day`, for `L` and `#`, which are not lists of numbers."""
    step = DAY if forwards else -DAY
    for _ in range(_MOST_YEARS_APART * 366):
        if cron.matches(day := day + step):
            return day if day.year in YEARS else None
    return None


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
            "0 0 " + " ".join(pattern),
            _on(start, 0, 0),
            day_or=False,
            max_years_between_matches=_MOST_YEARS_APART,
        )
        found.append((steps.get_next if forwards else steps.get_prev)(datetime).date())
    nearest: date = min(found) if forwards else max(found)
    return nearest if nearest.year in YEARS else None


def _listed(values: tuple[int, ...], whole: int) -> str:
    return "*" if len(values) == whole else ",".join(map(str, values))
