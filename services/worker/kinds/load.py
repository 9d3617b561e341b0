"""Fills a table from files, or from another connection: then rows and position commit together."""

from contextlib import suppress
from hashlib import blake2b

from msgspec import structs

from ....events.jobs import LoadJob
from ..databases import Column, Database, Staged, open_database
from ..databases.copying import NeedsMemory
from ..execution import Execution, Outcome, RunFailed
from ..files.loading import load_files
from ..tables.copying import copy_rows
from ..tables.cursor import SourceCursor
from ..tables.merging import has_rows, key_columns, merge, named_column, one_row_per_key
from ..tables.record import CursorPosition, TableRecord, read_record, write_record
from ..tables.replace import replace


def execute(execution: Execution[LoadJob]) -> Outcome:
    job = execution.job
    if job.source is None:
        return load_files(execution)
    with (
        open_database(execution, job.source) as source,
        open_database(execution, job.connection) as warehouse,
    ):
        while True:
            load = DatabaseLoad(execution, source, warehouse)
            with (
                suppress(NeedsMemory),
                warehouse.copier.receiving(load.table),
                warehouse.transaction(),
            ):
                return load.run()


class DatabaseLoad:
    def __init__(self, execution: Execution[LoadJob], source: Database, warehouse: Database):
        job = execution.job
        self._execution, self._job, self._assignment = execution, job, execution.assignment
        self._source, self._warehouse, self._tables = source, warehouse, warehouse.tables
        self.table = self._tables.named(job.table_name)
        if job.source_table is None:
            query = source.enclosed(job.sql or "", execution)
            self._relation = source.aliased(query)
            self._columns = source.columns(f"(SELECT * FROM {self._relation})")
        else:
            self._relation = source.relation(job.source_table)
            self._columns = source.columns(self._relation)
            if warehouse.copier.shares_database(source.copy_source) and self._tables.same_name(
                str(self.table), str(source.tables.named(job.source_table))
            ):
                raise RunFailed(f"{self.table} is the load's own source: give it another table")
        self._key = key_columns(self._columns, job.key)
        self._cursor = named_column(self._columns, job.cursor, "cursor") if job.cursor else None
        self._notes: list[str] = []

    def run(self) -> Outcome:
        tables, table, assignment = self._tables, self.table, self._assignment
        old = tables.columns(table)
        record = TableRecord(()) if old is None else self._record(old)
        staged, position = self._copy(self._position(record), is_new=old is None)
        key = [self._staged(staged, column) for column in self._key]
        latest = self._cursor and self._order(staged, self._cursor)
        if key:
            staged = one_row_per_key(tables, staged, key, latest)

        if old is not None and (assignment.full_refresh or not key):
            self._notes += filter(None, [replace(tables, table, staged, assignment).note])
            record = self._record(old)
        else:
            added = [each.name for each in staged.columns if not tables.matching(old or [], each)]
            record = structs.replace(record, columns=(*record.columns, *added))
            if old is not None:
                # A run for an earlier date must not undo what a later one loaded.
                later = (
                    self._cursor and assignment.historical and self._staged(staged, self._cursor)
                )
                theirs = [column for column in old if column.name not in record.columns]
                self._notes += merge(
                    tables, table, staged, key, kept=theirs, unless_later=later or None
                )
                self._notes += [f"Added the column {name}" for name in added]
            elif key:
                tables.index(table, key)
        self._remember(record, position)
        return Outcome(staged.row_count, ". ".join(self._notes) or None)

    def _copy(self, position: CursorPosition, *, is_new: bool) -> tuple[Staged, CursorPosition]:
        source, rows = self._source, f"FROM {self._relation}"
        look_back, zone = self._job.look_back_seconds, self._assignment.run_timezone
        column = self._cursor
        cursor = column and SourceCursor(source, self._relation, column, look_back, zone)
        with source.transaction(snapshot=True):
            if cursor:
                unread, position = cursor.advance(position)
                rows += f" WHERE {unread}"
            # Nobody sees a new table before the commit, so its rows need not be written twice.
            into = self.table if is_new else None
            staged = copy_rows(source, self._columns, rows, self._warehouse, into)
        # Values were read into the types that the columns had before the snapshot.
        if source.columns(f"(SELECT * FROM {self._relation})") != self._columns:
            raise RunFailed("The source's columns changed while it was being read")
        return staged, position

    def _position(self, record: TableRecord) -> CursorPosition:
        start, stored = CursorPosition(self._scope()), record.positions.get(self._job.id)
        if stored is None or self._assignment.full_refresh:
            return start
        if stored.scope != start.scope:
            self._notes.append(
                "Read every row, as the source, its columns, the key, the cursor or the zone has"
                " changed"
            )
            return start
        # Someone may have emptied the table, to have it filled again.
        return stored if has_rows(self._tables, self.table) else start

    def _scope(self) -> str:
        execution = self._execution
        connection = execution.settings.connection(execution.org, self._job.source or "")
        url = connection.url.get_secret_value() if connection else ""
        # Without the user, the password and the options, since a reader could guess at a digest.
        address = url.partition("?")[0].rpartition("@")[2]
        columns = [(column.name, column.type) for column in self._columns]
        scope = address, self._relation, columns, self._job.key, self._job.cursor
        # In another zone, the same cursor's text may stand for another time.
        zone = self._assignment.run_timezone or ""
        return blake2b(f"{scope!r}{zone}".encode(), digest_size=8).hexdigest()

    def _record(self, present: list[Column]) -> TableRecord:
        # Release 0.1.0 had no loads, so a table with no record is the user's.
        return read_record(self._tables, self.table, present, has_succeeded=False)

    def _remember(self, record: TableRecord, position: CursorPosition) -> None:
        job_id = self._job.id
        positions = {each: kept for each, kept in record.positions.items() if each != job_id}
        if self._cursor:
            positions[job_id] = position
        write_record(self._tables, self.table, structs.replace(record, positions=positions))
        if self._cursor and self._record([]).positions != positions:
            self._notes.append(
                f"Every run reads every row, as the position cannot be kept in the comment of"
                f" {self.table}: it has a comment of yours, or another owner"
            )

    def _staged(self, staged: Staged, column: Column) -> Column:
        return staged.columns[self._columns.index(column)]

    def _order(self, staged: Staged, cursor: Column) -> Column:
        """The staged cursor. A number that had to be kept as text must not be sorted as text."""
        column = self._staged(staged, cursor)
        if cursor.family == "number" and column.family == "text":
            return column._replace(sql=f"CAST({column.sql} AS DECIMAL(38, 9))")
        return column
