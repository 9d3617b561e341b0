"""What a session on either database can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, ClassVar, Literal, NamedTuple

from ..execution import RunFailed, Stopped, StopSignal
from .quoting import Table, quote, unquoted
from .user_sql import statements

BATCH_ROWS = 2000
LEFT_OPEN = "The SQL began a transaction and did not commit it, so it was rolled back"

Row = tuple[Any, ...]
# "time" is a date or a timestamp.
Family = Literal["number", "time", "text", "boolean", "json", "other"]


class Column(NamedTuple):
    name: str
    # As the database writes it in a table's definition.
    type: str
    family: Family

    @property
    def sql(self) -> str:
        return quote(self.name)


class Result(NamedTuple):
    """Values are Python's own types. JSON stays text, so that its numbers keep every digit."""

    columns: Sequence[Column]
    batches: Iterator[list[Row]]


def find_column(columns: Sequence[Column], name: str) -> Column | None:
    """By its exact name, or else whatever the case, as unquoted SQL would find it."""
    found = [column for column in columns if column.name == name] or [
        column for column in columns if column.name.lower() == unquoted(name).lower()
    ]
    return found[0] if found else None


class Database(ABC):
    """One session, in UTC. Every call raises RunFailed or Stopped, never the driver's errors.

    No statement takes parameters, so `%` and `?` in users' SQL mean what they say.
    """

    dialect: ClassVar[Literal["duckdb", "postgres"]]
    driver_error: ClassVar[type[Exception]]

    def __init__(self, stop: StopSignal) -> None:
        self.stop = stop

    @abstractmethod
    def run_script(self, sql: str) -> int | None:
        """Runs users' SQL verbatim. Returns the rows that it last returned or changed."""

    @abstractmethod
    def rows(self, sql: str) -> list[Row]: ...

    @abstractmethod
    def execute(self, sql: str) -> int:
        """Runs one statement of ours, and returns the number of rows that it wrote."""

    @abstractmethod
    def columns(self, relation: str) -> list[Column]:
        """Of a table or an enclosed query, which is not run."""

    @abstractmethod
    def table(self, name: str) -> Table:
        """Where `table` or `schema.table` is, or would be made."""

    @abstractmethod
    def scratch(self, name: str) -> Table:
        """The name of a temporary table, which no other session sees and no crash leaves."""

    @abstractmethod
    def exclusive(self, name: str) -> AbstractContextManager[None]:
        """Waits, stoppably, until no other run holds `name` in this database, then holds it."""

    @abstractmethod
    def shares_database(self, other: "Database") -> bool: ...

    @abstractmethod
    def _stream(self, query: str, batch_rows: int) -> AbstractContextManager[Result]: ...

    @abstractmethod
    def _send(self, sql: str) -> None:
        """Runs a statement whether or not a stop was ordered, raising the driver's errors."""

    @abstractmethod
    def _reason(self, error: Exception) -> str: ...

    @abstractmethod
    def _may_have_committed(self, error: Exception) -> bool: ...

    def value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def stream(self, sql: str, batch_rows: int = BATCH_ROWS) -> AbstractContextManager[Result]:
        """The rows of users' SQL, in bounded memory: of its last statement, if it has several."""
        found = statements(sql)
        if not found:
            raise RunFailed("The SQL has no statement")
        for statement in found[:-1]:
            self.run_script(statement)
        return self._stream(found[-1], batch_rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN")
        try:
            yield
            self.stop.check()
        except BaseException:
            with suppress(self.driver_error):
                self._send("ROLLBACK")
            raise
        try:
            self._send("COMMIT")
        except self.driver_error as error:
            if self._may_have_committed(error):
                message = f"The commit may or may not have taken effect: {self._reason(error)}"
                raise RunFailed(message, in_doubt=True) from None
            raise self._failure(error) from None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Goes around every use of the driver."""
        self.stop.check()
        try:
            yield
        except self.driver_error as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> Exception:
        return Stopped() if self.stop.requested else RunFailed(self._reason(error))
