"""A schedule in words. It is made from the parsed fields, so it cannot disagree with the firing."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, time
from functools import lru_cache
from itertools import groupby, islice

from msgspec import Struct, structs

from .calendars import Calendar
from .cron import DAY_NAMES, MONTH_NAMES, Cron, CronError
from .next_run import zoned_text
from .schedule import PLAIN, check_fires, schedule_of
from .times import INSTANT
from .zones import date_reading, placed

_NTH = ("first", "second", "third", "fourth", "fifth")
_UNITS = ((3600, "h"), (60, "min"), (1, "s"))
_MOST_DATES_NAMED = 3


class CronPreview(Struct):
    """What the scheduler makes of an expression. A blank one is valid, and never fires."""

    valid: bool
    words: str | None
    error: str | None
    next: list[datetime]
    next_text: list[str]


def preview(
    text: str,
    timezone: str,
    count: int,
    after: datetime | None = None,
    calendar: Calendar | None = None,
) -> CronPreview:
    """Of an expression that is about to be saved. `timezone` is only for showing the times."""
    calendar = structs.replace(calendar or PLAIN, extended_cron=True)
    text, after = text.strip(), placed(after or datetime.now(UTC), calendar.timezone)
    try:
        if text:
            check_fires(text, calendar, after)
    except CronError as error:
        return CronPreview(False, None, str(error), [], [])
    schedule = schedule_of(text, calendar)
    times = list(islice(schedule.upcoming(after), count)) if schedule else []
    texts = [zoned_text(at, timezone) for at in times]
    return CronPreview(True, cron_words(text, calendar), None, times, texts)


@lru_cache(maxsize=4096)
def cron_words(text: str, calendar: Calendar | None = None) -> str:
    """Of a saved expression, with the calendar that was saved beside it."""
    if not text.strip():
        return "Manual only"
    schedule = schedule_of(text, calendar)
    if schedule is None:
        return "Invalid schedule"
    calendar = calendar or PLAIN
    zone = f"{calendar.timezone} time" if calendar.timezone else "UTC"
    times, days = _times(schedule.cron, zone), _days(schedule.cron)
    if business_days := _business_days(calendar):
        days = f"{days}, only {business_days}" if days else business_days
    if times.startswith("at"):
        words = f"{days or 'daily'}{',' if ', only' in days else ''} {times}"
    else:
        words = f"{times}, {days}" if days else times
    if calendar.timezone and zone not in words:
        words += f" ({zone})"
    return ", ".join([words[0].upper() + words[1:], *_limits(calendar)])


def _business_days(calendar: Calendar) -> str:
    which, place = calendar.business_days, f"{calendar.holidays} " if calendar.holidays else ""
    if which in ("first", "last"):
        return f"on the {which} {place}business day of the month"
    return f"on {place}business days" if which else ""


def _limits(calendar: Calendar) -> Iterator[str]:
    if calendar.holidays and not calendar.business_days:
        yield f"except on {calendar.holidays} holidays"
    if dates := [f"{day.day} {day:%b %Y}" for day in sorted(calendar.except_dates)]:
        named = _and(dates) if len(dates) <= _MOST_DATES_NAMED else f"{len(dates)} listed dates"
        yield f"except on {named}"
    if calendar.starts_at:
        yield f"from {_moment(calendar.starts_at, calendar.timezone)}"
    if end := calendar.ends_at:
        is_whole_day = date_reading(end + INSTANT, calendar.timezone).time() == time()
        text = _moment(end, calendar.timezone)
        yield f"until {text.rpartition(' ')[0] if is_whole_day else text}"
    if seconds := calendar.jitter_seconds:
        size, unit = next(each for each in _UNITS if not seconds % each[0])
        yield f"delayed by up to {seconds // size} {unit}"


def _moment(at: datetime, zone: str | None) -> str:
    reading = date_reading(at, zone)
    return f"{reading.day} {reading:%b %Y %H:%M}".removesuffix(" 00:00")


def _times(cron: Cron, zone: str) -> str:
    minutes, hours = cron.minutes, cron.hours
    minute_step, hour_step = _step(minutes, 60), _step(hours, 24)
    if len(minutes) * len(hours) <= (3 if hour_step else 4):
        listed = _and([f"{hour:02}:{minute:02}" for hour in hours for minute in minutes])
        return f"at {listed} {zone}"
    past = _spans(minutes, lambda minute: f":{minute:02}")
    if minute_step:
        often = "every minute" if minute_step == 1 else f"every {minute_step} minutes"
    elif hour_step and hour_step > 1:
        return f"every {hour_step} hours at {past} {zone}"
    else:
        often = "every hour" if minutes == (0,) else f"every hour at {past}"
    if hour_step == 1:
        return often
    if len(_runs(hours)) == 1:
        span = f"from {hours[0]:02}:{minutes[0]:02} to {hours[-1]:02}:{minutes[-1]:02}"
        return f"{often} {span} {zone}"
    return f"{often} in hours {_spans(hours, str)} {zone}"


def _days(cron: Cron) -> str:
    numbers = _spans(cron.days, _ordinal, ["last day of the month"] if cron.last_day else [])
    dates = f"the {numbers}" if len(cron.days) < 31 else ""
    # Monday first, so that a weekend reads in order.
    week = tuple(sorted(day or 7 for day in cron.weekdays))
    nth = [
        f"the {_NTH[number - 1]} {DAY_NAMES[day].title()} of the month"
        for day, number in cron.nth_weekdays
    ]
    weekdays = _spans(week, lambda day: DAY_NAMES[day % 7].title(), nth) if len(week) < 7 else ""
    months = _spans(cron.months, lambda month: MONTH_NAMES[month - 1].title())
    if cron.either_day:
        days = f"on {dates}, and on {weekdays}" if dates and weekdays else ""
    elif dates and weekdays:
        days = f"on {dates} if it is {weekdays.replace(' and ', ' or ')}"
    else:
        days = f"on {dates or weekdays}" if dates or weekdays else ""
    if len(cron.months) == 12:
        return days
    return f"{days or 'every day'} in {months}"


def _step(values: tuple[int, ...], whole: int) -> int | None:
    """The gap, if the values are evenly spaced from zero right round the clock."""
    step, rest = divmod(whole, len(values))
    return step if not rest and step < whole and values == tuple(range(0, whole, step)) else None


def _runs(values: tuple[int, ...]) -> list[list[int]]:
    grouped = groupby(enumerate(values), key=lambda pair: pair[1] - pair[0])
    return [[value for _, value in pairs] for _, pairs in grouped]


def _spans(values: tuple[int, ...], name: Callable[[int], str], more: Sequence[str] = ()) -> str:
    parts: list[str] = []
    for run in _runs(values):
        parts += [f"{name(run[0])} to {name(run[-1])}"] if len(run) > 2 else map(name, run)
    return _and([*parts, *more])


def _and(parts: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def _ordinal(day: int) -> str:
    return f"{day}{'th' if 11 <= day <= 13 else {1: 'st', 2: 'nd', 3: 'rd'}.get(day % 10, 'th')}"
