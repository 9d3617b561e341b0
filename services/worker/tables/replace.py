"""Replacing all that a table holds. The caller has claimed it and begun a transaction."""

from ..databases import Database
from ..databases.quoting import Table
from .catalog import Staged, create, existing_columns


def replace(database: Database, table: Table, select: str) -> int:
    old = existing_columns(database, table)
    if old is None:
        return create(database, table, select).row_count
    if database.dialect == "duckdb":
        # Readers keep their snapshot, and views find a table by its name.
        return database.execute(f"CREATE OR REPLACE TABLE {table.sql} AS {select}")
    from . import postgres_replace

    return postgres_replace.replace(database, table, old, select)


def replace_with(database: Database, table: Table, staged: Staged) -> int:
    """For several tables in one transaction: it locks no reader out, unless columns change."""
    old = existing_columns(database, table)
    if old is None or database.dialect == "duckdb":
        return replace(database, table, f"SELECT * FROM {staged.table.sql}")
    from . import postgres_replace

    return postgres_replace.overwrite(database, table, old, staged)
