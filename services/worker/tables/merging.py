"""Merging rows into a table by their key, inside `TableStore.writing`. NULL matches NULL."""

from collections.abc import Collection, Sequence

from ....events.mistakes import nearest
from ..databases import Column, Staged, Table, TableStore, find_column, listed
from ..execution import RunFailed
from .widening import fit


def named_column(columns: Sequence[Column], name: str, field: str) -> Column:
    """The column that a field of the job names."""
    column = find_column(columns, name)
    if column is None:
        choices = nearest(name, [column.name for column in columns])
        raise RunFailed(f"{field}: the rows have no column {name!r}; {choices}")
    return column


def key_columns(columns: Sequence[Column], names: Sequence[str]) -> list[Column]:
    return list(dict.fromkeys(named_column(columns, name, "key") for name in names))


def one_row_per_key(
    tables: TableStore, staged: Staged, key: Sequence[Column], latest: Column | None = None
) -> Staged:
    """Fails if two rows have one key, unless one is greater in `latest`: the other is deleted."""
    database, table = tables.database, staged.table.sql
    for column in key:
        if not database.can_compare(column):
            raise RunFailed(f"key: {column.name} is {column.type}, which has no equality")
    example = _repeated_key(tables, staged, key)
    if example and latest and latest not in key:
        deleted = database.execute(
            f"DELETE FROM {table} t USING (SELECT {listed(key)}, max({latest.sql}) AS ontick_latest"
            f" FROM {table} GROUP BY {listed(key)} HAVING count(*) > 1) i"
            f" WHERE {_same_key(tables, staged, key)} AND ontick_latest IS NOT NULL"
            f" AND {latest.sql} IS DISTINCT FROM ontick_latest"
        )
        staged = staged._replace(row_count=staged.row_count - deleted)
        if example := _repeated_key(tables, staged, key):
            example += f", and the same {latest.name}"
    if example:
        raise RunFailed(f"The key must tell the rows apart, but {example}")
    return staged


def merge(
    tables: TableStore,
    table: Table,
    staged: Staged,
    key: Sequence[Column],
    *,
    or_text: bool = False,
    kept: Collection[Column] = (),
    unless_later: Column | None = None,
) -> list[str]:
    """Updates the rows whose key the table has, and inserts the rest. Returns notes on the types.

    The staged rows must have one row for each key. A column that they lack keeps its values, and
    so does a row of the table that is greater than the staged one in `unless_later`.
    """
    database, present = tables.database, tables.database.columns(table.sql)
    for column in key:
        if tables.matching(present, column) is None and has_rows(tables, table):
            raise RunFailed(
                f"key: the rows in {table} have no {column.name}. Start again with --full-refresh"
            )
    values, notes = fit(tables, table, staged, or_text=or_text, kept=kept)
    if not staged.row_count:
        return notes
    tables.analyze(staged.table, key)
    pairs = zip(values, staged.columns, strict=True)
    fitted = ", ".join(f"{value} AS {column.sql}" for value, column in pairs)
    incoming, same_key = (
        f"(SELECT {fitted} FROM {staged.table.sql}) i",
        _same_key(tables, staged, key),
    )
    if changes := [f"{each.sql} = i.{each.sql}" for each in staged.columns if each not in key]:
        is_later = f"t.{unless_later.sql} > i.{unless_later.sql}" if unless_later else "FALSE"
        database.execute(
            f"UPDATE {table.sql} t SET {', '.join(changes)} FROM {incoming}"
            f" WHERE {same_key} AND ({is_later}) IS NOT TRUE"
        )
    database.execute(
        f"INSERT INTO {table.sql} ({listed(staged.columns)}) SELECT * FROM {incoming}"
        f" WHERE NOT EXISTS (SELECT 1 FROM {table.sql} t WHERE {same_key})"
    )
    return notes


def has_rows(tables: TableStore, table: Table, condition: str = "TRUE") -> bool:
    return bool(tables.database.rows(f"SELECT 1 FROM {table.sql} WHERE {condition} LIMIT 1"))


def _same_key(tables: TableStore, staged: Staged, key: Sequence[Column]) -> str:
    """Joins `t` to the staged rows, `i`. Only a plain `=` can use an index."""
    return " AND ".join(
        tables.equal_or_both_null(f"t.{column.sql}", f"i.{column.sql}")
        if has_rows(tables, staged.table, f"{column.sql} IS NULL")
        else f"t.{column.sql} = i.{column.sql}"
        for column in key
    )


def _repeated_key(tables: TableStore, staged: Staged, key: Sequence[Column]) -> str | None:
    database = tables.database
    texts = ", ".join(database.as_text(column.sql) for column in key)
    for count, *values in database.rows(
        f"SELECT count(*), {texts} FROM {staged.table.sql}"
        f" GROUP BY {listed(key)} HAVING count(*) > 1 LIMIT 1"
    ):
        shown = ("NULL" if value is None else repr(value[:80]) for value in values)
        pairs = (f"{column.name} = {value}" for column, value in zip(key, shown, strict=True))
        return f"{count:,} rows have {', '.join(pairs)}"
    return None
