"""Adding rows to a table whose columns differ from theirs, without changing any value."""

from collections.abc import Iterator

from ..databases import Column, Staged, Table, TableStore

_NUMERIC = ("number", "float")
_TEXT = "TEXT"


def append(tables: TableStore, table: Table, staged: Staged) -> list[str]:
    """Inserts the rows, after adding and widening columns for them. Returns notes on the types."""
    database, present = tables.database, tables.database.columns(table.sql)
    widened: dict[Column, str] = {}
    names, values, notes = [], [], []
    for new in staged.columns:
        old = tables.matching(present, new)
        if old is None or old.type == new.type:
            value = new.sql
        elif _is_all_null(tables, staged.table, new):
            value = "NULL"
        else:
            if _is_all_null(tables, table, old):
                type, earlier = new.type, "NULL"
            else:
                type = _common_type(tables, (table, old), (staged.table, new))
                earlier = _converted(tables, old, type)
            value = _converted(tables, new, type)
            if type.lower() != old.type.lower() and not (type == _TEXT and _is_any_text(old)):
                widened[old._replace(type=type)] = earlier
                notes.append(f"{old.name} was {old.type.lower()}, and is now {type.lower()}")
        names.append(new.sql)
        values.append(value)
    tables.add_missing_columns(table, staged.columns)
    tables.change_types(table, widened)
    database.execute(
        f"INSERT INTO {table.sql} ({', '.join(names)})"
        f" SELECT {', '.join(values)} FROM {staged.table.sql}"
    )
    return notes


def _common_type(tables: TableStore, *sides: tuple[Table, Column]) -> str:
    """The first type that the database finds to hold every value of both columns, else text."""
    (_, old), (_, new) = sides
    for type in _candidates(tables, old, new):
        if all(_holds(tables, type, table, column) for table, column in sides):
            return type
    return _TEXT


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
