"""What an adapter must do for rows to be copied from and to its database, exactly.

Rows travel in batches of CSV, as PostgreSQL's COPY writes it. Each value is its database's own
text, which loses nothing; bytes are `\\x` and hexadecimal digits; NULL is an empty field with no
quotes. Types travel by PostgreSQL's names, so an adapter needs to know of no other adapter.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from ..execution import RunFailed
from .names import Column, Table


class NeedsMemory(RunFailed):
    """The rows did not fit in what `receiving` allows. It will not hold this table down again."""


class CopiedColumn(NamedTuple):
    source: Column
    # The same column in the target's database, with a type that holds its values unchanged.
    target: Column


class CopySource(ABC):
    @abstractmethod
    def portable_type(self, column: Column) -> str:
        """The column's type by PostgreSQL's name, or `text` if other databases have none such."""

    @abstractmethod
    def read(self, columns: Sequence[Column], rows: str, batch_bytes: int) -> Iterator[bytearray]:
        """`rows` is a query from its FROM on."""


class Copier(CopySource):
    # As an archive's source.

    @abstractmethod
    def is_unique(self, table: Table, column: Column) -> bool:
        """Whether the database keeps this column alone from repeating a value."""

    @abstractmethod
    def row_version(self, table: Table, columns: Sequence[Column]) -> str:
        """SQL for something that differs whenever the content of these columns does."""

    @abstractmethod
    def marking(self, table: Table, ledger: Table) -> AbstractContextManager[None]:
        """A transaction for an UPDATE from `ledger`, in which no row changes after its check."""

    # As the target.

    @abstractmethod
    def shares_database(self, other: CopySource) -> bool: ...

    @abstractmethod
    def column_for(self, column: Column, source: CopySource) -> Column:
        """A column that holds the values of the source's unchanged, if need be as their text."""

    @abstractmethod
    def receiving(self, table: Table) -> AbstractContextManager[None]:
        """Keeps other runs from writing the table during a long series of transactions.

        They are all on disk when the block ends, and may not be committed before then.
        """

    @abstractmethod
    def add_key(self, table: Table, column: Column) -> None:
        """Makes the keys of a new table quick to find."""

    @abstractmethod
    def load(self, table: Table, columns: Sequence[CopiedColumn], batch: bytearray) -> int:
        """Adds a batch's rows to a table that has just these columns, and returns their number.

        A value that its column cannot hold fails the run, with the column's name.
        """

    def streamed(self, source: CopySource, query: str) -> str | None:
        """An item of FROM that gives the rows of the source's query, to one statement.

        None if this database cannot take them so, and they must come in batches.
        """
        return None

    @abstractmethod
    def clear(self, table: Table) -> None:
        """Empties a temporary table between batches, and frees the last one's memory."""

    @abstractmethod
    def same_value(self, column: CopiedColumn, held: Column, stored: str, sent: str) -> str:
        """SQL, never NULL, for whether a value stored in the type of `held` is the one sent."""
