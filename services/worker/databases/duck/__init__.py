"""The adapter for DuckDB."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .....events.jobs import BaseJob
from .....infra.settings import Connection
from ...execution import Execution, RunFailed
from .files import duck_file
from .session import DuckDatabase


@contextmanager
def connect(
    name: str, connection: Connection, execution: Execution[BaseJob]
) -> Iterator[DuckDatabase]:
    path = connection.url.get_secret_value().strip().removeprefix("duckdb:///")
    if not path:
        raise RunFailed(f"The url of the connection {name!r} must be duckdb:///FILE")
    folder, stop = execution.settings.base_dir, execution.stop
    file = duck_file(None if path == ":memory:" else folder / Path(path).expanduser())
    external = connection.allow_external_access
    with file.session(external, stop) as session, stop.interrupting(session.interrupt):
        database = DuckDatabase(file, session, stop)
        if external:
            # Such a connection may change settings, so another run may have changed the zone.
            database.execute("SET SESSION TimeZone = 'UTC'")
        yield database
