"""The table being archived: which rows are due, reading them, and marking them.

A temporary ledger holds the key and the version of each row as it was read. Marking goes by the
ledger, so a row that was inserted or changed since is left for the next run.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime

from ....events.jobs import ArchiveJob
from ....events.mistakes import nearest
from ..databases import Column, Database
from ..databases.base import find_column
from ..databases.quoting import timestamp
from ..databases.user_sql import enclosed
from ..execution import RunFailed
from ..tables.catalog import existing_columns, stage

BATCH_BYTES = 8 * 2**20


class Source(ABC):
    def __init__(self, database: Database, job: ArchiveJob, cutoff: datetime) -> None:
        self.database = database
        self.table = database.table(job.source_table)
        columns = existing_columns(database, self.table)
        if columns is None:
            raise RunFailed(f"The table {self.table} does not exist in {job.source!r}")
        self._all_columns = columns
        self.key = self._column("key", job.key)
        date = self._column("date_field", job.date_field)
        self._mark = self._column("deleted_column", job.deleted_column)
        if date.family != "time":
            raise RunFailed(f"date_field: {date.name} is {date.type}, not a date or a timestamp")
        if self._mark.family not in ("time", "boolean") or self._mark in (self.key, date):
            raise RunFailed(
                f"deleted_column: {self._mark.name} must be a timestamp, a date or a boolean, "
                "and neither the key nor the date_field"
            )
        if not self._key_is_unique():
            raise RunFailed(
                f"{self.table} has no unique key on {self.key.name}: an archive needs a primary "
                "key or a unique index on that column alone, to tell the rows apart"
            )
        self.columns = [column for column in columns if column != self._mark]
        self._flag = self._mark.family == "boolean"
        self._unmarked = f"{self._mark.sql} IS {'NOT TRUE' if self._flag else 'NULL'}"
        self._condition = job.condition and enclosed(job.condition, "condition")
        self._due = f"{date.sql} < {timestamp(cutoff)} AND {self._unmarked}"
        self._ledger = database.scratch("ledger")

    @contextmanager
    def reading(self) -> Iterator[tuple[int, Iterator[bytearray]]]:
        """How many rows are due, and those rows in batches, all as of one moment."""
        database, table, key = self.database, self.table.sql, self.key.sql
        with database.transaction():
            self._begin_snapshot()
            count = stage(
                database,
                "ledger",
                f"SELECT {key} AS ontick_key, {self._version()} AS ontick_version FROM {table}"
                f" WHERE {self._due} AND {self._condition or 'TRUE'}",
            ).row_count
            if database.rows(
                f"SELECT 1 FROM {table} WHERE {key} IS NULL AND {self._due}"
                f" AND {self._condition or 'TRUE'} LIMIT 1"
            ):
                raise RunFailed(f"{self.table} has rows to archive whose {self.key.name} is NULL")
            # A condition need not pick the same rows twice, so the ledger stands in for it.
            chosen = self._due
            if self._condition:
                chosen = f"{key} IN (SELECT ontick_key FROM {self._ledger.sql})"
            # In key order, each batch touches only a narrow part of the target.
            yield count, self._batches(f"FROM {table} WHERE {chosen} ORDER BY {table}.{key}")

    def mark(self) -> int:
        """Marks, all or none, the rows of the ledger that are as they were read."""
        database, table = self.database, self.table.sql
        with self._marking():
            count = database.execute(
                f"UPDATE {table} SET {self._mark.sql} = {'TRUE' if self._flag else 'now()'}"
                f" FROM {self._ledger.sql} WHERE {table}.{self.key.sql} = ontick_key"
                f" AND {self._version()} = ontick_version"
                f" AND {self._unmarked} AND {self._condition or 'TRUE'}"
            )
            if database.columns(table) != self._all_columns:
                raise RunFailed(f"The columns of {self.table} changed while it was being copied")
        return count

    def _column(self, field: str, name: str) -> Column:
        column = find_column(self._all_columns, name)
        if column is None:
            choices = nearest(name, [column.name for column in self._all_columns])
            raise RunFailed(f"{field}: {self.table} has no column {name!r}; {choices}")
        return column

    @abstractmethod
    def _key_is_unique(self) -> bool: ...

    @abstractmethod
    def _begin_snapshot(self) -> None: ...

    @abstractmethod
    def _version(self) -> str:
        """SQL for something that differs whenever the row's content does."""

    @abstractmethod
    def _batches(self, rows: str) -> Iterator[bytearray]:
        """`rows` is a query from its FROM on."""

    @abstractmethod
    def _marking(self) -> AbstractContextManager[None]:
        """A transaction in which no row can change between its check and its marking."""
