"""The adapter for PostgreSQL."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import psycopg

from .....events.jobs import BaseJob, QueryJob
from .....infra.settings import Connection
from ...execution import Execution, RunFailed
from ..plain_queries import is_plain_query
from . import driver
from .idle_sessions import IdleSessions, Owner, PostgresSession
from .session import PostgresDatabase

_idle = IdleSessions()


@contextmanager
def connect(
    name: str, connection: Connection, execution: Execution[BaseJob]
) -> Iterator[PostgresDatabase]:
    stop, reuses = execution.stop, is_plain_query(execution)
    owner = Owner(execution.org, name, connection.url.get_secret_value())
    stop.check()
    database = (_reused(owner, execution) if reuses else None) or _new(owner, connection, execution)
    is_clean = False
    try:
        with stop.interrupting(partial(_cancel, database.connection)):
            yield database
            is_clean = reuses and database.discard_all()
    finally:
        # A request to cancel may still be on its way to the server, and would hit the next run.
        if is_clean and not stop.requested:
            _idle.keep(database.session)
        else:
            database.connection.close()
        if isinstance(execution.job, QueryJob) and not reuses:
            # It may have changed what a session gets at sign-in, as ALTER ROLE does.
            _idle.outdate(owner.url)


@contextmanager
def connect_driver(
    name: str, connection: Connection, base_dir: Path, zone: str | None
) -> Iterator[driver.Connection]:
    with closing(_open(name, connection)) as session:
        if zone:
            session.execute("SELECT set_config('TimeZone', %s, false)", [zone])
        yield session


def _reused(owner: Owner, execution: Execution[BaseJob]) -> PostgresDatabase | None:
    """Setting a session up shows whether it is alive, before any of the run's SQL is sent."""
    while session := _idle.take(owner):
        with suppress(RunFailed):
            return _set_up(session, execution)
    return None


def _new(owner: Owner, connection: Connection, execution: Execution[BaseJob]) -> PostgresDatabase:
    _idle.make_room(owner.url)
    try:
        opened = _open(owner.connection_name, connection)
    except RunFailed:
        execution.stop.check()
        raise
    return _set_up(PostgresSession(owner, opened), execution)


def _set_up(session: PostgresSession, execution: Execution[BaseJob]) -> PostgresDatabase:
    try:
        with execution.stop.interrupting(partial(_cancel, session.connection)):
            return PostgresDatabase(session, execution.stop, execution.assignment.run_timezone)
    except BaseException:
        session.connection.close()
        raise


def _cancel(connection: driver.Connection) -> None:
    with suppress(psycopg.Error):
        connection.cancel_safe(timeout=5)


def _open(name: str, connection: Connection) -> driver.Connection:
    parameters = driver.parameters(name, connection.url.get_secret_value().strip())
    try:
        return psycopg.connect(autocommit=True, prepare_threshold=None, **parameters)
    except psycopg.Error as error:
        reason = driver.without_secrets(str(error), parameters)
        raise RunFailed(f"Could not connect to {name!r}: {reason}") from None
