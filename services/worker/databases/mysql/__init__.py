"""The adapter for MySQL and MariaDB. It reads and runs scripts, but keeps no tables of ours."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .....events.jobs import BaseJob, LoadJob
from .....infra.settings import Connection
from ...execution import Execution, RunFailed
from ...extras import missing_extra

if _missing := missing_extra("mysql", "A connection to MySQL or MariaDB"):
    raise RunFailed(_missing)

from . import driver
from .session import MySqlDatabase


@contextmanager
def connect(
    name: str, connection: Connection, execution: Execution[BaseJob]
) -> Iterator[MySqlDatabase]:
    stop = execution.stop
    stop.check()
    try:
        link = driver.Link(name, driver.options(name, connection, execution.settings.base_dir))
    except RunFailed:
        stop.check()
        raise
    with closing(link), stop.interrupting(link.kill):
        yield MySqlDatabase(link, stop, _zone(execution))


def _zone(execution: Execution[BaseJob]) -> str | None:
    """A load of a whole table has no use for its job's zone, which many servers do not know."""
    job = execution.job
    is_copy = isinstance(job, LoadJob) and job.source_table is not None
    return None if is_copy else execution.assignment.run_timezone


@contextmanager
def connect_driver(
    name: str, connection: Connection, base_dir: Path, zone: str | None
) -> Iterator[driver.DriverConnection]:
    session = driver.connect(name, driver.options(name, connection, base_dir))
    try:
        if zone:
            driver.set_zone(session, name, zone)
        yield session
    finally:
        # PyMySQL raises on a second close, and the handler may have made the first.
        if session.open:
            session.close()
