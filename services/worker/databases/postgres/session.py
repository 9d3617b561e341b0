"""A session on PostgreSQL, reached directly or through a pooler such as PgBouncer.

A pooler in transaction mode lends a server process for one transaction at a time. So settings,
locks and temporary tables must not outlive a transaction there: the next one would not find them,
and some other client would.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from ...execution import RunFailed, StopSignal
from ..base import LEFT_OPEN, NEEDS_NO_TRANSACTION, Database, Row, RowStream
from ..copying import Copier
from ..names import Column, listed
from ..tables import TableStore
from ..user_sql import as_written, statements
from . import driver, values
from .idle_sessions import PostgresSession

MAX_NAME_BYTES = 63

# Whatever the server's defaults, values are written in full and in one form. PgBouncer remembers
# the zone and the first group for each of its clients, so those can be set even behind it.
_POOLED_SETTINGS = {"DateStyle": "'ISO'", "standard_conforming_strings": "on"}
_SETTINGS = _POOLED_SETTINGS | {
    "IntervalStyle": "'postgres'",
    "extra_float_digits": "3",
    "bytea_output": "'hex'",
    "default_transaction_isolation": "'read committed'",
    "cursor_tuple_fraction": "1",
}
# With this, the query of a killed worker ends and frees its locks. Not every server has it.
_CHECK_THE_CLIENT = {"client_connection_check_interval": "'1s'"}
_TRANSACTION_WORDS = {"BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT"}


class PostgresDatabase(Database):
    product = "PostgreSQL"
    driver_error = psycopg.Error

    def __init__(self, session: PostgresSession, stop: StopSignal, zone: str | None) -> None:
        super().__init__(stop)
        self.session, self.connection = session, session.connection
        self.keeps_temporary_tables = False
        in_zone = {"TimeZone": self.literal(zone or "UTC")}
        is_new = session.is_pooled is None
        with self.guarded():
            if is_new:
                _get_to_know(session)
            self.is_pooled = bool(session.is_pooled)
            settings = (
                _SETTINGS | in_zone | (_CHECK_THE_CLIENT if session.checks_the_client else {})
            )
            set_up = _set("SESSION", _POOLED_SETTINGS | in_zone if self.is_pooled else settings)
            # DISCARD ALL leaves the seed of random() as the last run set it.
            reseed = "" if is_new else f"; SELECT setseed({random.uniform(-1, 1)})"
            driver.run_counting(self.connection, set_up + reseed)
        self._local_settings = _set("LOCAL", settings) if self.is_pooled else ""

    def discard_all(self) -> bool:
        """Whether the session is fit for another run. A pooler does the reusing itself."""
        with suppress(psycopg.Error):
            if not self.is_pooled:
                driver.run_counting(self.connection, "DISCARD ALL")
                return True
        return False

    @property
    def tables(self) -> TableStore:
        from .tables import PostgresTableStore

        return PostgresTableStore(self)

    @property
    def copier(self) -> Copier:
        from .copying import PostgresCopier

        return PostgresCopier(self)

    def array(self, items: Sequence[str]) -> str:
        # An empty ARRAY[] has no type, whereas this takes the type of what it meets.
        return super().array(items) if items else "'{}'"

    def constant(self, text: str, column: Column) -> str:
        if column.type == "money" and text.lstrip("-").replace(".", "", 1).isdigit():
            # By way of a number, because money's own text follows the server's locale.
            return f"CAST(CAST({self.literal(text)} AS numeric) AS money)"
        # A composite type needs the cast. One with a length or a precision would cut the value.
        if column.family == "other" and "(" not in column.type:
            return f"CAST({self.literal(text)} AS {column.type})"
        return super().constant(text, column)

    def is_nan(self, column: Column) -> str:
        has_nan = column.family == "float" or column.type.partition("(")[0] == "numeric"
        return f"{column.sql} = 'NaN'" if has_nan and "[" not in column.type else "FALSE"

    def can_compare(self, column: Column) -> bool:
        if column.family not in ("json", "other"):
            return True
        # Whether an anonymous record can be sorted is known only once it has a value.
        if column.type.startswith("record"):
            return False
        return self.try_rows(f"SELECT CAST(NULL AS {column.type}) ORDER BY 1") is not None

    def run_script(self, sql: str, *, transaction: bool = True) -> int | None:
        # The statements of one message are one transaction, unless they say otherwise.
        messages = [as_written(sql)] if transaction else [each.text for each in statements(sql)]
        # One statement stays outside a transaction of ours, because it may be a VACUUM.
        wrapped = self.is_pooled and (
            self.keeps_temporary_tables or (transaction and _is_plain_script(sql))
        )
        with (
            self.keeping_temporary_tables() if wrapped else nullcontext(),
            self.transaction() if wrapped else nullcontext(),
        ):
            counts = []
            for message in messages:
                with self.guarded(verbatim=True):
                    counts.append(driver.run_counting(self.connection, message))
        if not wrapped and self.connection.info.transaction_status != TransactionStatus.IDLE:
            raise RunFailed(LEFT_OPEN)
        return next((count for count in reversed(counts) if count is not None), None)

    def rows(self, sql: str) -> list[Row]:
        return self._run(sql).fetchall()

    def execute(self, sql: str) -> int:
        return max(0, self._run(sql).rowcount)

    def try_rows(self, sql: str) -> list[Row] | None:
        """None if a value or a type makes the query fail, which then ends no transaction."""
        with self.transaction(), self.guarded():
            self.connection.execute("SAVEPOINT ontick_attempt")
            try:
                return self.connection.execute(sql).fetchall()
            except (psycopg.DataError, psycopg.ProgrammingError, psycopg.NotSupportedError):
                self.connection.execute("ROLLBACK TO ontick_attempt")
                return None

    def _run(self, sql: str) -> psycopg.Cursor[Row]:
        with self.transaction() if self.is_pooled else nullcontext(), self.guarded():
            return self.connection.execute(sql)

    def columns(self, relation: str) -> list[Column]:
        named: dict[str, Column] = {}
        described = self._run(f"SELECT * FROM {relation} AS ontick_result LIMIT 0")
        for column in self._described(described):
            name, repeat = column.name, 0
            while name in named:
                repeat += 1
                stem = column.name.encode()[: MAX_NAME_BYTES - 6].decode(errors="ignore")
                name = f"{stem}_{repeat}"
            named[name] = self.column(name, column.type, column.family)
        return list(named.values())

    def aliased(self, query: str) -> str:
        names = listed(self.columns(query))
        return super().aliased(query) + (f"({names})" if names else "")

    @contextmanager
    def keeping_temporary_tables(self) -> Iterator[None]:
        """Behind a pooler some transaction is always open here, so the server process stays."""
        if self.keeps_temporary_tables:
            yield
            return
        self.keeps_temporary_tables = True
        try:
            yield
        finally:
            self.keeps_temporary_tables = False
            if self.is_pooled:
                with suppress(psycopg.Error):
                    self.connection.execute("ROLLBACK; DISCARD TEMP")

    @contextmanager
    def _stream(self, query: str, batch_rows: int) -> Iterator[RowStream]:
        def fetch() -> list[Row]:
            with self.guarded():
                return cursor.fetchmany(batch_rows)

        cursor = self.connection.cursor("ontick_rows")
        try:
            with self.transaction():
                with self.guarded():
                    # On a line of its own, as `enclosed` puts it, apart from the DECLARE before it.
                    cursor.execute(f"\n{query}")
                yield RowStream(self._described(cursor), iter(fetch, []))
        finally:
            with suppress(psycopg.Error):
                cursor.close()

    def _described(self, cursor: psycopg.Cursor[Any]) -> list[Column]:
        result, described = cursor.pgresult, cursor.description
        if result is None or not described:
            return []
        oids = [result.ftype(index) for index in range(result.nfields)]
        modifiers = [result.fmod(index) for index in range(result.nfields)]
        types = self.rows(
            "SELECT format_type(id, modifier), typname, typtype = 'e'"
            f" FROM unnest({_array(oids)}::oid[], {_array(modifiers)})"
            " WITH ORDINALITY t(id, modifier, n) JOIN pg_type ON pg_type.oid = id ORDER BY n"
        )
        return [
            self.column(column.name, full, "enum" if enum else values.FAMILIES.get(short, "other"))
            for column, (full, short, enum) in zip(described, types, strict=True)
        ]

    def _begin(self, snapshot: bool) -> None:
        begin = f"BEGIN ISOLATION LEVEL {'REPEATABLE READ' if snapshot else 'READ COMMITTED'}"
        if self._holds_the_process and self.connection.info.transaction_status:
            begin = f"ROLLBACK; {begin}"
        self.connection.execute(f"{begin}; {self._local_settings}")

    def _end(self, command: str) -> None:
        # In one message, so that the pooler never sees the session outside a transaction.
        self.connection.execute(f"{command}; BEGIN" if self._holds_the_process else command)

    @property
    def _holds_the_process(self) -> bool:
        return self.is_pooled and self.keeps_temporary_tables

    def _reason(self, error: Exception) -> str:
        reason = str(error).strip()
        needs_none = (
            psycopg.errors.ActiveSqlTransaction,
            psycopg.errors.InvalidTransactionTermination,
        )
        return f"{reason}\n{NEEDS_NO_TRANSACTION}" if isinstance(error, needs_none) else reason

    def _may_have_committed(self, error: Exception) -> bool:
        return self.connection.closed


def _get_to_know(session: PostgresSession) -> None:
    connection = session.connection
    values.register_loaders(connection)
    # A pooler makes up the process id that it announces.
    [(process_id,)] = connection.execute("SELECT pg_backend_pid()")
    session.is_pooled = process_id != connection.info.backend_pid
    with suppress(psycopg.errors.UndefinedObject, psycopg.errors.InvalidParameterValue):
        connection.execute(f"{_set('LOCAL', _CHECK_THE_CLIENT)}; SELECT")
        session.checks_the_client = True


def _set(scope: str, settings: dict[str, str]) -> str:
    return "; ".join(f"SET {scope} {name} = {value}" for name, value in settings.items())


def _is_plain_script(sql: str) -> bool:
    """Whether it has several statements, none of which begins or ends a transaction."""
    first_words = [statement.words[0] for statement in statements(sql)]
    return len(first_words) > 1 and _TRANSACTION_WORDS.isdisjoint(first_words)


def _array(numbers: Sequence[int]) -> str:
    return f"ARRAY[{', '.join(map(str, numbers))}]"
