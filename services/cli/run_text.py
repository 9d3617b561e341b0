"""The words for a run in a table or a line."""

from collections.abc import Mapping
from typing import Any

from .output import counted, shorten


def duration(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    if seconds < 59.995:
        return f"{seconds:.2f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def detail(run: Mapping[str, Any]) -> str:
    """Whatever there is to say: what it waits for, why it failed, or what it found."""
    parts = (
        run["attempt"] > 1 and f"attempt {run['attempt']}",
        run["wait_message"],
        shorten(run["error"]),
        run["canceled_by"] and f"canceled by {run['canceled_by']}",
        run["duplicate_of"] and f"duplicate of {run['duplicate_of']}",
        run["row_count"] is not None and counted(run["row_count"], "row"),
        shorten(run["note"]),
    )
    return "; ".join(part for part in parts if part)
