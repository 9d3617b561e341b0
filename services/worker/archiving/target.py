"""The table that holds the archive: writing a batch to it, and verifying that."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..databases import Column, CopiedColumn, Database, Table, listed
from ..execution import RunFailed
from ..tables.copying import copied_columns, no_rows
from .source import ArchiveSource


class ArchiveTarget:
    def __init__(self, database: Database, table: Table, source: ArchiveSource) -> None:
        self._database, self._tables, self._copier = database, database.tables, database.copier
        self.table = table
        self.superseded = 0
        self._columns = copied_columns(source.copier, source.columns, self._copier)
        self._key = self._columns[source.columns.index(source.key)]
        # The table's own column for each copied one. A table that the user made has their types.
        self._held: dict[CopiedColumn, Column] = {}

    @contextmanager
    def opened(self) -> Iterator[None]:
        """What `store` wrote is on disk once the block has ended."""
        tables, wanted = self._tables, [column.target for column in self._columns]
        # In a transaction of its own, because a change of columns keeps readers out until it ends.
        with tables.writing(self.table):
            if self._provide(self.table, wanted):
                self._copier.add_key(self.table, self._key.target)
        with self._copier.receiving(self.table):
            present = self._database.columns(self.table.sql)
            for column in self._columns:
                self._held[column] = tables.matching(present, column.target) or column.target
            self._incoming = tables.stage("incoming", no_rows(wanted)).table
            yield

    def store(self, batch: bytearray) -> int:
        """Writes the batch's rows, and checks that they read back as they came."""
        database, table = self._database, self.table.sql
        self._copier.clear(self._incoming)
        count = self._copier.load(self._incoming, self._columns, batch)
        self._tables.analyze(self._incoming, [self._key.target])
        with database.transaction():
            self._remove_earlier_copies()
            names = listed(self._held.values())
            values = ", ".join(map(self._value, self._columns))
            database.execute(
                f"INSERT INTO {table} ({names}) SELECT {values} FROM {self._incoming.sql} i"
            )
            self._verify(count)
        return count

    def _remove_earlier_copies(self) -> None:
        """A key may be here already, from a run that did not get to mark, or as it was reused.

        A copy that differs may be all that is left of some row, so it moves to a table of its own.
        """
        database = self._database
        found = f"FROM {self._incoming.sql} i JOIN {self.table.sql} t ON {self._same_key()}"
        [(copies, different)] = database.rows(
            f"SELECT count(*), count(*) FILTER (WHERE NOT ({self._same_row()})) {found}"
        )
        if different:
            columns = database.columns(self.table.sql)
            aside = self._tables.sibling(self.table, "_superseded")
            self._provide(aside, columns)
            self.superseded += database.execute(
                f"INSERT INTO {aside.sql} ({listed(columns)})"
                f" SELECT t.* {found} WHERE NOT ({self._same_row()})"
            )
        if copies:
            database.execute(
                f"DELETE FROM {self.table.sql} t USING {self._incoming.sql} i"
                f" WHERE {self._same_key()}"
            )

    def _verify(self, count: int) -> None:
        key = self._key.target
        tallies = ", ".join(
            f"count(*) FILTER (WHERE NOT ({self._same(column)}))" for column in self._columns
        )
        [(found, keys, *wrong)] = self._database.rows(
            f"SELECT count(*), count(DISTINCT i.{key.sql}), {tallies}"
            f" FROM {self._incoming.sql} i JOIN {self.table.sql} t ON {self._same_key()}"
        )
        if not found == keys == count:
            raise RunFailed(
                f"Verification failed: {count:,} rows were written to {self.table}, but it has "
                f"{found:,} rows for {keys:,} of their keys"
            )
        for column, rows in zip(self._columns, wrong, strict=True):
            if rows:
                raise RunFailed(
                    f"Verification failed: {column.target.name} differs in {rows:,} of {count:,}"
                    f" rows written to {self.table}, where it is {self._held[column].type}"
                    f" (in the source, {column.source.type})"
                )

    def _provide(self, table: Table, columns: Sequence[Column]) -> bool:
        """Sees that the table has these columns. True if it had to be made."""
        present = self._tables.columns(table)
        if present is None:
            self._tables.create(table, no_rows(columns))
        else:
            self._tables.add_missing_columns(table, columns)
        return present is None

    def _value(self, column: CopiedColumn) -> str:
        return f"CAST(i.{column.target.sql} AS {self._held[column].type})"

    def _same_key(self) -> str:
        return f"t.{self._held[self._key].sql} = {self._value(self._key)}"

    def _same_row(self) -> str:
        return " AND ".join(f"({self._same(column)})" for column in self._columns)

    def _same(self, column: CopiedColumn) -> str:
        held = self._held[column]
        return self._copier.same_value(column, held, f"t.{held.sql}", f"i.{column.target.sql}")
