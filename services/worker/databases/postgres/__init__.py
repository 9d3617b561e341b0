"""The adapter for PostgreSQL."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg

from .....events.jobs import BaseJob
from .....infra.settings import Connection
from ...execution import Execution, RunFailed
from . import driver
from .session import PostgresDatabase


@contextmanager
def connect(
    name: str, connection: Connection, execution: Execution[BaseJob]
) -> Iterator[PostgresDatabase]:
    stop = execution.stop
    stop.check()
    try:
        session = _open(name, connection)
    except RunFailed:
        stop.check()
        raise

    def cancel() -> None:
        with suppress(psycopg.Error):
            session.cancel_safe(timeout=5)

    with closing(session), stop.interrupting(cancel):
        yield PostgresDatabase(session, stop, execution.assignment.run_timezone)


@contextmanager
def connect_driver(
    name: str, connection: Connection, base_dir: Path, zone: str | None
) -> Iterator[driver.Connection]:
    with closing(_open(name, connection)) as session:
        if zone:
            session.execute("SELECT set_config('TimeZone', %s, false)", [zone])
        yield session


def _open(name: str, connection: Connection) -> driver.Connection:
    parameters = driver.parameters(name, connection.url.get_secret_value().strip())
    try:
        return psycopg.connect(autocommit=True, prepare_threshold=None, **parameters)
    except psycopg.Error as error:
        reason = driver.without_secrets(str(error), parameters)
        raise RunFailed(f"Could not connect to {name!r}: {reason}") from None
