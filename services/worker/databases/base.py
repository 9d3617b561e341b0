"""What every adapter can do: run SQL, and read its rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from ....events.jobs import BaseJob
from ....events.sql import STANDARD_QUOTING, Quoting
from ....events.work import Assignment
from ..execution import Execution, RunFailed, Stopped, StopSignal
from .names import Column, Family, listed, split_name
from .placeholders import bind
from .run_times import text_if_repeated, time_text
from .user_sql import enclosed, statements, without_our_sql

if TYPE_CHECKING:
    from .copying import Copier, CopySource
    from .tables import TableStore

BATCH_ROWS = 2000
LEFT_OPEN = "The SQL began a transaction and did not commit it, so it was rolled back"
NEEDS_NO_TRANSACTION = "To run each statement on its own, set transaction: false on a query job."
_ONLY_READ = "Such a connection is for queries, reports, checks, datagroups and a load's source"
# A longer number would be written out in full, and no column holds one.
_MAX_EXPONENT = 1000

Row = tuple[Any, ...]


class RowStream(NamedTuple):
    """A value has a Python type if that holds it exactly, and is else its database's own text.

    JSON stays text, so that its numbers keep every digit.
    """

    columns: Sequence[Column]
    batches: Iterator[list[Row]]


class Database(ABC):
    """One session, in its run's zone. A call raises RunFailed or Stopped, never a driver's error.

    No statement takes parameters, so `%` and `?` in users' SQL mean what they say. The methods
    that write SQL follow the standard, and an adapter overrides those that its database does not.
    """

    # The database's name in messages.
    product: ClassVar[str]
    driver_error: ClassVar[type[Exception]]
    quoting: ClassVar[Quoting] = STANDARD_QUOTING
    # Whether it has constants of the type TIMESTAMP WITH TIME ZONE.
    has_zoned_constants: ClassVar[bool] = True

    def __init__(self, stop: StopSignal) -> None:
        self.stop = stop
        self.in_transaction = False

    @property
    def tables(self) -> "TableStore":
        raise RunFailed(f"ontick cannot keep a table in {self.product}. {_ONLY_READ}")

    @property
    def copier(self) -> "Copier":
        raise RunFailed(
            f"{self.product} can be neither end of an archive, nor a load's target. {_ONLY_READ}"
        )

    @property
    def copy_source(self) -> "CopySource":
        return self.copier

    # Writing SQL.

    def bound(self, sql: str, execution: Execution[BaseJob]) -> str:
        """Users' SQL, with the run's dates and parameters in it."""
        return bind(sql, execution, self)

    def enclosed(self, sql: str, execution: Execution[BaseJob], field: str = "sql") -> str:
        """Users' query or condition, bound, and fit to stand inside a statement of ours."""
        return enclosed(self.bound(sql, execution), field, self.quoting)

    def quote(self, name: str) -> str:
        return '"' + _without_nul(name).replace('"', '""') + '"'

    def relation(self, name: str) -> str:
        """A table or a view to read, from `table` or `schema.table` as a job gives it."""
        return ".".join(self.quote(part) for part in split_name(name) if part)

    def literal(self, text: str) -> str:
        return "'" + _without_nul(text).replace("'", "''") + "'"

    def timestamp(self, at: datetime, run: Assignment) -> str:
        if self.has_zoned_constants and (text := text_if_repeated(at, run)):
            return f"TIMESTAMP WITH TIME ZONE '{text}'"
        return f"TIMESTAMP '{time_text(at, run)}'"

    def array(self, items: Sequence[str]) -> str:
        return f"ARRAY[{', '.join(items)}]"

    def as_integer(self, expression: str) -> str:
        return f"CAST({expression} AS BIGINT)"

    def exact(self, column: Column) -> str:
        """The column, in a form in which text that differs in case or spaces is not equal."""
        return column.sql

    def with_query(self, name: str, columns: Sequence[Column], query: str) -> str:
        """A WITH clause that names an enclosed query and its columns. If possible it runs once."""
        return f"WITH {name}({listed(columns)}) AS MATERIALIZED (SELECT * FROM {query} AS q)"

    def as_text(self, expression: str) -> str:
        return f"CAST({expression} AS TEXT)"

    def column(self, name: str, type: str, family: Family) -> Column:
        return Column(name, type, family, self.quote(name))

    def constant(self, text: str, column: Column) -> str:
        """A value as the user typed it, fit to be compared with the column in its own type.

        A plain cast would not do: it rounds 0.5 for an integer, and drops the hour for a date.
        """
        if column.family == "number":
            return f"({_number(text, column):f})"
        if column.family == "float":
            return f"CAST({self.literal(text)} AS {column.type})"
        if column.family == "time":
            return f"CAST({self.literal(text)} AS TIMESTAMP WITH TIME ZONE)"
        return self.literal(text)

    def runs_backwards(self, column: Column) -> bool:
        """Whether a column of instants is compared by what the session's clocks read at each."""
        return False

    @abstractmethod
    def is_nan(self, column: Column) -> str:
        """A condition that holds where the column is NaN. It is FALSE if the type has no NaN."""

    @abstractmethod
    def can_compare(self, column: Column) -> bool:
        """Whether the column's type has an equality and an order."""

    # Running it.

    @abstractmethod
    def run_script(self, sql: str, *, transaction: bool = True) -> int | None:
        """Runs users' SQL verbatim, and returns the rows that it last returned or changed.

        It is all or nothing, but for what it commits itself. Without `transaction`, each statement
        commits on its own.
        """

    @abstractmethod
    def rows(self, sql: str) -> list[Row]:
        """For our own small queries. Values are the driver's, which may not be exact."""

    @abstractmethod
    def execute(self, sql: str) -> int:
        """Runs one statement of ours, and returns the number of rows that it wrote."""

    @abstractmethod
    def columns(self, relation: str) -> list[Column]:
        """Of a table or an enclosed query, which is not run. A repeated name becomes `name_1`."""

    def value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def aliased(self, query: str) -> str:
        """An enclosed query as an item of FROM, with the names that `columns` gives it."""
        return f"{query} AS ontick_result"

    @contextmanager
    def stream(self, sql: str, batch_rows: int = BATCH_ROWS) -> Iterator[RowStream]:
        """The rows of users' SQL, in bounded memory: of its last statement, if it has several."""
        found = statements(sql, self.quoting)
        if not found:
            raise RunFailed("The SQL has no statement")
        with self.keeping_temporary_tables():
            for statement in found[:-1]:
                self.run_script(statement.text)
            with self._stream(found[-1].text, batch_rows) as result:
                yield result

    def keeping_temporary_tables(self) -> AbstractContextManager[None]:
        """Only within this block is a temporary table sure to outlive its transaction."""
        return nullcontext()

    @contextmanager
    def transaction(self, *, snapshot: bool = False) -> Iterator[None]:
        """With `snapshot`, its statements see one moment. Inside another, it is part of that."""
        if self.in_transaction:
            yield
            return
        with self.guarded():
            self._begin(snapshot)
        self.in_transaction = True
        try:
            yield
            self.stop.check()
        except BaseException:
            with suppress(self.driver_error):
                self._end("ROLLBACK")
            raise
        finally:
            self.in_transaction = False
        try:
            self._end("COMMIT")
        except self.driver_error as error:
            if self._may_have_committed(error):
                message = f"The commit may or may not have taken effect: {self._reason(error)}"
                raise RunFailed(message, in_doubt=True) from None
            raise self.failure(error) from None

    # For adapters.

    @contextmanager
    def guarded(self, *, verbatim: bool = False) -> Iterator[None]:
        """Goes around every use of the driver. `verbatim` says that the SQL is all the user's."""
        self.stop.check()
        try:
            yield
        except self.driver_error as error:
            raise self.failure(error, verbatim=verbatim) from None

    def failure(self, error: Exception, *, verbatim: bool = False) -> Exception:
        if self.stop.requested:
            return Stopped()
        reason = self._reason(error)
        return RunFailed(reason if verbatim else without_our_sql(reason))

    @abstractmethod
    def _stream(self, query: str, batch_rows: int) -> AbstractContextManager[RowStream]: ...

    @abstractmethod
    def _begin(self, snapshot: bool) -> None: ...

    @abstractmethod
    def _end(self, command: str) -> None:
        """Sends COMMIT or ROLLBACK even after a stop order, and raises the driver's errors."""

    @abstractmethod
    def _reason(self, error: Exception) -> str: ...

    @abstractmethod
    def _may_have_committed(self, error: Exception) -> bool: ...


def _number(text: str, column: Column) -> Decimal:
    with suppress(InvalidOperation):
        number = Decimal(text)
        if number.is_finite() and abs(number.adjusted()) <= _MAX_EXPONENT:
            return number
    raise RunFailed(f"{column.name} is {column.type}, and {text[:80]!r} is not a number")


def _without_nul(text: str) -> str:
    # The drivers would end the statement at a NUL.
    if "\0" in text:
        raise RunFailed(f"{text[:80]!r} contains a NUL character, which SQL cannot hold")
    return text
