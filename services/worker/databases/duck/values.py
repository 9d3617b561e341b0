"""Reading DuckDB's values exactly.

Its driver turns a year into 360 days, infinity into 9999-12-31, and 19.99 into 19.989999771118164.
So every type that the driver may change is fetched as DuckDB's own text, and read from that.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import duckdb
from duckdb.sqltypes import VARCHAR, DuckDBPyType

from .. import times
from ..names import Family

_INTEGERS = {
    sign + size
    for sign in ("", "u")
    for size in ("tinyint", "smallint", "integer", "bigint", "hugeint")
}
_EXACT_IN_THE_DRIVER = _INTEGERS | {
    *("boolean", "decimal", "double", "bignum", "varchar", "enum", "blob", "uuid", "null")
}
_NESTED = {"list", "array", "struct", "tuple", "map", "union"}
_READERS: dict[str, Callable[[str], Any]] = {
    "float": float,
    "date": times.read_date,
    "interval": times.read_interval,
    **dict.fromkeys(("time", "time_ns", "time with time zone"), times.read_time),
    **dict.fromkeys(("timestamp_ns", "timestamptz_ns"), times.read_nanosecond_timestamp),
    **dict.fromkeys(
        ("timestamp", "timestamp_s", "timestamp_ms", "timestamp with time zone"),
        times.read_timestamp,
    ),
}
_FAMILIES: dict[str, Family] = {
    **dict.fromkeys((*_INTEGERS, "decimal", "bignum"), "number"),
    **dict.fromkeys(("float", "double"), "float"),
    "varchar": "text",
    "enum": "enum",
    "boolean": "boolean",
    "date": "time",
}


class Conversion(NamedTuple):
    """The type to fetch a value as, and the function to read it with if it is not NULL."""

    type: DuckDBPyType
    read: Callable[[Any], Any]


def family(type: DuckDBPyType) -> Family:
    if str(type) == "JSON":
        return "json"
    return "time" if type.id.startswith("timestamp") else _FAMILIES.get(type.id, "other")


def conversion(type: DuckDBPyType) -> Conversion | None:
    """None if the driver's own value is exact."""
    if type.id in _EXACT_IN_THE_DRIVER:
        return None
    if type.id not in _NESTED:
        return Conversion(VARCHAR, _READERS.get(type.id, _unchanged))
    members = [(name, child) for name, child in type.children if isinstance(child, DuckDBPyType)]
    found = [conversion(child) for _, child in members]
    if not any(found):
        return None
    parts = [
        part or Conversion(child, _unchanged)
        for part, (_, child) in zip(found, members, strict=True)
    ]
    if type.id in ("list", "array"):
        return _list(parts[0])
    if type.id == "struct":
        return _struct({name: part for (name, _), part in zip(members, parts, strict=True)})
    if type.id == "map" and members[0][1].id not in _NESTED:
        return _map(*parts)
    return Conversion(VARCHAR, _unchanged)


def _list(item: Conversion) -> Conversion:
    return Conversion(
        duckdb.list_type(item.type), lambda items: [_read(item, each) for each in items]
    )


def _struct(fields: dict[str, Conversion]) -> Conversion:
    return Conversion(
        duckdb.struct_type({name: field.type for name, field in fields.items()}),
        lambda struct: {name: _read(fields[name], each) for name, each in struct.items()},
    )


def _map(key: Conversion, value: Conversion) -> Conversion:
    return Conversion(
        duckdb.map_type(key.type, value.type),
        lambda pairs: {key.read(name): _read(value, each) for name, each in pairs.items()},
    )


def _read(conversion: Conversion, value: Any) -> Any:
    return None if value is None else conversion.read(value)


def _unchanged(value: Any) -> Any:
    return value
