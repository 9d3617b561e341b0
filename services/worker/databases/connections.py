"""From a connection's name to a session."""

from contextlib import AbstractContextManager
from importlib import import_module

from ....events.jobs import BaseJob, SavedOrInline
from ..execution import Execution, RunFailed
from .base import Database
from .user_sql import bind_dates

# The adapter for each start of a URL: a package here, with a function `connect`.
ADAPTERS = {"duckdb:///": "duck", "postgresql://": "postgres", "postgres://": "postgres"}


def job_query(execution: Execution[SavedOrInline]) -> tuple[str, str]:
    """The job's SQL or its saved query's, with the run's dates, and the name of its connection."""
    job, assignment = execution.job, execution.assignment
    sql = job.sql or assignment.query_sql
    if sql is None:
        raise RunFailed(f"The saved query {job.query!r} does not exist")
    return bind_dates(sql, assignment), job.connection or assignment.query_connection or "default"


def open_database(execution: Execution[BaseJob], name: str) -> AbstractContextManager[Database]:
    """A session that a stop order interrupts. Each driver is imported when first needed."""
    connection = execution.settings.connection(execution.org, name)
    if connection is None:
        raise RunFailed(
            f"This worker has no connection {name!r} for the org {execution.org!r}: add it "
            f'to its ontick.toml, under [connections], with orgs = ["{execution.org}"]'
        )
    url = connection.url.get_secret_value().strip()
    for start, package in ADAPTERS.items():
        if url.startswith(start):
            adapter = import_module(f".{package}", __package__)
            session: AbstractContextManager[Database] = adapter.connect(name, connection, execution)
            return session
    raise RunFailed(
        f"The url of the connection {name!r} must be duckdb:///FILE or postgresql://HOST/DATABASE"
    )
