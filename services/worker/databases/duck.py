"""A session on DuckDB."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from ..execution import RunFailed, StopSignal
from .base import BATCH_ROWS, LEFT_OPEN, Column, Database, Family, Result, Row
from .duck_files import DuckFile, duck_file
from .quoting import Table, split_name
from .user_sql import as_written

if TYPE_CHECKING:
    import pyarrow

# Held, shared, by users' SQL that may write. No table has this name, as no table has a dot first.
SCRIPTS = ".scripts"

_FAMILIES: dict[str, Family] = {"varchar": "text", "boolean": "boolean", "date": "time"}
_FRACTIONS = ("decimal", "float", "double")


@contextmanager
def open_duckdb(path: Path | None, external: bool, stop: StopSignal) -> Iterator["DuckDatabase"]:
    file = duck_file(path)
    with file.session(external, stop) as session, stop.interrupting(session.interrupt):
        database = DuckDatabase(file, session, stop)
        if external:
            # The settings are not locked, so another run may have changed them.
            database.execute("SET SESSION TimeZone = 'UTC'")
        yield database


class DuckDatabase(Database):
    dialect = "duckdb"
    driver_error = duckdb.Error

    def __init__(self, file: DuckFile, session: duckdb.DuckDBPyConnection, stop: StopSignal):
        super().__init__(stop)
        self.file = file
        self.session = session

    def run_script(self, sql: str) -> int | None:
        with self.guarded():
            script = self.session.extract_statements(as_written(sql))
        writes = any(statement.type != duckdb.StatementType.SELECT for statement in script)
        last = None
        with self.file.holding(SCRIPTS, self.stop, shared=True) if writes else nullcontext():
            for statement in script:
                with self.guarded():
                    count = self._count(statement)
                last = last if count is None else count
            try:
                self.session.execute("ROLLBACK")
            except duckdb.Error:
                return last
        raise RunFailed(LEFT_OPEN)

    def _count(self, statement: duckdb.Statement) -> int | None:
        if statement.type == duckdb.StatementType.SELECT:
            # Through Arrow, so that no value becomes a Python object only to be counted.
            return sum(len(batch) for batch in self.arrow_batches(statement.query))
        self.session.execute(statement)
        names = [column[0] for column in self.session.description or ()]
        if names in ([], ["Count"], ["Success"]):
            row = self.session.fetchone() if names == ["Count"] else None
            return row[0] if row else None
        return sum(map(len, iter(lambda: self.session.fetchmany(BATCH_ROWS), [])))

    def arrow_batches(self, query: str) -> Iterator["pyarrow.RecordBatch"]:
        with self.guarded():
            try:
                for batch in self.session.sql(query).to_arrow_reader(BATCH_ROWS):
                    self.stop.check()
                    yield batch
            except OSError as error:
                # How Arrow passes on an error that comes after the first rows.
                raise self._failure(error) from None

    def rows(self, sql: str) -> list[Row]:
        with self.guarded():
            return self.session.execute(sql).fetchall()

    def execute(self, sql: str) -> int:
        rows = self.rows(sql)
        return int(rows[0][0]) if rows else 0

    def columns(self, relation: str) -> list[Column]:
        self.rows(f"SELECT * FROM {relation} AS ontick_result LIMIT 0")
        return self._described()

    def table(self, name: str) -> Table:
        schema, name = split_name(name)
        [(catalog, usual)] = self.rows("SELECT current_database(), current_schema()")
        # To DuckDB, the file's own name before a table means the main schema.
        if schema is None or schema.lower() == catalog.lower():
            schema = usual
        return Table(schema, name, catalog)

    def scratch(self, name: str) -> Table:
        return Table("main", f"ontick_{name}", "temp")

    def exclusive(self, name: str) -> AbstractContextManager[None]:
        return self.file.holding(name.lower(), self.stop)

    def shares_database(self, other: Database) -> bool:
        return isinstance(other, DuckDatabase) and other.file is self.file

    @contextmanager
    def _stream(self, query: str, batch_rows: int) -> Iterator[Result]:
        def fetch() -> list[Row]:
            with self.guarded():
                try:
                    return self.session.fetchmany(batch_rows)
                except (OverflowError, ValueError) as error:
                    raise RunFailed(f"A value is out of range; cast it to text: {error}") from None

        with self.guarded():
            self.session.execute(query)
        yield Result(self._described(), iter(fetch, []))

    def _described(self) -> list[Column]:
        return [
            Column(name, str(kind), "json" if str(kind) == "JSON" else _family(kind.id))
            for name, kind, *_ in self.session.description or ()
        ]

    def _send(self, sql: str) -> None:
        self.session.execute(sql)

    def _reason(self, error: Exception) -> str:
        if isinstance(error, duckdb.PermissionException):
            return f"{error}\nTo allow it, set allow_external_access = true on the connection."
        return str(error)

    def _may_have_committed(self, error: Exception) -> bool:
        return not isinstance(error, duckdb.TransactionException | duckdb.ConstraintException)


def _family(type_id: str) -> Family:
    if type_id.startswith("timestamp"):
        return "time"
    if type_id in _FRACTIONS or type_id.endswith(("int", "integer")):
        return "number"
    return _FAMILIES.get(type_id, "other")
