"""The adapter for PostgreSQL."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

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
    parameters = driver.parameters(name, connection.url.get_secret_value().strip())
    stop = execution.stop
    stop.check()
    try:
        session = psycopg.connect(autocommit=True, prepare_threshold=None, **parameters)
    except psycopg.Error as error:
        stop.check()
        reason = driver.without_secrets(str(error), parameters)
        raise RunFailed(f"Could not connect to {name!r}: {reason}") from None

    def cancel() -> None:
        with suppress(psycopg.Error):
            session.cancel_safe(timeout=5)

    with closing(session), stop.interrupting(cancel):
        yield PostgresDatabase(session, stop)
