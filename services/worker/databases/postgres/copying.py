"""PostgreSQL at either end of a copy."""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...execution import RunFailed
from ..copying import CopiedColumn, Copier, CopySource
from ..names import Column, Table, listed
from .dependents import oid
from .driver import copy_out
from .session import PostgresDatabase

# The types that other databases have too.
_PORTABLE = {
    *("smallint", "integer", "bigint", "numeric", "real", "double precision", "boolean"),
    *("date", "timestamp without time zone", "timestamp with time zone", "interval"),
    *("time without time zone", "time with time zone", "uuid", "bytea", "json"),
}
# The types that every PostgreSQL has. An enum or an extension's type may be missing from a target.
_BUILT_IN = _PORTABLE | {
    *("jsonb", "text", "character", "character varying", "bit", "bit varying", "xml"),
    *("inet", "cidr", "macaddr", "int4range", "int8range", "numrange", "daterange"),
    *("tsrange", "tstzrange", "tsvector", "point"),
}


class PostgresCopier(Copier):
    def __init__(self, database: PostgresDatabase) -> None:
        self._database = database

    def portable_type(self, column: Column) -> str:
        plain = _without_modifiers(column.type)
        if plain == "numeric":
            return column.type
        return "json" if plain == "jsonb" else plain if plain in _PORTABLE else "text"

    def read(self, columns: Sequence[Column], rows: str, batch_bytes: int) -> Iterator[bytearray]:
        copy = f"COPY (SELECT {listed(columns)} {rows}) TO STDOUT (FORMAT csv)"
        with self._database.guarded():
            yield from copy_out(self._database.connection, copy, batch_bytes)

    def is_unique(self, table: Table, column: Column) -> bool:
        database = self._database
        # An index does not reach into tables that inherit from this one, unless as partitions.
        return bool(
            database.rows(
                "SELECT FROM pg_index JOIN pg_class c ON c.oid = indrelid JOIN pg_attribute"
                " ON attrelid = indrelid AND attnum = indkey[0]"
                f" WHERE indrelid = {oid(database, table)}"
                f" AND attname = {database.literal(column.name)}"
                " AND indisunique AND indisvalid AND indnkeyatts = 1 AND indpred IS NULL"
                " AND (relkind = 'p' OR NOT EXISTS"
                " (SELECT FROM pg_inherits WHERE inhparent = c.oid))"
            )
        )

    def row_version(self, table: Table, columns: Sequence[Column]) -> str:
        # The transaction that wrote this version of the row.
        return f"{table.sql}.xmin"

    @contextmanager
    def marking(self, table: Table, ledger: Table) -> Iterator[None]:
        # At read committed, an UPDATE waits for a row's writer and then checks the new version.
        with self._database.transaction():
            self._database.execute(f"ANALYZE {ledger.sql}")
            # A hash join that outgrows memory would pass over the table once for each of its parts.
            self._database.execute("SET LOCAL enable_hashjoin = off")
            yield

    def shares_database(self, other: CopySource) -> bool:
        """Two URLs can differ in every part and still lead to one database, but share its locks."""
        if not isinstance(other, PostgresCopier):
            return False
        probe = f"SELECT pg_try_advisory_xact_lock({secrets.randbits(62)})"
        with self._database.transaction():
            return self._database.value(probe) and not other._database.value(probe)

    def column_for(self, column: Column, source: CopySource) -> Column:
        built_in = _without_modifiers(column.type).removesuffix("[]") in _BUILT_IN
        native = built_in and isinstance(source, PostgresCopier)
        type = column.type if native else source.portable_type(column)
        return self._database.column(column.name, type, column.family)

    @contextmanager
    def receiving(self, table: Table) -> Iterator[None]:
        # All in one transaction, because behind a pooler no lock can outlast one.
        database = self._database
        with database.tables.writing(table):
            if database.value("SHOW synchronous_commit") == "off":
                database.execute("SET LOCAL synchronous_commit = on")
            yield

    def add_key(self, table: Table, column: Column) -> None:
        self._database.execute(f"ALTER TABLE {table.sql} ADD PRIMARY KEY ({column.sql})")

    def load(self, table: Table, columns: Sequence[CopiedColumn], batch: bytearray) -> int:
        database = self._database
        if (nul := batch.find(0)) >= 0:
            # PostgreSQL's own error would not name the column.
            column = columns[_field_at(batch, nul)].source
            raise RunFailed(f"{column.name} has a NUL character, which PostgreSQL cannot hold")
        with database.guarded(), database.connection.cursor() as cursor:
            with cursor.copy(f"COPY {table.sql} FROM STDIN (FORMAT csv)") as copy:
                copy.write(batch)
            return cursor.rowcount

    def clear(self, table: Table) -> None:
        self._database.execute(f"TRUNCATE {table.sql}")

    def same_value(self, column: CopiedColumn, held: Column, stored: str, sent: str) -> str:
        if column.target.type.startswith("numeric") and held.type.startswith("numeric"):
            return f"{stored} IS NOT DISTINCT FROM {sent}"
        # As text, since some types, such as json, have no equality.
        return f"CAST({stored} AS {column.target.type})::text IS NOT DISTINCT FROM {sent}::text"


def _field_at(batch: bytearray, offset: int) -> int:
    """The position in its row of the CSV field that holds this byte."""
    outside_quotes = b"".join(batch[:offset].split(b'"')[::2])
    return outside_quotes.rpartition(b"\n")[2].count(b",")


def _without_modifiers(type: str) -> str:
    return re.sub(r"\(.*\)", "", type)
