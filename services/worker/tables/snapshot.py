"""Appending a result to its history. Nothing here ever removes a row or a column."""

from contextlib import AbstractContextManager, nullcontext

from ....events.work import Assignment
from ..databases import Column, Database
from ..databases.base import find_column
from ..databases.quoting import Table, literal
from ..execution import Outcome, RunFailed
from .catalog import Staged, add_missing_columns, create, existing_columns, insert, namesake, stage
from .postgres_views import views_set_aside

TIME_COLUMN = "snapshot_at"
RUN_COLUMN = "snapshot_run_id"


def append_snapshot(
    database: Database, table: Table, result: str, assignment: Assignment
) -> Outcome:
    columns = database.columns(f"(SELECT * FROM {result})")
    for name in (TIME_COLUMN, RUN_COLUMN):
        if find_column(columns, name):
            raise RunFailed(f"The result has a column {name}, which a snapshot adds: rename it")
    run = literal(assignment.run_id)
    select = f"SELECT *, now() AS {TIME_COLUMN}, CAST({run} AS TEXT) AS {RUN_COLUMN} FROM {result}"
    old = existing_columns(database, table)
    if old is None:
        return Outcome(create(database, table, select).row_count)
    if find_column(old, RUN_COLUMN):
        taken = database.value(f"SELECT count(*) FROM {table.sql} WHERE {RUN_COLUMN} = {run}")
        if taken:
            return Outcome(taken, "An earlier attempt of this run had already taken the snapshot")
    staged = stage(database, "snapshot", select)
    add_missing_columns(database, table, old, staged.columns)
    _widen(database, table, old, staged)
    kept = "Earlier snapshots were kept, since they cannot be rebuilt"
    return Outcome(insert(database, table, staged), kept if assignment.full_refresh else None)


def _widen(database: Database, table: Table, old: list[Column], staged: Staged) -> None:
    """Gives a column whose type has changed one that holds both, since an insert would round."""
    wider = []
    for column in staged.columns:
        before = namesake(database, old, column)
        if before and before.type != column.type:
            [both] = database.columns(
                f"(SELECT {before.sql} FROM {table.sql}"
                f" UNION ALL SELECT {column.sql} FROM {staged.table.sql})"
            )
            if both.type != before.type:
                wider.append(both)
    aside: AbstractContextManager[None] = nullcontext()
    if database.dialect == "postgres":
        aside = views_set_aside(database, table, wider)
    with aside:
        for column in wider:
            database.execute(f"ALTER TABLE {table.sql} ALTER {column.sql} TYPE {column.type}")
