"""Values as people read them, in HTML, PDF and PNG."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from typing import Any

from .document import Document, Row
from .values import all_numbers, as_text, is_finite

# More decimals than this come from a division, and were not chosen by anyone.
_MEANT_DECIMALS = 6
# A column with no alias can be named by its whole expression, and headings repeat on every page.
_LONGEST_HEADING_EMS = 80

# Control characters show as escapes, as do those that could make a value read backwards.
_VISIBLE = {
    code: ascii(chr(code)).strip("'")
    for code in (*range(32), *range(0x7F, 0xA0), 0x202D, 0x202E, 0xFFFE, 0xFFFF)
} | {ord("\t"): " ", ord("\n"): "\n"}


@dataclass
class DisplayColumn:
    name: str
    numeric: bool
    # None is NULL.
    cells: list[str | None]


def columns_of(document: Document, rows: Sequence[Row]) -> list[DisplayColumn]:
    columns = []
    for index, name in enumerate(document.rows.columns):
        values = [row[index] for row in rows]
        heading = shortened(" ".join(visible(name).split()), _LONGEST_HEADING_EMS)
        columns.append(DisplayColumn(heading, all_numbers(values), cells_of(values, document.zone)))
    return columns


def visible(text: str) -> str:
    return text.replace("\r\n", "\n").translate(_VISIBLE)


def cells_of(values: Sequence[Any], zone: tzinfo) -> list[str | None]:
    """Numbers and times are written alike down a column, so that they line up."""
    decimals = max(
        _float_decimals([abs(each) for each in values if _is_plain_float(each) and each]),
        max((_exact_decimals(each) for each in values if isinstance(each, Decimal)), default=0),
    )
    moments = [in_zone(each, zone) for each in values if isinstance(each, datetime)]
    clock = " %H:%M:%S" if any(at.second for at in moments) else " %H:%M"
    clock = "" if all(at.time() == time() for at in moments) else clock

    def show(value: Any) -> str:
        if _is_plain_float(value) or (isinstance(value, Decimal) and is_finite(value)):
            return f"{value:,.{decimals}f}"
        if isinstance(value, datetime):
            at = in_zone(value, zone)
            return f"{at.date()}{at.strftime(clock)} {at:%Z}".rstrip()
        if isinstance(value, timedelta):
            return f"-{-value}" if value < timedelta() else str(value)
        # Whole numbers get no separators: they are as often years or ids as amounts.
        return visible(as_text(value))

    return [None if value is None else show(value) for value in values]


def in_zone(at: datetime, zone: tzinfo) -> datetime:
    # The first and last years stand for "never" and "for ever", and can overflow in a zone.
    return at.astimezone(zone) if at.tzinfo and 1 < at.year < 9999 else at


def _is_plain_float(value: Any) -> bool:
    return isinstance(value, float) and (value == 0 or 1e-4 <= abs(value) < 1e15)


def _float_decimals(sizes: list[float]) -> int:
    # Fifteen digits leave out the noise of binary arithmetic.
    needed = max((len(f"{size:.15g}".partition(".")[2]) for size in sizes), default=0)
    if needed <= _MEANT_DECIMALS:
        return needed
    # Enough to give the smallest four significant digits.
    return max(2, 3 - math.floor(math.log10(min(sizes))))


def _exact_decimals(value: Decimal) -> int:
    fraction = f"{value:f}".partition(".")[2]
    return len(fraction) if len(fraction) <= _MEANT_DECIMALS else max(2, len(fraction.rstrip("0")))


def width_of(text: str) -> float:
    """About how wide the text is in Noto Sans, in ems. Exact for digits, and otherwise generous."""
    return sum(map(_character_width, text))


@lru_cache(maxsize=1 << 14)
def _character_width(character: str) -> float:
    if character in " .,:;'|!iIjl()[]":
        return 0.34 if character in "I()[]|" else 0.28
    if character in "-/ftr":
        return 0.41
    if character in "mwMW@%ЖШЩЮФМжшщюфмы":
        return 0.95
    if character.isdigit():
        return 0.572
    category = unicodedata.category(character)
    if category in ("Mn", "Me", "Cf"):
        return 0
    if category == "So" or unicodedata.east_asian_width(character) in "WF":
        return 1.05
    return 0.71 if character.isupper() else 0.6


def shortened(text: str, ems: float) -> str:
    width = 0.0
    for index, character in enumerate(text):
        if (width := width + _character_width(character)) > ems:
            return text[: max(index - 1, 1)].rstrip() + "…"
    return text
