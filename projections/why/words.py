"""Times, spans and users' text, as they appear in a sentence."""

from collections.abc import Sequence
from datetime import datetime, timedelta

_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))
_LISTED = 10


def when(at: datetime) -> str:
    return f"{at.date()} {at:%H:%M:%S} UTC" if at.second else f"{at.date()} {at:%H:%M} UTC"


def span(length: timedelta) -> str:
    """In its two largest units."""
    seconds = length.total_seconds()
    if seconds < 10:
        return f"{round(seconds, 3 if seconds < 1 else 1):g} s"
    left = round(seconds)
    parts: list[str] = []
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


def quoted(text: str) -> str:
    """On one line, and cut short: the views have the whole of it."""
    line = " ".join(text.split())
    return f'"{line}"' if len(line) <= 300 else f'"{line[:299]}…"'


def cron(expression: str) -> str:
    return quoted(expression) if expression else "blank"


def sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def listed(names: Sequence[str], conjunction: str = "and") -> str:
    """As "a, b and c". A long list ends with how many more there are."""
    if len(names) > _LISTED:
        names = [*names[: _LISTED - 1], f"{len(names) - _LISTED + 1:,} more"]
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if names[1:] else names[0]
