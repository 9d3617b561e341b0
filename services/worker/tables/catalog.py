"""Finding, claiming and making room for a table, and the steps that every write shares."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from ..databases import Column, Database
from ..databases.quoting import Table, literal, quote, quote_all
from ..execution import RunFailed


class Staged(NamedTuple):
    """A query's result, held where no reader sees it."""

    table: Table
    columns: list[Column]
    row_count: int


@contextmanager
def claimed(database: Database, *tables: Table) -> Iterator[None]:
    """Runs that write the same table take turns. A missing schema is made."""
    with ExitStack() as stack:
        for table in sorted(tables):
            stack.enter_context(database.exclusive(str(table)))
            _make_schema(database, table)
            _refuse_cascading_deletes(database, table)
        yield


def sibling(database: Database, table: Table, suffix: str) -> Table:
    return database.table(f"{quote(table.schema)}.{quote(table.name + suffix)}")


def existing_columns(database: Database, table: Table) -> list[Column] | None:
    if database.dialect == "postgres":
        found = database.rows(
            f"SELECT relkind IN ('r', 'p') FROM pg_class WHERE oid = {oid(table)}"
        )
    else:
        found = database.rows(
            "SELECT table_type = 'BASE TABLE' FROM information_schema.tables"
            f" WHERE {duckdb_match(table, 'table_catalog', 'table_schema')}"
        )
    if not found:
        return None
    if not found[0][0]:
        raise RunFailed(f"{table} is a view, or something else that is not a table")
    return database.columns(table.sql)


def oid(table: Table) -> str:
    """SQL for a PostgreSQL table's id, which is NULL if there is none."""
    return f"to_regclass({literal(table.sql)})"


def duckdb_match(table: Table, catalog_column: str, schema_column: str) -> str:
    """A condition on one of DuckDB's lists of tables. Its names are the same in any case."""
    return (
        f"{catalog_column} = current_database() AND {schema_column} COLLATE NOCASE ="
        f" {literal(table.schema)} AND table_name COLLATE NOCASE = {literal(table.name)}"
    )


def stage(database: Database, name: str, select: str) -> Staged:
    return create(database, database.scratch(name), select)


def create(database: Database, table: Table, select: str) -> Staged:
    temporary = "TEMPORARY " if table.catalog == "temp" else ""
    count = database.execute(f"CREATE {temporary}TABLE {table.sql} AS {select}")
    return Staged(table, database.columns(table.sql), count)


def insert(database: Database, table: Table, staged: Staged) -> int:
    names = quote_all(column.name for column in staged.columns)
    database.execute(f"INSERT INTO {table.sql} ({names}) SELECT {names} FROM {staged.table.sql}")
    return staged.row_count


def add_missing_columns(
    database: Database, table: Table, present: Sequence[Column], wanted: Sequence[Column]
) -> list[Column]:
    """Returns those that it added."""
    added = [column for column in wanted if namesake(database, present, column) is None]
    for column in added:
        database.execute(f"ALTER TABLE {table.sql} ADD COLUMN {column.sql} {column.type}")
    return added


def namesake(database: Database, columns: Sequence[Column], column: Column) -> Column | None:
    fold = str.lower if database.dialect == "duckdb" else str
    return next((other for other in columns if fold(other.name) == fold(column.name)), None)


def _make_schema(database: Database, table: Table) -> None:
    # PostgreSQL asks for the right to create a schema even when it is there already.
    if database.dialect == "postgres" and database.value(
        f"SELECT to_regnamespace({literal(quote(table.schema))})"
    ):
        return
    schema = ".".join(quote(part) for part in (table.catalog, table.schema) if part)
    with database.exclusive(f".schema {table.schema}"):
        database.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")


def _refuse_cascading_deletes(database: Database, table: Table) -> None:
    if database.dialect != "postgres":
        return
    for (other,) in database.rows(
        "SELECT conrelid::regclass::text FROM pg_constraint"
        f" WHERE confrelid = {oid(table)} AND confdeltype IN ('c', 'n', 'd')"
    ):
        raise RunFailed(f"Replacing rows of {table} would change {other}, through its foreign key")
