"""A dataset's or a model's run: a full, an incremental or a snapshot refresh."""

from ....events.jobs import DatasetJob, ModelJob
from ..databases import Column, Database, open_database
from ..databases.base import find_column
from ..databases.quoting import Table, timestamp
from ..databases.user_sql import enclosed
from ..execution import Execution, Outcome
from .catalog import claimed, existing_columns, insert, stage
from .replace import replace
from .snapshot import append_snapshot
from .windows import window_start

_Run = Execution[DatasetJob | ModelJob]


def refresh(execution: _Run) -> Outcome:
    job, assignment = execution.job, execution.assignment
    result = f"{enclosed(job.sql)} AS ontick_result"
    with open_database(execution, job.connection) as database:
        table = database.table(job.table_name)
        with claimed(database, table), database.transaction():
            if job.refresh == "snapshot":
                return append_snapshot(database, table, result, assignment)
            if job.refresh == "incremental" and not assignment.full_refresh:
                return _incremental(database, table, f"SELECT * FROM {result}", execution)
            return Outcome(replace(database, table, f"SELECT * FROM {result}"))


def _incremental(database: Database, table: Table, select: str, execution: _Run) -> Outcome:
    def rebuild(reason: str) -> Outcome:
        return Outcome(replace(database, table, select), f"Rebuilt in full: {reason}")

    job, last_success = execution.job, execution.assignment.last_success_started_at
    old = existing_columns(database, table)
    if old is None:
        return rebuild("there is no table yet")
    if job.time_column is None:
        return rebuild("the job has no time column (time_column)")
    new = stage(database, "shape", f"{select} LIMIT 0").columns
    time = find_column(new, job.time_column)
    if time is None:
        return rebuild(f"the result has no time column {job.time_column!r}")
    if time.family != "time":
        return rebuild(f"the time column {time.name!r} is {time.type}, not a date or a timestamp")
    if set(old) != set(new):
        return rebuild(f"the columns have changed ({_differences(old, new)})")
    if last_success is None:
        return rebuild("the job has no earlier success, so the table's age is unknown")
    start = window_start(job, execution.assignment.created_at, last_success)
    # A row with no time is in no window, and would never be brought up to date.
    window = f"{time.sql} >= {timestamp(start)} OR {time.sql} IS NULL"
    staged = stage(database, "window", f"{select} WHERE {window}")
    database.execute(f"DELETE FROM {table.sql} WHERE {window}")
    return Outcome(insert(database, table, staged))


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
