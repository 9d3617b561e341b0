"""From a connection's name to a session."""

from contextlib import AbstractContextManager
from pathlib import Path

from ....events.jobs import BaseJob, SavedOrInline
from ..execution import Execution, RunFailed
from .base import Database

_DUCKDB = "duckdb:///"


def job_query(execution: Execution[SavedOrInline]) -> tuple[str, str]:
    """The job's SQL, its own or its saved query's, and the name of its connection."""
    job, assignment = execution.job, execution.assignment
    sql = job.sql or assignment.query_sql
    if sql is None:
        raise RunFailed(f"The saved query {job.query!r} does not exist")
    return sql, job.connection or assignment.query_connection or "default"


def open_database(execution: Execution[BaseJob], name: str) -> AbstractContextManager[Database]:
    """A session that a stop order interrupts. Each driver is imported when first needed."""
    connection = execution.settings.connection(execution.org, name)
    if connection is None:
        raise RunFailed(
            f"This worker has no connection {name!r} for the org {execution.org!r}: add it "
            f'to its ontick.toml, under [connections], with orgs = ["{execution.org}"]'
        )
    url = connection.url.get_secret_value().strip()
    if url.startswith(("postgresql://", "postgres://")):
        from .postgres import open_postgres

        return open_postgres(name, url, execution.stop)
    if url.startswith(_DUCKDB) and url != _DUCKDB:
        from .duck import open_duckdb

        file = url.removeprefix(_DUCKDB)
        path = None if file == ":memory:" else execution.settings.base_dir / Path(file).expanduser()
        return open_duckdb(path, connection.allow_external_access, execution.stop)
    raise RunFailed(
        f"The url of the connection {name!r} must be duckdb:///FILE or postgresql://HOST/DATABASE"
    )
