"""PostgreSQL at either end of an archive."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..databases import Column
from ..databases.postgres import PostgresDatabase
from ..databases.postgres_driver import copy_out
from ..databases.quoting import literal, quote_all
from ..tables.catalog import oid
from . import source
from .target import Target
from .types import Field


class PostgresSource(source.Source):
    database: PostgresDatabase

    def _key_is_unique(self) -> bool:
        # An index does not reach into tables that inherit from this one, unless as partitions.
        return bool(
            self.database.rows(
                "SELECT FROM pg_index JOIN pg_class c ON c.oid = indrelid JOIN pg_attribute"
                " ON attrelid = indrelid AND attnum = indkey[0]"
                f" WHERE indrelid = {oid(self.table)} AND attname = {literal(self.key.name)}"
                " AND indisunique AND indisvalid AND indnkeyatts = 1 AND indpred IS NULL"
                " AND (relkind = 'p' OR NOT EXISTS"
                " (SELECT FROM pg_inherits WHERE inhparent = c.oid))"
            )
        )

    def _begin_snapshot(self) -> None:
        self.database.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")

    def _version(self) -> str:
        # The transaction that wrote this version of the row.
        return f"{self.table.sql}.xmin"

    def _batches(self, rows: str) -> Iterator[bytearray]:
        names = quote_all(column.name for column in self.columns)
        copy = f"COPY (SELECT {names} {rows}) TO STDOUT (FORMAT csv)"
        with self.database.guarded():
            yield from copy_out(self.database.connection, copy, source.BATCH_BYTES)

    @contextmanager
    def _marking(self) -> Iterator[None]:
        # At read committed, an UPDATE waits for a row's writer and then checks the new version.
        self.database.execute(f"ANALYZE {self._ledger.sql}")
        with self.database.transaction():
            # A hash join that outgrows memory would pass over the table once for each of its parts.
            self.database.execute("SET LOCAL enable_hashjoin = off")
            yield


class PostgresTarget(Target):
    database: PostgresDatabase

    @contextmanager
    def _writing(self) -> Iterator[None]:
        # A copy must be on disk before its row is marked.
        if self.database.value("SHOW synchronous_commit") == "off":
            self.database.execute("SET synchronous_commit = on")
        yield

    def _index(self) -> None:
        self.database.execute(
            f"ALTER TABLE {self.table.sql} ADD PRIMARY KEY ({self._key.kept.sql})"
        )

    def _load(self, batch: bytearray) -> int:
        with self.database.guarded(), self.database.connection.cursor() as cursor:
            with cursor.copy(f"COPY {self._incoming.sql} FROM STDIN (FORMAT csv)") as copy:
                copy.write(batch)
            count = cursor.rowcount
        self.database.execute(f"ANALYZE {self._incoming.sql} ({self._key.kept.sql})")
        return count

    def _equal(self, field: Field, held: Column, stored: str, sent: str) -> str:
        if field.kept.type.startswith("numeric") and held.type.startswith("numeric"):
            return f"{stored} IS NOT DISTINCT FROM {sent}"
        # As text, since some types, such as json, have no equality.
        return f"CAST({stored} AS {field.kept.type})::text IS NOT DISTINCT FROM {sent}::text"
