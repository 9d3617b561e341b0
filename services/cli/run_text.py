"""The words for a run in a table or a line."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from ...events.zones import date_reading
from .output import counted, shorten


def duration(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    if seconds < 59.995:
        return f"{seconds:.2f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def run_dates(zone: str | None, start: datetime, end: datetime | None = None) -> str:
    """A run's date, or its slice, in its zone, with no time of day if that is midnight."""
    times = (f"{date_reading(at, zone):%Y-%m-%d %H:%M}" for at in (start, end) if at)
    dates = " to ".join(text.removesuffix(" 00:00") for text in times)
    return f"{dates} ({zone})" if zone else dates


def detail(run: Mapping[str, Any], *, with_values: bool = False) -> str:
    """Whatever there is to say: what it waits for, why it failed, or what it found."""
    parts = (
        run["attempt"] > 1 and f"attempt {run['attempt']}",
        run["wait_message"],
        shorten(run["error"]),
        run["canceled_by"] and f"canceled by {run['canceled_by']}",
        run["duplicate_of"] and f"duplicate of {run['duplicate_of']}",
        run["row_count"] is not None and counted(run["row_count"], "row"),
        shorten(run["note"]),
        *(shorten(line) for line in values(run) if with_values),
    )
    return "; ".join(part for part in parts if part)


def values(run: Mapping[str, Any], fields: Iterable[str] = ("params", "output")) -> list[str]:
    """A line for each of the run's fields that holds any."""
    return [
        f"{field} {json.dumps(run[field], ensure_ascii=False)}" for field in fields if run[field]
    ]
