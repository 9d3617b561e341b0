"""A session on DuckDB."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from typing import TYPE_CHECKING

import duckdb
from duckdb.sqltypes import DuckDBPyType

from .....events.sql import scan
from ...execution import RunFailed, StopSignal
from ..base import BATCH_ROWS, LEFT_OPEN, NEEDS_NO_TRANSACTION, Database, Row, RowStream
from ..copying import Copier
from ..names import Column
from ..tables import TableStore
from ..user_sql import as_written
from . import values
from .files import SCRIPTS, DuckFile

if TYPE_CHECKING:
    import pyarrow

# A PIVOT is several statements to DuckDB.
_QUERIES = (duckdb.StatementType.SELECT, duckdb.StatementType.MULTI)
# DuckDB refuses these in a transaction that has written, so they follow the script's commit.
_AFTER_THE_COMMIT = ("CHECKPOINT", "FORCE", "DETACH")
_REFUSED_IN_A_TRANSACTION = ("Cannot CHECKPOINT", "single attached database", "Cannot detach")


class DuckDatabase(Database):
    product = "DuckDB"
    driver_error = duckdb.Error

    def __init__(self, file: DuckFile, session: duckdb.DuckDBPyConnection, stop: StopSignal):
        super().__init__(stop)
        self.file = file
        self.session = session

    @property
    def tables(self) -> TableStore:
        from .tables import DuckTableStore

        return DuckTableStore(self)

    @property
    def copier(self) -> Copier:
        from .copying import DuckCopier

        return DuckCopier(self)

    def constant(self, text: str, column: Column) -> str:
        if column.type in ("TIMESTAMP_NS", "TIMESTAMPTZ_NS"):
            return f"CAST(CAST({self.literal(text)} AS TIMESTAMPTZ_NS) AS {column.type})"
        if column.family in ("enum", "boolean", "other"):
            return f"CAST({self.literal(text)} AS {column.type})"
        return super().constant(text, column)

    def is_nan(self, column: Column) -> str:
        return f"isnan({column.sql})" if column.family == "float" else "FALSE"

    def can_compare(self, column: Column) -> bool:
        return column.type not in ("JSON", "VARIANT", '"NULL"') and "GEOMETRY" not in column.type

    def run_script(self, sql: str, *, transaction: bool = True) -> int | None:
        with self.guarded(verbatim=True):
            script = self.session.extract_statements(as_written(sql))
        writes = any(statement.type != duckdb.StatementType.SELECT for statement in script)
        together = len(script) if transaction and writes else 0
        while together and _first_word(script[together - 1]) in _AFTER_THE_COMMIT:
            together -= 1
        with self.file.locked(SCRIPTS, self.stop, shared=True) if writes else nullcontext():
            try:
                counts = self._run_atomically(script[:together]) if together else []
                counts += map(self._run_counting, script[together:])
            finally:
                left_open = writes and self._roll_back()
        if left_open:
            raise RunFailed(LEFT_OPEN)
        return next((count for count in reversed(counts) if count is not None), None)

    def _run_atomically(self, script: Sequence[duckdb.Statement]) -> list[int | None]:
        """Runs statements as PostgreSQL runs those of one message.

        A transaction is begun for them. The script's own BEGIN takes that transaction over, and
        after its own COMMIT or ROLLBACK another is begun for the statements that remain.
        """
        if len(script) == 1:
            return [self._run_counting(script[0])]
        counts = []
        begun_by: str | None = None
        for statement in script:
            if begun_by is None:
                self.execute("BEGIN")
                begun_by = "ontick"
            if statement.type != duckdb.StatementType.TRANSACTION:
                counts.append(self._run_counting(statement))
            elif _first_word(statement) in ("BEGIN", "START"):
                begun_by = "the script"
            else:
                self._run_counting(statement)
                begun_by = None
        if begun_by == "ontick":
            self.execute("COMMIT")
        return counts

    def _roll_back(self) -> bool:
        """False if no transaction was open."""
        with suppress(duckdb.Error):
            self.session.execute("ROLLBACK")
            return True
        return False

    def _run_counting(self, statement: duckdb.Statement) -> int | None:
        if statement.type == duckdb.StatementType.SELECT:
            # Through Arrow, so that no value becomes a Python object only to be counted.
            return sum(len(batch) for batch in self.arrow_batches(statement.query, verbatim=True))
        with self.guarded(verbatim=True):
            self.session.execute(statement)
            names = [column[0] for column in self.session.description or ()]
            # TRUNCATE has no count in other databases, and a run's count is the same in all.
            if names in ([], ["Success"]) or _first_word(statement) == "TRUNCATE":
                return None
            if names == ["Count"]:
                row = self.session.fetchone()
                return row[0] if row else None
            return sum(map(len, iter(lambda: self.session.fetchmany(BATCH_ROWS), [])))

    def arrow_batches(
        self, query: str, *, verbatim: bool = False
    ) -> Iterator["pyarrow.RecordBatch"]:
        with self.guarded(verbatim=verbatim):
            try:
                for batch in self.session.sql(query).to_arrow_reader(BATCH_ROWS):
                    self.stop.check()
                    yield batch
            except OSError as error:
                # Arrow raises OSError for a query that fails after its first rows.
                raise self.failure(error, verbatim=verbatim) from None

    def rows(self, sql: str) -> list[Row]:
        with self.guarded():
            return self.session.execute(sql).fetchall()

    def execute(self, sql: str) -> int:
        rows = self.rows(sql)
        return int(rows[0][0]) if rows else 0

    def columns(self, relation: str) -> list[Column]:
        self.rows(f"SELECT * FROM {relation} AS ontick_result LIMIT 0")
        return [self._column(name, type) for name, type, *_ in self.session.description or ()]

    def _column(self, name: str, type: DuckDBPyType) -> Column:
        return self.column(name, str(type), values.family(type))

    @contextmanager
    def _stream(self, query: str, batch_rows: int) -> Iterator[RowStream]:
        with self.guarded(verbatim=True):
            relation: duckdb.DuckDBPyRelation | None = self.session.sql(query)
            if relation is None:
                yield RowStream([], iter(()))
                return
            columns = list(map(self._column, relation.columns, relation.types))
            conversions = list(map(values.conversion, relation.types))
            fetched = ", ".join(
                f"CAST(#{position} AS {conversion.type})" if conversion else f"#{position}"
                for position, conversion in enumerate(conversions, 1)
            )
            is_query = self.session.extract_statements(query)[-1].type in _QUERIES
        if is_query:
            with self.guarded():
                self.session.execute(f"SELECT {fetched} FROM (\n{query}\n) AS ontick_result")
        else:
            # Any other statement, such as one with RETURNING, has run, and DuckDB holds its rows.
            held = relation.project(fetched).iter_rows()

        def fetch() -> list[Row]:
            with self.guarded():
                if is_query:
                    rows = self.session.fetchmany(batch_rows)
                else:
                    rows = list(islice(held, batch_rows))
            if not rows or not any(conversions):
                return rows
            converted = (
                [None if value is None else conversion.read(value) for value in column]
                if conversion
                else column
                for conversion, column in zip(conversions, zip(*rows, strict=True), strict=True)
            )
            return list(zip(*converted, strict=True))

        yield RowStream(columns, iter(fetch, []))

    def _begin(self, snapshot: bool) -> None:
        # Every DuckDB transaction sees one moment.
        self.session.execute("BEGIN")

    def _end(self, command: str) -> None:
        self.session.execute(command)

    def _reason(self, error: Exception) -> str:
        reason = str(error)
        if isinstance(error, duckdb.PermissionException):
            return f"{reason}\nTo allow it, set allow_external_access = true on the connection."
        if any(words in reason for words in _REFUSED_IN_A_TRANSACTION):
            return f"{reason}\n{NEEDS_NO_TRANSACTION}"
        if "not supported in storage versions" in reason:
            return (
                f"{reason}\nontick makes files that DuckDB 1.0 can read. Cast the column to another"
                " type, or give the connection a file that a newer DuckDB made."
            )
        return reason

    def _may_have_committed(self, error: Exception) -> bool:
        return not isinstance(error, duckdb.TransactionException | duckdb.ConstraintException)


def _first_word(statement: duckdb.Statement) -> str:
    return next((token.text for token in scan(statement.query) if token.text != ";"), "")
