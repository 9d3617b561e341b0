"""From a connection's name to a session."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from ....events.jobs import BaseJob, SavedOrInline
from ....infra.settings import Connection
from ..execution import Execution, RunFailed
from .base import Database
from .statement_log import log_statements

# The adapter for each start of a URL: a package here. Its `connect` gives a Database, and its
# `connect_driver` gives handlers the driver's own connection. One whose database is a file also
# has `lend`, which leaves the file to a command or to dbt.
ADAPTERS = {
    "duckdb:///": "duck",
    "postgresql://": "postgres",
    "postgres://": "postgres",
    "mysql://": "mysql",
    "mariadb://": "mysql",
}


def job_query(execution: Execution[SavedOrInline]) -> tuple[str, str]:
    """The job's SQL or its saved query's, and the name of its connection."""
    job, assignment = execution.job, execution.assignment
    sql = job.sql or assignment.query_sql
    if sql is None:
        raise RunFailed(f"The saved query {job.query!r} does not exist")
    return sql, job.connection or assignment.query_connection or "default"


@contextmanager
def open_database(execution: Execution[BaseJob], name: str) -> Iterator[Database]:
    """A session that a stop order interrupts, and whose SQL goes to the attempt's log."""
    connection = execution.settings.connection(execution.org, name)
    with adapter_for(execution.org, name, connection).connect(
        name, connection, execution
    ) as database:
        log_statements(database, name, execution)
        yield database


def adapter_for(org: str, name: str, connection: Connection | None) -> ModuleType:
    """Each driver is imported when first needed."""
    if connection is None:
        raise RunFailed(
            f"This worker has no connection {name!r} for the org {org!r}: add it "
            f'to its ontick.toml, under [connections], with orgs = ["{org}"]'
        )
    url = connection.url.get_secret_value().strip()
    for start, package in ADAPTERS.items():
        if url.startswith(start):
            return import_module(f".{package}", __package__)
    raise RunFailed(
        f"The url of the connection {name!r} must be duckdb:///FILE, postgresql://HOST/DATABASE"
        " or mysql://HOST/DATABASE"
    )
