"""Appending a result to its history. Nothing here removes a row or a column, or changes a value."""

from ....events.work import Assignment
from ..databases import Table, TableStore, find_column
from ..execution import Outcome, RunFailed
from .widening import append

TIME_COLUMN = "snapshot_at"
RUN_COLUMN = "snapshot_run_id"


def append_snapshot(
    tables: TableStore, table: Table, result: str, assignment: Assignment
) -> Outcome:
    database = tables.database
    columns = database.columns(f"(SELECT * FROM {result})")
    for name in (TIME_COLUMN, RUN_COLUMN):
        if find_column(columns, name):
            raise RunFailed(f"The result has a column {name}, which a snapshot adds: rename it")
    run = database.literal(assignment.run_id)
    select = (
        f"SELECT *, now() AS {TIME_COLUMN}, {database.as_text(run)} AS {RUN_COLUMN} FROM {result}"
    )
    old = tables.columns(table)
    if old is None:
        return Outcome(tables.create(table, select).row_count)
    if find_column(old, RUN_COLUMN):
        taken = database.value(f"SELECT count(*) FROM {table.sql} WHERE {RUN_COLUMN} = {run}")
        if taken:
            return Outcome(taken, "An earlier attempt of this run had already taken the snapshot")
    staged = tables.stage("snapshot", select)
    notes = append(tables, table, staged)
    if assignment.full_refresh:
        notes.append("Earlier snapshots were kept, since they cannot be rebuilt")
    return Outcome(staged.row_count, ". ".join(notes) or None)
