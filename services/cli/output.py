"""Tables and JSON for the terminal. Whatever users wrote is shown as text, never obeyed."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from rich.cells import cell_len

# Control characters, and the marks that break a line or reverse its direction.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_ACTIVE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_BEYOND_ASCII = re.compile("[^\x00-\x7e]")
_JSON = msgspec.json.Encoder(enc_hook=dict, decimal_format="number")


def plain(text: str) -> str:
    """One line, with what a terminal would act on spelt out."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)


def shorten(text: str | None, width: int = 100) -> str:
    """For a table's cell: the start of a long text, on one line."""
    words = " ".join((text or "").split())
    return words if len(words) <= width else words[: width - 1] + "…"


def say(text: str) -> None:
    print(_lines(text), flush=True)


def warn(text: str) -> None:
    print(_lines(text), file=sys.stderr, flush=True)


def progress_printer(every_seconds: float = 3) -> Callable[[str], None]:
    """A function that prints the line that it is given, unless it printed one moments ago."""
    printed_at = time.monotonic()

    def show(line: str) -> None:
        nonlocal printed_at
        if time.monotonic() - printed_at >= every_seconds:
            printed_at = time.monotonic()
            warn(line)

    return show


def counted(number: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("ry") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None or value == "" else plain(str(value))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A row to a line, never wrapped or cut, so that ids can be copied and `grep` works."""
    table = [[header.upper() for header in headers], *([*map(cell, row)] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        padded = (
            text + " " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)
        )
        print("  ".join(padded).rstrip())


def print_json(value: Any, *, indent: bool = True) -> None:
    """Takes records, database rows and times too. With no indent it is one line."""
    data = _JSON.encode(value)
    print(json_text(msgspec.json.format(data) if indent else data), flush=True)


def json_text(data: bytes) -> str:
    """Encoded JSON, with what a terminal would act on escaped."""
    if data.isascii() and b"\x7f" not in data:
        return data.decode()
    # JSON is UTF-8, so on any other stream only ASCII is safe.
    unsafe = _ACTIVE_IN_JSON if str(sys.stdout.encoding).lower() == "utf-8" else _BEYOND_ASCII
    return unsafe.sub(lambda match: json.dumps(match[0])[1:-1], data.decode())


def _lines(text: str) -> str:
    return "\n".join(map(plain, text.split("\n")))
