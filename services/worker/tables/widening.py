"""Adding rows to a table whose columns differ from theirs, without changing any value."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..databases import Column, Staged, Table, TableStore, listed
from ..execution import RunFailed

_NUMERIC = ("number", "float")
_TEXT = "TEXT"


class Fitted(NamedTuple):
    # SQL for the value of each staged column, in the type that the table has for it.
    values: list[str]
    notes: list[str]


def append(
    tables: TableStore,
    table: Table,
    staged: Staged,
    *,
    or_text: bool = True,
    kept: Collection[Column] = (),
) -> list[str]:
    """Inserts the rows, after `fit`. Returns notes on the types."""
    values, notes = fit(tables, table, staged, or_text=or_text, kept=kept)
    tables.database.execute(
        f"INSERT INTO {table.sql} ({listed(staged.columns)})"
        f" SELECT {', '.join(values)} FROM {staged.table.sql}"
    )
    return notes


def fit(
    tables: TableStore, table: Table, staged: Staged, *, or_text: bool, kept: Collection[Column]
) -> Fitted:
    """Adds and widens the table's columns, so that they can take the staged rows.

    If no type holds a column's old and new values, it becomes text, or else the run fails.
    A column in `kept` keeps its type for as long as that holds the new values.
    """
    present = tables.database.columns(table.sql)
    widened: dict[Column, str] = {}
    values, notes = [], []
    for new in staged.columns:
        old = tables.matching(present, new)
        if old is None or old.type == new.type:
            value = new.sql
        elif _is_all_null(tables, staged.table, new):
            value = f"CAST(NULL AS {old.type})"
        elif old in kept and _are_alike(old, new) and _holds(tables, old.type, staged.table, new):
            value = _converted(tables, new, old.type)
        else:
            if _is_all_null(tables, table, old):
                type, earlier = new.type, "NULL"
            else:
                common = _common_type(tables, (table, old), (staged.table, new))
                if common is None and not or_text and not _is_any_text(old):
                    common = _float_or_fail(tables, table, old, new)
                type = common or _TEXT
                earlier = _converted(tables, old, type)
            value = _converted(tables, new, type)
            if type.lower() != old.type.lower() and not (type == _TEXT and _is_any_text(old)):
                widened[old._replace(type=type)] = earlier
                notes.append(f"{old.name} was {old.type.lower()}, and is now {type.lower()}")
        values.append(value)
    tables.add_missing_columns(table, staged.columns)
    tables.change_types(table, widened)
    return Fitted(values, notes)


def _common_type(tables: TableStore, *sides: tuple[Table, Column]) -> str | None:
    """The first type that the database finds to hold every value of both columns."""
    (_, old), (_, new) = sides
    for type in _candidates(tables, old, new):
        if all(_holds(tables, type, table, column) for table, column in sides):
            return type
    return None


def _float_or_fail(tables: TableStore, table: Table, old: Column, new: Column) -> str:
    """The last resort of a column that may not become text."""
    if new.family == "float" and _are_alike(old, new) and _holds(tables, new.type, table, old):
        return new.type
    raise RunFailed(
        f"{old.name} is {old.type.lower()} in {table}, but arrives as {new.type.lower()}, and no"
        " type holds the values of both. Change one of the two, or start again with --full-refresh"
    )


def _are_alike(old: Column, new: Column) -> bool:
    """Whether both are numbers or both text, so that a value means the same in either."""
    families = {old.family, new.family}
    return families <= set(_NUMERIC) or families == {"text"}


def _candidates(tables: TableStore, old: Column, new: Column) -> Iterator[str]:
    # Between families a cast changes what a value means, as from true to 1.
    if old.family == new.family or (old.family in _NUMERIC and new.family in _NUMERIC):
        yield from dict.fromkeys(tables.common_types(old, new))


def _holds(tables: TableStore, type: str, table: Table, column: Column) -> bool:
    """Whether each value is the same after a conversion to `type` and one back."""
    if type == column.type:
        return True
    text = tables.database.as_text

    def cast(value: str, to: str) -> str:
        return tables.checked_cast(text(value) if column.family in _NUMERIC else value, to)

    before, after = column.sql, cast(cast(column.sql, type), column.type)
    if column.family not in _NUMERIC:
        # As text, because some types have no equality, and to others 1 month equals 30 days.
        before, after = text(before), text(after)
    return tables.holds_throughout(table, f"{before} IS NOT DISTINCT FROM {after}")


def _converted(tables: TableStore, column: Column, type: str) -> str:
    # A number goes by way of its digits. Cast directly, the float 19.99 becomes 19.989999771118164.
    by_digits = column.family in _NUMERIC and type != column.type
    return f"CAST({tables.database.as_text(column.sql) if by_digits else column.sql} AS {type})"


def _is_all_null(tables: TableStore, table: Table, column: Column) -> bool:
    return not tables.database.value(f"SELECT count({column.sql}) FROM {table.sql}")


def _is_any_text(column: Column) -> bool:
    return column.type.upper() in (_TEXT, "VARCHAR")
