"""A session on PostgreSQL."""

import hashlib
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import psycopg

from ..execution import RunFailed, StopSignal
from . import postgres_driver as driver
from .base import LEFT_OPEN, Column, Database, Family, Result, Row
from .quoting import Table, literal, quote, split_name
from .user_sql import as_written

MAX_NAME_BYTES = 63

_FAMILIES: dict[str, Family] = {
    **dict.fromkeys(("int2", "int4", "int8", "numeric", "float4", "float8"), "number"),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), "time"),
    **dict.fromkeys(("text", "varchar", "bpchar"), "text"),
    **dict.fromkeys(("json", "jsonb"), "json"),
    "bool": "boolean",
}


@contextmanager
def open_postgres(name: str, url: str, stop: StopSignal) -> Iterator["PostgresDatabase"]:
    parameters = driver.parameters(name, url)
    stop.check()
    try:
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **parameters)
    except psycopg.Error as error:
        stop.check()
        reason = _without_secrets(str(error), parameters)
        raise RunFailed(f"Could not connect to {name!r}: {reason}") from None

    def cancel() -> None:
        with suppress(psycopg.Error):
            connection.cancel_safe(timeout=5)

    with closing(connection), stop.interrupting(cancel):
        database = PostgresDatabase(connection, stop)
        with database.guarded():
            driver.prepare(connection)
        yield database


class PostgresDatabase(Database):
    dialect = "postgres"
    driver_error = psycopg.Error

    def __init__(self, connection: driver.Connection, stop: StopSignal) -> None:
        super().__init__(stop)
        self.connection = connection

    def run_script(self, sql: str) -> int | None:
        with self.guarded():
            count = driver.run_counting(self.connection, as_written(sql))
        if self.connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            raise RunFailed(LEFT_OPEN)
        return count

    def rows(self, sql: str) -> list[Row]:
        with self.guarded():
            return self.connection.execute(sql).fetchall()

    def execute(self, sql: str) -> int:
        with self.guarded():
            return max(0, self.connection.execute(sql).rowcount)

    def columns(self, relation: str) -> list[Column]:
        with self.guarded():
            sql = f"SELECT * FROM {relation} AS ontick_result LIMIT 0"
            return self._described(self.connection.execute(sql))

    def table(self, name: str) -> Table:
        schema, name = split_name(name)
        # PostgreSQL would cut the name short, and two jobs could then share a table.
        if any(len(part.encode()) > MAX_NAME_BYTES for part in (schema or "", name)):
            raise RunFailed(f"The table name {name!r} is over PostgreSQL's {MAX_NAME_BYTES} bytes")
        schema = schema or self.value(
            "SELECT coalesce((SELECT nspname FROM pg_class JOIN pg_namespace n"
            f" ON n.oid = relnamespace WHERE pg_class.oid = to_regclass({literal(quote(name))})),"
            " current_schema(), 'public')"
        )
        return Table(schema, name)

    def scratch(self, name: str) -> Table:
        return Table("pg_temp", f"ontick_{name}")

    @contextmanager
    def exclusive(self, name: str) -> Iterator[None]:
        key = int.from_bytes(hashlib.sha256(f"ontick {name}".encode()).digest()[:7])
        self.execute(f"SELECT pg_advisory_lock({key})")
        try:
            yield
        finally:
            # Work that has committed must not fail here; the lock ends with the session anyway.
            with suppress(psycopg.Error):
                self._send(f"SELECT pg_advisory_unlock({key})")

    def shares_database(self, other: Database) -> bool:
        """Two URLs can differ in every part and still lead to one database. Its locks tell."""
        if not isinstance(other, PostgresDatabase):
            return False
        probe = f"SELECT pg_try_advisory_lock({secrets.randbits(62)})"
        return self.value(probe) and not other.value(probe)

    @contextmanager
    def _stream(self, query: str, batch_rows: int) -> Iterator[Result]:
        def fetch() -> list[Row]:
            with self.guarded():
                return cursor.fetchmany(batch_rows)

        cursor = self.connection.cursor("ontick_rows")
        try:
            with self.transaction():
                with self.guarded():
                    cursor.execute(query)
                yield Result(self._described(cursor), iter(fetch, []))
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
            "SELECT format_type(id, modifier), typname"
            f" FROM unnest({_array(oids)}::oid[], {_array(modifiers)})"
            " WITH ORDINALITY t(id, modifier, n) JOIN pg_type ON pg_type.oid = id ORDER BY n"
        )
        return [
            Column(column.name, full, _FAMILIES.get(short, "other"))
            for column, (full, short) in zip(described, types, strict=True)
        ]

    def _send(self, sql: str) -> None:
        self.connection.execute(sql)

    def _reason(self, error: Exception) -> str:
        return str(error).strip()

    def _may_have_committed(self, error: Exception) -> bool:
        return self.connection.closed


def _array(numbers: Sequence[int]) -> str:
    return f"ARRAY[{', '.join(map(str, numbers))}]"


def _without_secrets(message: str, parameters: dict[str, Any]) -> str:
    for name in ("password", "sslpassword"):
        if secret := parameters.get(name):
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
    return message.strip()
