"""Rows of earlier files that a file overrode. They return if it no longer has their keys."""

from collections.abc import Iterator, Sequence

from ..databases import Table, TableStore, find_column
from .ledger import FileLedger
from .target import FILE_COLUMN


class OverriddenRows:
    """Made before a changed file's old rows are removed."""

    def __init__(
        self, tables: TableStore, table: Table, key: Sequence[str], ledger: FileLedger, file: str
    ) -> None:
        self._tables, self._table, database = tables, table, tables.database
        present = tables.columns(table) or []
        self._key = [column for name in key if (column := find_column(present, name))]
        self._files: list[str] = []
        if not (self._key and find_column(present, FILE_COLUMN)):
            return
        counts = f"SELECT {FILE_COLUMN}, count(*) FROM {table.sql} GROUP BY {FILE_COLUMN}"
        held = dict(map(tuple, database.rows(counts)))
        self._files = [
            name
            for name, loaded in ledger.files().items()
            if name < file and loaded.row_count > held.get(name, 0)
        ]
        if self._files:
            of_file = f"{FILE_COLUMN} = {database.literal(file)}"
            self._old_keys = tables.stage("old_keys", f"{self._keys()} WHERE {of_file}").table

    def files_to_read(self) -> Iterator[str]:
        """Those that may hold such rows, the latest first, for as long as some key is missing."""
        for name in sorted(self._files, reverse=True):
            if not self.missing_count():
                return
            yield name

    def missing_count(self) -> int:
        missing = f"SELECT * FROM {self._old_keys.sql} EXCEPT {self._keys()}"
        return int(self._tables.database.value(f"SELECT count(*) FROM ({missing}) missing"))

    def _keys(self) -> str:
        # As text, because the file's new rows may widen a column of the key.
        as_text = self._tables.database.as_text
        texts = (f"{as_text(column.sql)} AS {column.sql}" for column in self._key)
        return f"SELECT {', '.join(texts)} FROM {self._table.sql}"
