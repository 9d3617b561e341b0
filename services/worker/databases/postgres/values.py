"""Reading PostgreSQL's values exactly."""

from collections.abc import Callable
from typing import Any

import psycopg
from psycopg import pq
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader
from psycopg.types.string import TextLoader

from .. import times
from ..names import Family
from .driver import Connection

FAMILIES: dict[str, Family] = {
    **dict.fromkeys(("int2", "int4", "int8", "numeric"), "number"),
    **dict.fromkeys(("float4", "float8"), "float"),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), "time"),
    **dict.fromkeys(("text", "varchar", "bpchar"), "text"),
    **dict.fromkeys(("json", "jsonb"), "json"),
    "bool": "boolean",
}
_EXACT_IN_THE_DRIVER = {
    *("bool", "int2", "int4", "int8", "oid", "numeric", "float4", "float8", "bytea", "uuid"),
    *("text", "varchar", "bpchar", "name"),
}
_READERS: dict[str, Callable[[str], Any]] = {
    "date": times.read_date,
    "timestamp": times.read_timestamp,
    "timestamptz": times.read_timestamp,
    "time": times.read_time,
    "timetz": times.read_time,
    "interval": times.read_interval,
}


def register_loaders(connection: Connection) -> None:
    """Any other type, such as a range, an address or a record, stays PostgreSQL's own text."""
    register = connection.adapters.register_loader
    register("record", TextLoader)
    for type in psycopg.adapters.types:
        if type.name not in _EXACT_IN_THE_DRIVER:
            register(type.oid, _TimeLoader if type.name in _READERS else TextLoader)
        if psycopg.adapters.get_loader(type.array_oid, pq.Format.TEXT) and type.array_oid:
            register(type.array_oid, _ArrayLoader)


class _TimeLoader(Loader):
    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        self._read = _READERS[psycopg.adapters.types[oid].name]

    def load(self, data: Buffer) -> Any:
        return self._read(str(data, "ascii"))


class _ArrayLoader(Loader):
    """A list, unless the array does not count from 1: PostgreSQL then writes its bounds first."""

    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        usual = psycopg.adapters.get_loader(oid, pq.Format.TEXT)
        assert usual is not None
        self._load = usual(oid, context).load

    def load(self, data: Buffer) -> Any:
        return str(data, "utf-8") if data[:1] == b"[" else self._load(data)
