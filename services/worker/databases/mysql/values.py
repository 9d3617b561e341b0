"""MySQL's types, and reading their values exactly."""

from collections.abc import Callable
from datetime import datetime, time, tzinfo
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from pymysql.constants import FIELD_TYPE, FLAG

from .....events.zones import rules_of
from .. import times
from ..names import Family

_BINARY_CHARACTER_SET = 63


class MySqlType(NamedTuple):
    name: str
    family: Family
    # From the bytes that the server sends.
    read: Callable[[bytes], Any] = bytes.decode


def _read_timestamp(zone: tzinfo, data: bytes) -> datetime | str:
    """The server sends no offset, so a time that the clocks show twice stays text."""
    value = times.read_timestamp(data.decode())
    if isinstance(value, str) or zone.utcoffset(value) != zone.utcoffset(value.replace(fold=1)):
        return data.decode()
    return value.replace(tzinfo=zone)


def _read_time(data: bytes) -> time | str:
    """A TIME may also be negative, or longer than a day."""
    try:
        return time.fromisoformat(data.decode())
    except ValueError:
        return data.decode()


_INTEGERS = {
    FIELD_TYPE.TINY: "tinyint",
    FIELD_TYPE.SHORT: "smallint",
    FIELD_TYPE.INT24: "mediumint",
    FIELD_TYPE.LONG: "int",
    FIELD_TYPE.LONGLONG: "bigint",
}
_DATE = MySqlType("date", "time", lambda data: times.read_date(data.decode()))
_PLAIN = {
    FIELD_TYPE.YEAR: MySqlType("year", "number", int),
    FIELD_TYPE.FLOAT: MySqlType("float", "float", float),
    FIELD_TYPE.DOUBLE: MySqlType("double", "float", float),
    FIELD_TYPE.DATE: _DATE,
    FIELD_TYPE.NEWDATE: _DATE,
    FIELD_TYPE.DATETIME: MySqlType(
        "datetime", "time", lambda data: times.read_timestamp(data.decode())
    ),
    FIELD_TYPE.TIME: MySqlType("time", "other", _read_time),
    FIELD_TYPE.JSON: MySqlType("json", "json"),
    FIELD_TYPE.GEOMETRY: MySqlType("geometry", "other", bytes),
    FIELD_TYPE.NULL: MySqlType("text", "text"),
}


def type_of(field: Any, zone: str | None = None) -> MySqlType:
    """`field` is the server's description of a result's column, and `zone` is the session's."""
    code, is_unsigned = field.type_code, bool(field.flags & FLAG.UNSIGNED)
    if code in _PLAIN:
        return _PLAIN[code]
    if code == FIELD_TYPE.TIMESTAMP:
        return MySqlType("timestamp", "time", partial(_read_timestamp, rules_of(zone)))
    # TINYINT(1), which is also what BOOLEAN makes, is a number: it can hold 2.
    if code in _INTEGERS:
        return MySqlType(_INTEGERS[code] + " unsigned" * is_unsigned, "number", int)
    if code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        # The length counts the point and the sign.
        digits = max(field.length - (field.scale > 0) - (not is_unsigned), field.scale, 1)
        name = f"decimal({digits},{field.scale})"
        return MySqlType(name, "number", lambda data: Decimal(data.decode()))
    if code == FIELD_TYPE.BIT:
        # The result of a function over bits has this flag, and comes as digits.
        read = int if field.flags & FLAG.BINARY else int.from_bytes
        return MySqlType(f"bit({field.length})", "number", read)
    if field.charsetnr == _BINARY_CHARACTER_SET:
        return MySqlType("blob", "other", bytes)
    return MySqlType("enum", "enum") if field.flags & FLAG.ENUM else MySqlType("text", "text")
