"""The type that holds a source column's values unchanged in the target: else, their text."""

import re
from typing import NamedTuple

from ..databases import Column

_DUCKDB_FOR_POSTGRES = {
    "smallint": "SMALLINT",
    "integer": "INTEGER",
    "bigint": "BIGINT",
    "real": "FLOAT",
    "double precision": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp without time zone": "TIMESTAMP",
    "timestamp with time zone": "TIMESTAMP WITH TIME ZONE",
    "time without time zone": "TIME",
    "time with time zone": "TIME WITH TIME ZONE",
    "interval": "INTERVAL",
    "uuid": "UUID",
    "bytea": "BLOB",
    "jsonb": "JSON",
    # Last, so that DuckDB's JSON maps back to the type that keeps its text.
    "json": "JSON",
}
_POSTGRES_FOR_DUCKDB = {duck: postgres for postgres, duck in _DUCKDB_FOR_POSTGRES.items()} | {
    "TINYINT": "smallint",
    "UTINYINT": "smallint",
    "USMALLINT": "integer",
    "UINTEGER": "bigint",
    **dict.fromkeys(("UBIGINT", "HUGEINT", "UHUGEINT", "BIGNUM"), "numeric"),
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS"), "timestamp without time zone"),
}
_DECIMAL = re.compile(r"(?:numeric|DECIMAL)\((\d+),(\d+)\)")
# What every PostgreSQL has. An enum or an extension's type may be missing from the target.
_EVERYWHERE = {
    *_DUCKDB_FOR_POSTGRES,
    *("numeric", "text", "character", "character varying", "bit", "bit varying", "xml"),
    *("inet", "cidr", "macaddr", "int4range", "int8range", "numrange", "daterange"),
    *("tsrange", "tstzrange", "tsvector", "point"),
}


class Field(NamedTuple):
    source: Column
    # The same column, with the type that it gets in the target.
    kept: Column
    # DuckDB's SQL for the value, with `{0}` for its text.
    parse: str


def carry(column: Column, source: str, target: str) -> Field:
    """`source` and `target` are dialects."""
    kept = _kept_type(column.type, source, target)
    text = "{0}"
    if kept == "BLOB":
        text = "unhex({0}[3:])"
    elif source == "postgres" and kept == "INTERVAL":
        text = "replace({0}, '+', '')"
    elif source == "postgres" and column.family == "time":
        # DuckDB takes a trailing BC for a time zone, and drops it.
        moved = r"regexp_replace({0}, '^(\S+)(.*) BC$', '\1 (BC)\2')"
        text = f"CASE WHEN suffix({{0}}, 'C') THEN {moved} ELSE {{0}} END"
    return Field(column, column._replace(type=kept), text)


def _kept_type(name: str, source: str, target: str) -> str:
    decimal = _DECIMAL.fullmatch(name)
    if source == "duckdb":
        if target == "duckdb":
            # An enum may gain values, and a NULL column has yet to get a type.
            return "VARCHAR" if name.startswith(("ENUM", '"NULL"')) else name
        if decimal:
            return f"numeric({decimal[1]},{decimal[2]})"
        return _POSTGRES_FOR_DUCKDB.get(name, "text")
    plain = re.sub(r"\(.*\)", "", name)
    if target == "postgres":
        return name if plain.removesuffix("[]") in _EVERYWHERE else "text"
    if decimal and int(decimal[2]) <= int(decimal[1]) <= 38:
        return f"DECIMAL({decimal[1]},{decimal[2]})"
    return _DUCKDB_FOR_POSTGRES.get(plain, "VARCHAR")
