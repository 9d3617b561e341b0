"""The table being archived: which rows are due, reading them, and marking them.

A temporary ledger holds the key and the version of each row as it was read. Marking goes by the
ledger, so a row that was inserted or changed since is left for the next run.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from ....events.jobs import ArchiveJob
from ....events.mistakes import nearest
from ..databases import Column, Database, find_column
from ..execution import Execution, RunFailed
from ..tables.copying import read_batches


class ArchiveSource:
    """Use it within the database's `keeping_temporary_tables`, for the sake of the ledger."""

    def __init__(
        self, database: Database, execution: Execution[ArchiveJob], cutoff: datetime
    ) -> None:
        job = execution.job
        self._database, self.copier = database, database.copier
        self.table = database.tables.named(job.source_table)
        columns = database.tables.columns(self.table)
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
        if not self.copier.is_unique(self.table, self.key):
            raise RunFailed(
                f"{self.table} has no unique key on {self.key.name}: an archive needs a primary "
                "key or a unique index on that column alone, to tell the rows apart"
            )
        self.columns = [column for column in columns if column != self._mark]
        self._flag = self._mark.family == "boolean"
        self._unmarked = f"{self._mark.sql} IS {'NOT TRUE' if self._flag else 'NULL'}"
        self._condition = job.condition and database.enclosed(job.condition, execution, "condition")
        before = database.timestamp(cutoff, execution.assignment)
        self._due = f"{date.sql} < {before} AND {self._unmarked}"
        self._version = self.copier.row_version(self.table, self.columns)

    @contextmanager
    def reading(self) -> Iterator[tuple[int, Iterator[bytearray]]]:
        """How many rows are due, and those rows in batches, all as of one moment."""
        database, table, key = self._database, self.table.sql, self.key.sql
        with database.transaction(snapshot=True):
            ledger = database.tables.stage(
                "ledger",
                f"SELECT {key} AS ontick_key, {self._version} AS ontick_version FROM {table}"
                f" WHERE {self._due} AND {self._condition or 'TRUE'}",
            )
            self._ledger = ledger.table
            if database.rows(
                f"SELECT 1 FROM {table} WHERE {key} IS NULL AND {self._due}"
                f" AND {self._condition or 'TRUE'} LIMIT 1"
            ):
                raise RunFailed(f"{self.table} has rows to archive whose {self.key.name} is NULL")
            # A condition may pick other rows a second time, as random() would, so the rows to
            # copy are found through the ledger.
            chosen = self._due
            if self._condition:
                chosen = f"{key} IN (SELECT ontick_key FROM {self._ledger.sql})"
            # In key order, each batch touches only a narrow part of the target.
            rows = f"FROM {table} WHERE {chosen} ORDER BY {table}.{key}"
            with read_batches(self.copier, self.columns, rows) as batches:
                yield ledger.row_count, batches

    def mark(self) -> int:
        """Marks, all or none, the rows of the ledger that are as they were read."""
        database, table = self._database, self.table.sql
        with self.copier.marking(self.table, self._ledger):
            count = database.execute(
                f"UPDATE {table} SET {self._mark.sql} = {'TRUE' if self._flag else 'now()'}"
                f" FROM {self._ledger.sql} WHERE {table}.{self.key.sql} = ontick_key"
                f" AND {self._version} = ontick_version"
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
