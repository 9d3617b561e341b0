"""The table that holds the archive: writing a batch to it, and verifying that."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from ..databases import Column, Database
from ..databases.quoting import Table, quote_all
from ..execution import RunFailed
from ..tables.catalog import add_missing_columns, claimed, existing_columns, namesake, sibling
from .source import Source
from .types import Field, carry


class Target(ABC):
    def __init__(self, database: Database, table: Table, source: Source) -> None:
        self.database = database
        self.table = table
        self.superseded = 0
        self._incoming = database.scratch("incoming")
        self._fields = [
            carry(column, source.database.dialect, database.dialect) for column in source.columns
        ]
        self._key = self._fields[source.columns.index(source.key)]
        # The table's own column for each field. A table that the user made has the user's types.
        self._held: dict[Field, Column] = {}

    @contextmanager
    def opened(self) -> Iterator[None]:
        database = self.database
        with claimed(database, self.table), self._writing():
            with database.transaction():
                wanted = [field.kept for field in self._fields]
                if self._provide(self.table, wanted):
                    self._index()
            present = database.columns(self.table.sql)
            for field in self._fields:
                self._held[field] = namesake(database, present, field.kept) or field.kept
            database.execute(f"CREATE TEMPORARY TABLE {self._incoming.sql} ({_listed(wanted)})")
            yield

    def store(self, batch: bytearray) -> int:
        """Commits the batch's rows once they read back as they came. Returns their number."""
        database, table = self.database, self.table.sql
        database.execute(f"TRUNCATE {self._incoming.sql}")
        count = self._load(batch)
        with database.transaction():
            self._clear_way()
            names = quote_all(column.name for column in self._held.values())
            values = ", ".join(map(self._value, self._fields))
            database.execute(
                f"INSERT INTO {table} ({names}) SELECT {values} FROM {self._incoming.sql} i"
            )
            self._verify(count)
        return count

    def _clear_way(self) -> None:
        """Removes copies made before, by a run that did not get to mark them or of a reused key.

        One that differs may be all that is left of some row, so it moves to a table of its own.
        """
        database = self.database
        found = f"FROM {self._incoming.sql} i JOIN {self.table.sql} t ON {self._same_key()}"
        [(copies, different)] = database.rows(
            f"SELECT count(*), count(*) FILTER (WHERE NOT ({self._same_row()})) {found}"
        )
        if different:
            columns = database.columns(self.table.sql)
            aside = sibling(database, self.table, "_superseded")
            self._provide(aside, columns)
            self.superseded += database.execute(
                f"INSERT INTO {aside.sql} ({quote_all(column.name for column in columns)})"
                f" SELECT t.* {found} WHERE NOT ({self._same_row()})"
            )
        if copies:
            database.execute(
                f"DELETE FROM {self.table.sql} t USING {self._incoming.sql} i"
                f" WHERE {self._same_key()}"
            )

    def _verify(self, count: int) -> None:
        key = self._key.kept
        tallies = ", ".join(
            f"count(*) FILTER (WHERE NOT ({self._same(field)}))" for field in self._fields
        )
        [(found, keys, *wrong)] = self.database.rows(
            f"SELECT count(*), count(DISTINCT i.{key.sql}), {tallies}"
            f" FROM {self._incoming.sql} i JOIN {self.table.sql} t ON {self._same_key()}"
        )
        if not found == keys == count:
            raise RunFailed(
                f"Verification failed: {count:,} rows were written to {self.table}, but it has "
                f"{found:,} rows for {keys:,} of their keys"
            )
        for field, rows in zip(self._fields, wrong, strict=True):
            if rows:
                raise RunFailed(
                    f"Verification failed: {field.kept.name} differs in {rows:,} of {count:,} rows"
                    f" written to {self.table}, where it is {self._held[field].type}"
                    f" (in the source, {field.source.type})"
                )

    def _provide(self, table: Table, columns: list[Column]) -> bool:
        """Sees that the table has these columns. True if it had to be made."""
        present = existing_columns(self.database, table)
        if present is None:
            self.database.execute(f"CREATE TABLE {table.sql} ({_listed(columns)})")
        else:
            add_missing_columns(self.database, table, present, columns)
        return present is None

    def _value(self, field: Field) -> str:
        return f"CAST(i.{field.kept.sql} AS {self._held[field].type})"

    def _same_key(self) -> str:
        return f"t.{self._held[self._key].sql} = {self._value(self._key)}"

    def _same_row(self) -> str:
        return " AND ".join(f"({self._same(field)})" for field in self._fields)

    def _same(self, field: Field) -> str:
        held = self._held[field]
        return self._equal(field, held, f"t.{held.sql}", f"i.{field.kept.sql}")

    @abstractmethod
    def _writing(self) -> AbstractContextManager[None]:
        """Sets the session up for a long series of batches."""

    @abstractmethod
    def _index(self) -> None:
        """Makes the keys of a new table quick to find."""

    @abstractmethod
    def _load(self, batch: bytearray) -> int:
        """Fills the table of incoming rows, and returns their number."""

    @abstractmethod
    def _equal(self, field: Field, held: Column, stored: str, sent: str) -> str:
        """SQL, never NULL, for whether a stored value is the one that was sent."""


def _listed(columns: list[Column]) -> str:
    return ", ".join(f"{column.sql} {column.type}" for column in columns)
