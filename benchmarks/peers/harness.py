"""Stores n schedules that are all due at one minute, starts a peer, and times it.

The end is the time that the peer itself wrote on its last run. That is a little before the commit,
which favours the peer, and it lets the harness poll too seldom to take CPU from it.
"""

import math
import secrets
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg

from .environments import python_of, version

_POLL_SECONDS = 0.5
_STALL_SECONDS = 180


class PeerFailed(Exception):
    """The measurement is not valid."""


class _NotReady(PeerFailed):
    """Setting up ran too close to the due minute."""


@dataclass(frozen=True)
class Peer:
    """How a peer is tuned, and why, is in its file under programs/."""

    title: str
    keeps_history: bool
    processes: int
    # Gives the runs that succeeded, how many schedules they are of, and the last one's time.
    succeeded: str
    # A first guess at the time to store one schedule.
    store_seconds: float
    # From being ready until it is idle.
    settle_seconds: float = 3


PEERS = {
    "dbos": Peer(
        f"DBOS {version('dbos')}",
        keeps_history=True,
        processes=2,
        succeeded="""
            SELECT count(*), count(DISTINCT schedule_name), max(updated_at) / 1000.0
            FROM dbos.workflow_status WHERE status = 'SUCCESS'
        """,
        store_seconds=0.003,
        # For its first minute, a process reads every schedule again each second.
        settle_seconds=65,
    ),
    "pgqueuer": Peer(
        f"PgQueuer {version('pgqueuer')}",
        keeps_history=True,
        processes=2,
        # The log does not say which schedule made a job; the schedule says when it fired.
        succeeded="""
            SELECT count(*), (SELECT count(last_run) FROM pgqueuer_schedules),
                extract(epoch FROM max(created))
            FROM pgqueuer_log WHERE status = 'successful'
        """,
        store_seconds=0.002,
    ),
    "apscheduler": Peer(
        f"APScheduler {version('apscheduler')}",
        keeps_history=False,
        processes=4,
        succeeded="SELECT coalesce(sum(runs), 0), coalesce(sum(jobs), 0), max(at) FROM tally",
        store_seconds=0.002,
    ),
}


def measure(name: str, database_url: str, n: int, slots: int = 0) -> float:
    """Seconds from the due minute until all n runs have succeeded. Blocks for a minute or more.

    With `slots`, the handler is synchronous, and only that many run at once in all its processes.
    It works in a database of its own, which it creates on that server and then drops.
    """
    if n < 1:
        raise PeerFailed("n must be at least 1")
    peer, python = PEERS[name], python_of(name)
    setup_seconds = 10 + n * peer.store_seconds
    try:
        return _attempt(name, python, database_url, n, slots, setup_seconds)
    except _NotReady:
        return _attempt(name, python, database_url, n, slots, 60 + 4 * setup_seconds)


def _attempt(
    name: str, python: Path, server_url: str, n: int, slots: int, setup_seconds: float
) -> float:
    peer = PEERS[name]
    due = math.ceil((time.time() + setup_seconds + peer.settle_seconds) / 60) * 60
    with (
        _new_database(server_url) as url,
        psycopg.connect(url, autocommit=True) as connection,
        _Programs(python, name, url, n, due, slots) as programs,
    ):
        programs.start("store", 0).wait()
        programs.check()
        _check_durable(connection)
        for index in range(peer.processes):
            programs.start("serve", index)
        while not programs.ready():
            if time.time() > due - peer.settle_seconds:
                break
            time.sleep(0.1)
        if time.time() > due - peer.settle_seconds:
            raise _NotReady(f"{peer.title} was not ready in time for the due minute")
        # As on a server that has held these schedules for a while.
        connection.execute("VACUUM ANALYZE")
        time.sleep(max(0, due - time.time()))
        return _finish(connection, peer, programs, n) - due


def _finish(
    connection: psycopg.Connection[Any], peer: Peer, programs: "_Programs", n: int
) -> float:
    """When the last run ended, once there is exactly one for each schedule."""
    seen, moved, complete = None, time.monotonic(), False
    while time.monotonic() - moved < _STALL_SECONDS + n / 500:
        time.sleep(_POLL_SECONDS)
        programs.check()
        ((runs, schedules, last),) = connection.execute(peer.succeeded).fetchall()
        if runs > n:
            break
        if (runs, schedules) != seen:
            seen, moved = (runs, schedules), time.monotonic()
        # One more look after the last run, to catch a double.
        if complete:
            return float(last)
        complete = runs == schedules == n
    raise PeerFailed(
        f"{peer.title}: {runs:,} runs of {schedules:,} schedules succeeded, not {n:,}\n"
        + programs.log()
    )


def _check_durable(connection: psycopg.Connection[Any]) -> None:
    for setting in ("fsync", "synchronous_commit"):
        if connection.execute("SELECT current_setting(%s)", [setting]).fetchone() != ("on",):
            raise PeerFailed(f"PostgreSQL must have {setting} = on")
    if connection.execute("SELECT FROM pg_class WHERE relpersistence = 'u'").rowcount:
        raise PeerFailed("an unlogged table would not survive a crash")


@contextmanager
def _new_database(server_url: str) -> Iterator[str]:
    name = f"peer_{secrets.token_hex(6)}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


class _Programs(ExitStack):
    """A peer's processes, which share a log and are killed at the end."""

    def __init__(self, python: Path, name: str, url: str, n: int, due: int, slots: int) -> None:
        super().__init__()
        self._command = [python, Path(__file__).resolve().parent / "programs" / f"run_{name}.py"]
        processes = PEERS[name].processes
        self._order = f"{url} {n} {due} {processes} {slots // processes}"
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._processes: list[subprocess.Popen[bytes]] = []

    def start(self, step: str, index: int) -> subprocess.Popen[bytes]:
        with (self._folder / "log").open("ab") as log:
            process = subprocess.Popen(
                [*self._command, step], stdin=subprocess.PIPE, stdout=log, stderr=log, bufsize=0
            )
        self._processes.append(self.enter_context(process))
        self.callback(process.kill)
        assert process.stdin
        # Not as arguments, where anyone could read the password.
        process.stdin.write(f"{self._order} {index}\n".encode())
        return process

    def ready(self) -> bool:
        self.check()
        return self.log().count("[ready]") == len(self._processes) - 1

    def check(self) -> None:
        if any(process.poll() for process in self._processes):
            raise PeerFailed(f"a process of the peer failed:\n{self.log()}")

    def log(self) -> str:
        return (self._folder / "log").read_text(errors="replace")[-4000:]
