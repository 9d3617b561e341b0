"""Replacing all that a table holds, inside `TableStore.writing`."""

from ....events.work import Assignment
from ..databases import Column, Staged, Table, TableStore
from ..execution import Outcome
from .record import TableRecord, read_record, write_record


def replace(
    tables: TableStore, table: Table, rows: str | Staged, assignment: Assignment
) -> Outcome:
    """Gives the table the rows and the columns of a query, or of its staged result."""
    select = rows if isinstance(rows, str) else f"SELECT * FROM {rows.table.sql}"
    old = tables.columns(table)
    if old is None:
        made = tables.create(table, select)
        write_record(tables, table, TableRecord(_names(made.columns)))
        return Outcome(made.row_count)

    has_succeeded = assignment.last_success_started_at is not None
    ours = read_record(tables, table, old, has_succeeded=has_succeeded).columns
    users = [column for column in old if column.name not in ours]
    wanted = tables.database.columns(f"({select})")
    kept = [column for column in users if tables.matching(wanted, column) is None]
    if isinstance(rows, str):
        count = tables.replace(table, rows, kept)
    else:
        count = tables.replace_staged(table, rows, kept)
    new = tables.database.columns(table.sql)
    made_by_us = [column for column in new if tables.matching(users, column) is None]
    write_record(tables, table, TableRecord(_names(made_by_us)))

    notes = []
    if dropped := [column for column in old if tables.matching(new, column) is None]:
        notes.append(f"Dropped from {table}, as the result lacks them: {_listed(dropped)}")
    if kept:
        notes.append(f"Kept in {table}, as ontick did not make them: {_listed(kept)}")
    elif [name.lower() for name in _names(new)] != [name.lower() for name in _names(wanted)]:
        notes.append(f"The columns of {table} keep their order, because of what depends on them")
    return Outcome(count, ". ".join(notes) or None)


def _names(columns: list[Column]) -> tuple[str, ...]:
    return tuple(column.name for column in columns)


def _listed(columns: list[Column]) -> str:
    return ", ".join(_names(columns))
