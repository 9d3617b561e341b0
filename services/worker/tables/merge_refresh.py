"""`refresh: merge`: an incremental refresh that updates rows by their key, and deletes none."""

from msgspec import structs

from ..databases import Staged
from ..execution import Outcome, RunFailed
from .incremental import IncrementalRefresh
from .merging import key_columns, merge, named_column, one_row_per_key
from .record import TableRecord, read_record, write_record
from .replace import replace


class MergeRefresh(IncrementalRefresh):
    """It never rebuilds unasked, because the table may hold keys that the SQL no longer gives."""

    def run(self) -> Outcome:
        tables, table, assignment = self._tables, self._table, self._assignment
        old, new = tables.columns(table), tables.stage("shape", f"{self._select} LIMIT 0").columns
        self._key = key_columns(new, self._job.key)
        name = self._job.time_column
        self._time = time = named_column(new, name, "time_column") if name else None
        if time and time.family != "time":
            raise RunFailed(f"time_column: {time.name} is {time.type}, not a date or a timestamp")
        if assignment.full_refresh:
            staged = one_row_per_key(tables, self._stage("TRUE"), self._key)
            outcome = replace(tables, table, staged, assignment)
        elif old is None:
            outcome = self._create()
        else:
            has_succeeded = self._last_success is not None
            record = read_record(tables, table, old, has_succeeded=has_succeeded)
            added = [column.name for column in new if tables.matching(old, column) is None]
            record = structs.replace(record, columns=(*record.columns, *added))
            # A new column has to be filled in the rows before the window too.
            if time is None or added:
                return self._exchange("", self._stage("TRUE"), record)
            if assignment.historical:
                return self._replace_slice(time, record)
            return self._replace_window(time, record)
        if old is None:
            tables.index(table, self._key)
        return outcome

    def _create(self) -> Outcome:
        tables, table = self._tables, self._table
        if self._time and self._assignment.historical:
            outcome = self._create_with_slice(self._time)
        else:
            outcome = replace(tables, table, self._select, self._assignment)
        one_row_per_key(tables, Staged(table, [], 0), self._key)
        return outcome

    def _exchange(self, condition: str, staged: Staged, record: TableRecord) -> Outcome:
        tables, table = self._tables, self._table
        one_row_per_key(tables, staged, self._key)
        # So that a backfill, in any order, leaves each key with its newest row.
        time = self._time if self._assignment.historical else None
        notes = merge(tables, table, staged, self._key, or_text=True, unless_later=time)
        write_record(tables, table, record)
        return Outcome(staged.row_count, ". ".join(notes) or None)
