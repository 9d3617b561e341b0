"""Writes one file's rows to the table, in place of those that it supplied before."""

from ....events.jobs import LoadJob
from ..databases import Column, Database, Staged, Table, listed
from ..tables.copying import copied_columns, copy_rows, no_rows
from ..tables.merging import has_rows, key_columns, merge, one_row_per_key
from ..tables.widening import append
from .reading import FileRows
from .text_table import BadFile

# The column that says which file a row came from.
FILE_COLUMN = "_file"


class FileTarget:
    """Its methods are called inside one transaction, which may hold several files."""

    def __init__(self, warehouse: Database, table: Table, reader: Database, job: LoadJob) -> None:
        self._warehouse, self._tables, self._table = warehouse, warehouse.tables, table
        self._reader, self._job = reader, job
        self._present = self._tables.columns(table) or []
        # A table that ontick made has no constraints. A person's types are not ours to choose.
        self._is_ours = not self._present or not self._tables.facts(table).has_constraints
        self._is_replaced = False
        self.notes: list[str] = []

    def start_again(self) -> None:
        """The table loses its rows, and if ontick made it, the next file gives it new columns."""
        if self._present:
            self._warehouse.execute(f"DELETE FROM {self._table.sql}")
            self._is_replaced = self._is_ours

    def remove(self, name: str) -> None:
        if self._column(FILE_COLUMN):
            self._warehouse.execute(
                f"DELETE FROM {self._table.sql}"
                f" WHERE {FILE_COLUMN} = {self._warehouse.literal(name)}"
            )

    def add(self, name: str, rows: FileRows) -> int:
        """Returns the number of the file's rows."""
        query = rows.query(self._binding_column)
        if query is None:
            self.notes.append(f"{name} is empty")
            return 0
        columns = self._reader.columns(f"({query})")
        if any(column.name.lower() == FILE_COLUMN for column in columns):
            raise BadFile(f"it has a column {FILE_COLUMN}, which is ontick's name for the file")
        values = ", ".join(
            f"{column.sql} AS {self._reader.quote((self._column(column.name) or column).name)}"
            for column in columns
        )
        self.notes += [f"{name}: {note}" for note in (*rows.notes, *self._differences(columns))]
        count = self._write(f"SELECT {values} FROM ({query})", name)
        self._present, self._is_replaced = self._tables.columns(self._table) or [], False
        return count

    def _differences(self, columns: list[Column]) -> list[str]:
        """Notes on the columns that are new. With them, those that it lacks may be old names."""
        found = {column.name: self._column(column.name) for column in columns}
        if self._is_replaced or not self._present or all(found.values()):
            return []
        lacked = [
            column.name
            for column in self._present
            if column not in found.values() and column.name != FILE_COLUMN
        ]
        added = ", ".join(name for name, column in found.items() if column is None)
        if not any(found.values()):
            raise BadFile(
                f"its columns are {added[:200]}, and {self._table} has none of them. If it lacks a"
                " header, add one. If it is another kind of file, narrow the pattern"
            )
        return [f"it adds {added}" + (f", and lacks {', '.join(lacked)}" if lacked else "")]

    def _write(self, query: str, file: str) -> int:
        warehouse, tables, table = self._warehouse, self._tables, self._table
        name = self._reader.literal(file)
        named = f"(SELECT *, {name} AS {FILE_COLUMN} FROM ({query}))"
        columns = self._reader.columns(named)
        copied = copied_columns(self._reader.copy_source, columns, warehouse.copier)
        wanted = [column.target for column in copied]
        key = key_columns(wanted[:-1], self._job.key)
        if self._is_replaced:
            tables.replace(table, no_rows(wanted), ())
        elif not self._present:
            tables.create(table, no_rows(wanted))
            if key:
                tables.index(table, key)

        if stream := warehouse.copier.streamed(self._reader.copy_source, query):
            select = f"SELECT *, {name} AS {FILE_COLUMN} FROM {stream}"
            held = {(column.name, column.type) for column in tables.columns(table) or ()}
            if not key and all((column.name, column.type) in held for column in wanted):
                return warehouse.execute(f"INSERT INTO {table.sql} ({listed(wanted)}) {select}")
            staged = tables.stage("incoming", select)
        else:
            staged = copy_rows(self._reader, columns, f"FROM {named}", warehouse)
        self.notes += [f"{file}: {note}" for note in self._put(staged, key)]
        return staged.row_count

    def _put(self, staged: Staged, key: list[Column]) -> list[str]:
        # A file's types are only those that its values suggest, so the table's come first.
        kept = self._tables.columns(self._table) or ()
        if not key:
            return append(self._tables, self._table, staged, or_text=False, kept=kept)
        staged = one_row_per_key(self._tables, staged, key_columns(staged.columns, self._job.key))
        # Files are in the order of their names' characters, whatever the database's collation.
        order = staged.columns[-1]._replace(sql=f'{FILE_COLUMN} COLLATE "C"')
        return merge(self._tables, self._table, staged, key, kept=kept, unless_later=order)

    def _column(self, name: str) -> Column | None:
        """The table's column for a file's. Files may differ in the case of their headers."""
        present = () if self._is_replaced else self._present
        same = self._tables.same_name
        return next((each for each in present if same(each.name.lower(), name.lower())), None)

    def _binding_column(self, name: str) -> Column | None:
        """The table's column, in DuckDB's terms. One that has no value yet may take any type."""
        column = self._column(name)
        if column is None:
            return None
        is_open = self._is_ours and self._column(FILE_COLUMN)
        if is_open and not has_rows(self._tables, self._table, f"{column.sql} IS NOT NULL"):
            return None
        return self._reader.copier.column_for(column, self._warehouse.copier)
