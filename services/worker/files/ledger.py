"""Which files a table's rows came from. It is a table beside that one, so both commit together."""

from typing import NamedTuple

from ..databases import Table, TableStore
from .places import PlaceEntry


class LoadedFile(NamedTuple):
    place: str
    version: str
    row_count: int


def is_loaded(file: PlaceEntry, loaded: LoadedFile | None) -> bool:
    return loaded is not None and loaded.version == file.version


class FileLedger:
    def __init__(self, tables: TableStore, table: Table) -> None:
        self._tables, self._database, self._of = tables, tables.database, table
        self._table = tables.sibling(table, "_loaded_files")

    def files(self, name: str | None = None) -> dict[str, LoadedFile]:
        """All of them, or the one of this name. A table that was dropped has none."""
        if not (self._tables.columns(self._of) and self._tables.columns(self._table)):
            return {}
        only = f" WHERE name = {self._database.literal(name)}" if name else ""
        rows = self._database.rows(
            f"SELECT name, place, version, row_count FROM {self._table.sql}{only}"
        )
        return {name: LoadedFile(*facts) for name, *facts in rows}

    def clear(self) -> None:
        if self._tables.columns(self._table):
            self._database.execute(f"DELETE FROM {self._table.sql} WHERE version IS NOT NULL")

    def record(self, file: PlaceEntry, place: str, row_count: int, run_id: str) -> None:
        database, table = self._database, self._table.sql
        if not self._tables.columns(self._table):
            database.execute(
                f"CREATE TABLE {table} (name TEXT, place TEXT, version TEXT, row_count BIGINT,"
                " run_id TEXT, loaded_at TIMESTAMP WITH TIME ZONE)"
            )
        name, place, version, run_id = map(
            database.literal, (file.name, place, file.version or "", run_id)
        )
        database.execute(f"DELETE FROM {table} WHERE name = {name}")
        database.execute(
            f"INSERT INTO {table} VALUES ({name}, {place}, {version}, {row_count}, {run_id}, now())"
        )
