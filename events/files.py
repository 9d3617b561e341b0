"""What a job says of files: the pattern that names them, and how to read them."""

import codecs
import re
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from .fields import Name
from .times import EPOCH

FileFormat = Literal["csv", "tsv", "jsonl", "parquet"]

# `${rd}` or `${rdEnd}`, with an optional format: `${rd:%Y%m%d}`.
_DATE = re.compile(r"\$\{(rd|rdEnd)(?::((?:%[YymdHM]|[^%{}*?\[\]])+))?\}")
_COLUMN_TYPE = re.compile(
    r"text|integer|bigint|double|boolean|date|time|timestamp|timestamptz|uuid|json"
    r"|decimal\((\d{1,2}),(\d{1,2})\)"
)
_OTHER_SPELLINGS = {
    **dict.fromkeys(("varchar", "string"), "text"),
    **dict.fromkeys(("float", "double precision"), "double"),
    "int": "integer",
    "bool": "boolean",
    "datetime": "timestamp",
    "timestamp with time zone": "timestamptz",
}


def is_dated(pattern: str | None) -> bool:
    return _DATE.search(pattern or "") is not None


def with_dates(pattern: str, start: datetime, end: datetime) -> str:
    def written(found: re.Match[str]) -> str:
        return (start if found[1] == "rd" else end).strftime(found[2] or "%Y-%m-%d")

    return _DATE.sub(written, pattern)


def _pattern(text: str) -> str:
    filled = with_dates(text, EPOCH, EPOCH)
    if "${" in filled:
        raise ValueError("may hold only ${rd}, ${rdEnd}, or one with a format: ${rd:%Y%m%d}")
    if "\\" in filled or not filled.isprintable():
        raise ValueError("must have / between folders, and no backslash or control character")
    if "://" in filled or {"", ".", ".."} & set(filled.split("/")):
        raise ValueError("must be a path inside the place, such as 2027/orders_*.csv")
    return text


def _delimiter(text: str) -> str:
    text = "\t" if text in ("\\t", "tab") else text
    if len(text) != 1 or not text.isascii() or text in '"\r\n\0':
        raise ValueError('must be one ASCII character, such as ";", or tab')
    return text


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not an encoding, such as utf-16 or cp1252") from None


def _date_format(text: str) -> str:
    codes = set(re.findall(r"%-?(.)", text))
    if not (codes & set("Yy") and codes & set("mbB") and "d" in codes):
        raise ValueError("must give the year, month and day, as %d/%m/%Y does")
    return text


def _column_type(text: str) -> str:
    name = re.sub(r"\s*([(,)])\s*", r"\1", text.strip().lower()).replace("numeric", "decimal")
    found = _COLUMN_TYPE.fullmatch(_OTHER_SPELLINGS.get(name, name))
    if not found or (found[1] and not max(int(found[2]), 1) <= int(found[1]) <= 38):
        raise ValueError(
            f"{text[:40]!r} is not one of text, integer, bigint, decimal(12,2), double, boolean,"
            " date, time, timestamp, timestamptz, uuid or json"
        )
    return found[0]


Pattern = Annotated[str, Field(max_length=1000), AfterValidator(_pattern)]
Delimiter = Annotated[str, AfterValidator(_delimiter)]
Encoding = Annotated[Name, AfterValidator(_encoding)]
DateFormat = Annotated[Name, AfterValidator(_date_format)]
ColumnType = Annotated[Name, AfterValidator(_column_type)]
