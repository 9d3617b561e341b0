"""Dates, times and intervals, from the text that PostgreSQL and DuckDB both write.

Each function returns a Python value if that is exact. It returns the text if Python has no such
value: for infinity, a year BC or after 9999, 24:00, nanoseconds, or an interval with months.
"""

import re
from datetime import UTC, date, datetime, time, timedelta

_NANOSECONDS = re.compile(r"\.\d{7}")
_WHOLE_HOURS = re.compile(r"[+-]\d\d\Z")
_INTERVAL = re.compile(r"(?:(-?\d+) days? ?)?(?:([+-]?)(\d+):(\d\d):(\d\d)(?:\.(\d{1,6}))?)?")


def read_date(text: str) -> date | str:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return text


def read_timestamp(text: str) -> datetime | str:
    try:
        value = datetime.fromisoformat(text)
        # RFC 3339 has no seconds in an offset, which zones had before about 1900.
        offset = value.utcoffset()
        return value.astimezone(UTC) if offset and offset.seconds % 60 else value
    except (ValueError, OverflowError):
        return text


def read_nanosecond_timestamp(text: str) -> datetime | str:
    if not _NANOSECONDS.search(text):
        return read_timestamp(text)
    # RFC 3339, as a report writes the column's other values.
    return _WHOLE_HOURS.sub(r"\g<0>:00", text.replace(" ", "T")).replace("+00:00", "Z")


def read_time(text: str) -> time | str:
    if text.startswith("24") or _NANOSECONDS.search(text):
        return text
    value = time.fromisoformat(text)
    offset = value.utcoffset()
    # RFC 3339 has no seconds in a zone's offset.
    return text if offset and offset.seconds % 60 else value


def read_interval(text: str) -> timedelta | str:
    found = _INTERVAL.fullmatch(text)
    if found is None:
        return text
    days, sign, hours, minutes, seconds, fraction = found.groups("0")
    clock = timedelta(
        hours=int(hours),
        minutes=int(minutes),
        seconds=int(seconds),
        microseconds=int(fraction.ljust(6, "0")),
    )
    try:
        return timedelta(int(days)) + (-clock if sign == "-" else clock)
    except OverflowError:
        return text
