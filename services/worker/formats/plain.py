"""CSV and JSON, a chunk for each batch of rows.

Both work down a batch's columns, since a column of one type can mostly be converted in one call.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from typing import Any

import msgspec

from .document import Rows
from .values import JSON, as_text, for_json, is_number

# A semicolon or a tab is the separator in some locales' spreadsheets.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^\s|\s\Z|^\Z')
# Text that a spreadsheet would run as a formula, and that among it which is only a number.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_HARMLESS = re.compile(r"[+-]?[0-9]*\.?[0-9]*([eE][+-]?[0-9]+)?|-infinity")
# One search tells whether any text of a column needs quotes or an apostrophe. For it, the texts are
# joined with a NUL on either side of each.
_SUSPECT = re.compile(r'[",;\t\r\n]|\0[\s\0=+\-@＝＋－＠]|\s\0')
_NATIVE_TO_JSON = {type(None), bool, int, str, date, datetime}


def encode(format: str, rows: Rows) -> Iterator[bytes]:
    """The first chunk comes only once the query has begun to give rows."""
    return _csv(rows) if format == "csv" else _json(rows)


def _csv(rows: Rows) -> Iterator[bytes]:
    header = (",".join(map(_csv_field, rows.columns)) + "\r\n").encode()
    for batch in rows:
        columns = [_csv_column(column) for column in zip(*batch, strict=True)]
        # Readers skip an empty line, and with it a row that is one NULL.
        lines = [line or '""' for line in map(",".join, zip(*columns, strict=True))]
        yield header + "\r\n".join([*lines, ""]).encode()
        header = b""
    yield header


def _csv_column(values: Sequence[Any]) -> Iterable[str]:
    types = set(map(type, values))
    if types == {int}:
        return map(str, values)
    if types <= {date, datetime, type(None)}:
        return [text or "" for text in msgspec.to_builtins(values)]
    if types == {str} and not _SUSPECT.search("\0".join(["", *values, ""])):
        return values
    return map(_csv_field, values)


def _csv_field(value: Any) -> str:
    text = as_text(value)
    if value is None or is_number(value):
        return text
    if _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _json(rows: Rows) -> Iterator[bytes]:
    names, before = _distinct(rows.columns), b"[\n"
    for batch in rows:
        columns = [
            map(_embedded, column) if index in rows.json_columns else _json_column(column)
            for index, column in enumerate(zip(*batch, strict=True))
        ]
        objects = (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
        yield before + b",\n".join(map(JSON.encode, objects))
        before = b",\n"
    yield b"\n]\n" if rows.count else b"[]\n"


def _json_column(values: Sequence[Any]) -> Iterable[Any]:
    return values if _NATIVE_TO_JSON.issuperset(map(type, values)) else map(for_json, values)


def _embedded(text: str | None) -> Any:
    """Checked but not parsed, so that its numbers keep every digit. DuckDB's JSON allows NaN."""
    try:
        return text and msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return text


def _distinct(columns: Sequence[str]) -> list[str]:
    """A query may give two columns one name, and an object would keep only one of them."""
    names: dict[str, None] = {}
    for column in columns:
        name, number = column, 1
        while name in names or (number > 1 and name in columns):
            number += 1
            name = f"{column}_{number}"
        names[name] = None
    return list(names)
