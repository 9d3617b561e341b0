"""The adapter for DuckDB."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from duckdb import DuckDBPyConnection

from .....events.jobs import BaseJob
from .....infra.settings import Connection
from ...attempt_log import AttemptLog
from ...execution import Execution, RunFailed, StopSignal
from ..plain_queries import is_plain_query
from .files import DuckFile, duck_file
from .session import DuckDatabase


@contextmanager
def connect(
    name: str, connection: Connection, execution: Execution[BaseJob]
) -> Iterator[DuckDatabase]:
    file, stop = file_of(name, connection, execution.settings.base_dir), execution.stop
    external, zone = connection.allow_external_access, execution.assignment.run_timezone
    is_plain = is_plain_query(execution)
    with (
        file.session(external, zone, stop, execution.log, is_plain=is_plain) as session,
        stop.interrupting(session.interrupt),
    ):
        yield DuckDatabase(file, session, stop)


@contextmanager
def connect_driver(
    name: str, connection: Connection, base_dir: Path, zone: str | None
) -> Iterator[DuckDBPyConnection]:
    file = file_of(name, connection, base_dir)
    with file.session(
        connection.allow_external_access, zone, StopSignal(), AttemptLog()
    ) as session:
        yield session


def lend(
    name: str, connection: Connection, execution: Execution[BaseJob]
) -> AbstractContextManager[None]:
    """Keeps other runs off the file while a program has it. Servers need nothing of the kind."""
    return file_of(name, connection, execution.settings.base_dir).lent(
        execution.stop, execution.log
    )


def file_of(name: str, connection: Connection, base_dir: Path) -> DuckFile:
    path = connection.url.get_secret_value().strip().removeprefix("duckdb:///")
    if not path:
        raise RunFailed(f"The url of the connection {name!r} must be duckdb:///FILE")
    return duck_file(None if path == ":memory:" else base_dir / Path(path).expanduser())
