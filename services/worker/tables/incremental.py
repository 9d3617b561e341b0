"""Replacing the rows of a table that fall in a span of time, inside `TableStore.writing`."""

from datetime import UTC, datetime

from msgspec import structs

from ....events.jobs import DatasetJob, ModelJob
from ....events.sql import uses_dates
from ....events.times import parse_time
from ....events.zones import UNZONED, midnight_before, placed
from ..databases import Column, Staged, Table, TableStore, find_column
from ..execution import Execution, Outcome
from .record import TableRecord, read_record, write_record
from .replace import replace
from .widening import append
from .windows import run_slice, window_start

# As the start of a window, this stands for no start at all.
BEGINNING = datetime.min.replace(tzinfo=UTC)


class IncrementalRefresh:
    def __init__(
        self,
        tables: TableStore,
        table: Table,
        select: str,
        execution: Execution[DatasetJob | ModelJob],
    ) -> None:
        self._tables, self._table, self._select = tables, table, select
        self._database = tables.database
        self._job, self._assignment = execution.job, execution.assignment
        self._last_success = self._assignment.last_success_started_at
        self._zone = self._assignment.run_timezone
        # Such SQL may give only its run's slice, so a rebuild from it would lose every other one.
        self._dated = uses_dates(self._job.sql)

    def run(self) -> Outcome:
        tables, table, historical = self._tables, self._table, self._assignment.historical
        name, old = self._job.time_column, tables.columns(table)
        if old is None and not historical:
            return self._rebuild("there is no table yet")
        if name is None:
            return self._rebuild("the job has no time column (time_column)")
        new = tables.stage("shape", f"{self._select} LIMIT 0").columns
        time = find_column(new, name)
        if time is None:
            return self._rebuild(f"the result has no time column {name!r}")
        if time.family != "time":
            return self._rebuild(
                f"the time column {time.name!r} is {time.type}, not a date or a timestamp"
            )
        if old is None:
            return self._create_with_slice(time)

        record = read_record(tables, table, old, has_succeeded=self._last_success is not None)
        compared = [each for each in old if each.name in record.columns or each.name in _names(new)]
        held_time = tables.matching(old, time)
        can_widen = self._dated and held_time is not None and held_time.family == "time"
        if set(compared) != set(new) and not can_widen:
            return self._rebuild(f"the columns have changed ({_differences(compared, new)})")
        added = [column.name for column in new if tables.matching(old, column) is None]
        record = structs.replace(record, columns=(*record.columns, *added))
        if historical:
            return self._replace_slice(time, record)
        if self._last_success is None and not self._dated:
            return self._rebuild("the job has no earlier success, so the table's age is unknown")
        return self._replace_window(time, record)

    def _rebuild(self, reason: str) -> Outcome:
        outcome = replace(self._tables, self._table, self._select, self._assignment)
        notes = [f"Rebuilt in full: {reason}", outcome.note]
        return Outcome(outcome.row_count, ". ".join(filter(None, notes)))

    def _create_with_slice(self, time: Column) -> Outcome:
        # Rows with no time are in no slice, so they come with the first.
        rows = f"{self._select} WHERE {self._in_slice(time)} OR {time.sql} IS NULL"
        made = self._tables.create(self._table, rows)
        write_record(self._tables, self._table, TableRecord(_names(made.columns), BEGINNING))
        return Outcome(made.row_count)

    def _replace_slice(self, time: Column, record: TableRecord) -> Outcome:
        if record.newest_before_backfill is None:
            record = structs.replace(record, newest_before_backfill=self._newest(time))
        in_slice = self._in_slice(time)
        return self._exchange(in_slice, self._stage(in_slice), record)

    def _replace_window(self, time: Column, record: TableRecord) -> Outcome:
        start = self._window_start(time, record)
        window = "TRUE" if start == BEGINNING else f"{time.sql} >= {self._timestamp(start)}"
        # A row with no time is in no window, and would otherwise never be brought up to date.
        untimed = f"{time.sql} IS NULL"
        staged = self._stage(f"{window} OR {untimed}")
        if self._dated:
            # Rows that the SQL was not asked for must not be taken for rows that have gone.
            first, last = (
                f"(SELECT {end}({time.sql}) FROM {staged.table.sql})" for end in ("min", "max")
            )
            window = f"{time.sql} BETWEEN {first} AND {last} OR {self._in_slice(time)}"
        record = structs.replace(record, newest_before_backfill=None)
        return self._exchange(f"{window} OR {untimed}", staged, record)

    def _window_start(self, time: Column, record: TableRecord) -> datetime:
        if self._last_success is None:
            return BEGINNING
        assignment = self._assignment
        starts = [
            window_start(self._job, assignment.created_at, self._last_success, self._zone),
            # The newest row may stand for a period that is still going on, such as this month.
            self._newest(time),
            record.newest_before_backfill,
            run_slice(assignment)[0] if assignment.run_date_end or self._dated else None,
        ]
        return min(start for start in starts if start is not None)

    def _newest(self, time: Column) -> datetime:
        """The table's newest time, but for days after the last success, such as a forecast's."""
        if self._last_success is None:
            return BEGINNING
        end = midnight_before(self._last_success, self._zone, days_later=1)
        text = self._database.value(
            f"SELECT {self._database.as_text(f'max({time.sql})')} FROM {self._table.sql}"
            f" WHERE {time.sql} < {self._timestamp(end)}"
        )
        try:
            return placed(parse_time(text, UNZONED), self._zone)
        except ValueError:
            # There is none, or it is before the year 1.
            return BEGINNING

    def _in_slice(self, time: Column) -> str:
        start, end = map(self._timestamp, run_slice(self._assignment))
        return f"({time.sql} >= {start} AND {time.sql} < {end})"

    def _timestamp(self, at: datetime) -> str:
        return self._database.timestamp(at, self._assignment)

    def _stage(self, condition: str) -> Staged:
        return self._tables.stage("window", f"{self._select} WHERE {condition}")

    def _exchange(self, condition: str, staged: Staged, record: TableRecord) -> Outcome:
        """Deletes the table's rows that meet the condition, and adds the staged ones."""
        self._database.execute(f"DELETE FROM {self._table.sql} WHERE {condition}")
        notes = append(self._tables, self._table, staged)
        write_record(self._tables, self._table, record)
        return Outcome(staged.row_count, ". ".join(notes) or None)


def _names(columns: list[Column]) -> tuple[str, ...]:
    return tuple(column.name for column in columns)


def _differences(old: list[Column], new: list[Column]) -> str:
    before = {column.name: column.type for column in old}
    after = {column.name: column.type for column in new}
    return ", ".join(
        f"{name} was added"
        if name not in before
        else f"{name} was removed"
        if name not in after
        else f"{name} is now {after[name]}"
        for name in before | after
        if before.get(name) != after.get(name)
    )
