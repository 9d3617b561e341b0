"""What an adapter must do for ontick to keep tables in its database."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from ..execution import RunFailed
from .base import Database
from .names import Column, Table, listed, split_name

# A table's comment that starts like this is ontick's own, and not something that a user attached.
OUR_COMMENT = "Kept by ontick: "


class Staged(NamedTuple):
    """A query's result, held where no reader sees it."""

    table: Table
    columns: list[Column]
    row_count: int


class TableFacts(NamedTuple):
    comment: str | None
    # Whether it has a constraint or a default, which a table made from a query never has.
    has_constraints: bool


class TableStore(ABC):
    """Methods that change a table are called within `writing`."""

    def __init__(self, database: Database) -> None:
        self.database = database

    # Finding tables.

    @abstractmethod
    def locate(self, schema: str | None, name: str) -> Table:
        """Where the table is, or would be made."""

    @abstractmethod
    def same_name(self, one: str, other: str) -> bool: ...

    @abstractmethod
    def facts(self, table: Table) -> TableFacts: ...

    @abstractmethod
    def _is_table(self, table: Table) -> bool | None:
        """None if nothing has that name, and False for a view or the like."""

    def named(self, name: str) -> Table:
        """From `table` or `schema.table`, as a job gives it."""
        return self.locate(*split_name(name))

    def sibling(self, table: Table, suffix: str) -> Table:
        return self.locate(table.schema, table.name + suffix)

    def columns(self, table: Table) -> list[Column] | None:
        """None if there is no such table."""
        is_table = self._is_table(table)
        if is_table is False:
            raise RunFailed(f"{table} is a view, or something else that is not a table")
        return self.database.columns(table.sql) if is_table else None

    def matching(self, columns: Sequence[Column], column: Column) -> Column | None:
        """The one of `columns` that has the name of `column`."""
        return next((other for other in columns if self.same_name(other.name, column.name)), None)

    # Writing rows.

    @abstractmethod
    def writing(self, *tables: Table) -> AbstractContextManager[None]:
        """A transaction that waits, stoppably, until no other run is writing these tables.

        It sees all that those runs committed. A missing schema is made.
        """

    @abstractmethod
    def stage(self, name: str, select: str) -> Staged:
        """Fills a temporary table, which no other session sees and no crash leaves behind."""

    @abstractmethod
    def stage_together(self, selects: Mapping[str, str]) -> list[Staged]:
        """Stages each query under its name. They all see the same moment."""

    @abstractmethod
    def replace(self, table: Table, select: str, kept: Collection[Column]) -> int:
        """Gives an existing table the query's rows and columns, and returns the number of rows.

        Of its other columns only `kept` stay. Its comment may be lost, if it is ours.
        """

    @abstractmethod
    def replace_staged(self, table: Table, staged: Staged, kept: Collection[Column]) -> int:
        """As `replace`, for one of several tables: it blocks no reader unless columns change."""

    def create(self, table: Table, select: str) -> Staged:
        count = self.database.execute(f"CREATE TABLE {table.sql} AS {select}")
        return Staged(table, self.database.columns(table.sql), count)

    def analyze(self, table: Table, columns: Sequence[Column]) -> None:
        """Prepares for a join on these columns of a table that has just been filled."""
        return

    def index(self, table: Table, key: Sequence[Column]) -> None:
        """Makes a key quick to find, if that takes an index. The key may hold NULLs."""
        return

    def equal_or_both_null(self, one: str, other: str) -> str:
        """A condition on two values of one type, on which large tables can be joined."""
        return f"{one} IS NOT DISTINCT FROM {other}"

    def insert(self, table: Table, staged: Staged) -> int:
        names = listed(staged.columns)
        self.database.execute(
            f"INSERT INTO {table.sql} ({names}) SELECT {names} FROM {staged.table.sql}"
        )
        return staged.row_count

    def set_comment(self, table: Table, comment: str) -> None:
        self.database.execute(f"COMMENT ON TABLE {table.sql} IS {self.database.literal(comment)}")

    # Changing columns.

    @abstractmethod
    def common_types(self, old: Column, new: Column) -> list[str]:
        """Types that may hold the values of two columns of like families, the best first."""

    @abstractmethod
    def holds_throughout(self, table: Table, condition: str) -> bool:
        """Whether every row meets a condition built with `checked_cast`."""

    @abstractmethod
    def checked_cast(self, expression: str, type: str) -> str:
        """A cast that, in `holds_throughout`, does not end the transaction if it fails."""

    def add_missing_columns(self, table: Table, wanted: Sequence[Column]) -> None:
        present = self.database.columns(table.sql)
        for column in wanted:
            if self.matching(present, column) is None:
                self.database.execute(f"ALTER TABLE {table.sql} ADD {column.sql} {column.type}")

    def change_types(self, table: Table, values: Mapping[Column, str]) -> None:
        """Gives each column its `type`, and the value of an expression over the old row."""
        with self._dependents_set_aside(table, list(values)):
            for column, value in values.items():
                self.database.execute(
                    f"ALTER TABLE {table.sql} ALTER {column.sql} TYPE {column.type} USING {value}"
                )

    # For adapters.

    def _dependents_set_aside(
        self, table: Table, columns: Sequence[Column]
    ) -> AbstractContextManager[None]:
        """Within the block, no view keeps these columns from changing."""
        return nullcontext()

    def _empty_and_reshape(
        self, table: Table, wanted: Sequence[Column], kept: Collection[Column]
    ) -> dict[Column, str]:
        """Deletes the rows, and adds and drops columns. Returns the types left to change."""
        old = self.database.columns(table.sql)
        self.database.execute(f"DELETE FROM {table.sql}")
        self.add_missing_columns(table, wanted)
        changes = {}
        for column in old:
            new = self.matching(wanted, column)
            if new is None and column not in kept:
                self.database.execute(f"ALTER TABLE {table.sql} DROP {column.sql}")
            elif new is not None and new.type != column.type:
                changes[new] = "NULL"
        return changes
