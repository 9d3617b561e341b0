"""The adapter for MySQL and MariaDB. It reads and runs scripts, but keeps no tables of ours."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from .....events.jobs import BaseJob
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
        yield MySqlDatabase(link, stop)


def connect_driver(
    name: str, connection: Connection, base_dir: Path, zone: str | None
) -> AbstractContextManager[driver.DriverConnection]:
    return driver.connect(name, driver.options(name, connection, base_dir))
