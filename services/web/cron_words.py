"""A schedule in words. It is made from the parsed fields, so it cannot disagree with the firing."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from itertools import groupby, islice

from msgspec import Struct

from ...events.cron import DAY_NAMES, MONTH_NAMES, Cron, CronError, parse, schedule_of
from ...events.next_run import zoned_text


class CronPreview(Struct):
    """What the scheduler makes of an expression. A blank one is valid, and never fires."""

    valid: bool
    words: str | None
    error: str | None
    next: list[datetime]
    next_text: list[str]


def preview(text: str, timezone: str, count: int, after: datetime | None = None) -> CronPreview:
    try:
        upcoming = parse(text).upcoming(after or datetime.now(UTC)) if text.strip() else iter(())
    except CronError as error:
        return CronPreview(False, None, str(error), [], [])
    times = list(islice(upcoming, count))
    texts = [zoned_text(at, timezone) for at in times]
    return CronPreview(True, cron_words(text), None, times, texts)


@lru_cache(maxsize=4096)
def cron_words(text: str) -> str:
    if not text.strip():
        return "Manual only"
    cron = schedule_of(text)
    if cron is None:
        return "Invalid schedule"
    times, days = _times(cron), _days(cron)
    if times.startswith("at"):
        words = f"{days or 'daily'} {times}"
    else:
        words = f"{times}, {days}" if days else times
    return words[0].upper() + words[1:]


def _times(cron: Cron) -> str:
    minutes, hours = cron.minutes, cron.hours
    minute_step, hour_step = _step(minutes, 60), _step(hours, 24)
    if len(minutes) * len(hours) <= (3 if hour_step else 4):
        return f"at {_and([f'{hour:02}:{minute:02}' for hour in hours for minute in minutes])} UTC"
    past = _spans(minutes, lambda minute: f":{minute:02}")
    if minute_step:
        often = "every minute" if minute_step == 1 else f"every {minute_step} minutes"
    elif hour_step and hour_step > 1:
        return f"every {hour_step} hours at {past} UTC"
    else:
        often = "every hour" if minutes == (0,) else f"every hour at {past}"
    if hour_step == 1:
        return often
    if len(_runs(hours)) == 1:
        return f"{often} from {hours[0]:02}:{minutes[0]:02} to {hours[-1]:02}:{minutes[-1]:02} UTC"
    return f"{often} in hours {_spans(hours, str)} UTC"


def _days(cron: Cron) -> str:
    dates = f"the {_spans(cron.days, _ordinal)}" if len(cron.days) < 31 else ""
    # Monday first, so that a weekend reads in order.
    week = tuple(sorted(day or 7 for day in cron.weekdays))
    weekdays = _spans(week, lambda day: DAY_NAMES[day % 7].title()) if len(week) < 7 else ""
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


def _spans(values: tuple[int, ...], name: Callable[[int], str]) -> str:
    parts: list[str] = []
    for run in _runs(values):
        parts += [f"{name(run[0])} to {name(run[-1])}"] if len(run) > 2 else map(name, run)
    return _and(parts)


def _and(parts: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def _ordinal(day: int) -> str:
    return f"{day}{'th' if 11 <= day <= 13 else {1: 'st', 2: 'nd', 3: 'rd'}.get(day % 10, 'th')}"
