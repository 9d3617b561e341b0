"""A run in a process of its own, which halts before each statement and can be killed there."""

import multiprocessing

from ontick.services.worker.databases.base import Database
from ontick.services.worker.databases.duck import session as duck
from ontick.services.worker.databases.postgres import swap
from ontick.services.worker.databases.postgres.session import PostgresDatabase
from ontick.services.worker.execution import Execution
from ontick.services.worker.tables import copying
from support.warehouse import Warehouse, execute

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [
        "pytest",
        *(f"ontick.services.worker.kinds.{kind}" for kind in ("archive", "dataset", "load")),
        "ontick.services.worker.databases.duck.copying",
    ]
)
_WRITES = ("CREATE", "INSERT", "UPDATE", "DELETE", "ALTER", "DROP", "WITH", "COMMIT")


class Stepper:
    """Leaving the block sends SIGKILL. A step is the moment before a write, or after a commit."""

    def __init__(self, run):
        self._pipe, theirs = _PROCESSES.Pipe()
        parts = run.org, run.job, run.assignment, run.settings
        self._process = _PROCESSES.Process(target=_child, args=(theirs, parts))
        self._process.start()
        theirs.close()
        self.statement = self.outcome = None

    def __enter__(self):
        self._listen()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()

    def advance(self, steps=1):
        """False once the run has ended."""
        for _ in range(steps):
            if self.outcome is None:
                self._pipe.send(None)
                self._listen()
        return self.outcome is None

    def write(self, url, script):
        """From that process, since no other can open a DuckDB file that it has open."""
        self._pipe.send((url, script))
        assert self._pipe.recv() == "written"

    def _listen(self):
        assert self._pipe.poll(60), "the run is stuck"
        self.statement, self.outcome = self._pipe.recv()


def _child(pipe, parts):
    run = Execution(*parts)
    # A few rows then make several batches, and any table is large enough to be swapped.
    copying.BATCH_BYTES, duck.BATCH_ROWS, swap.SWAP_FROM_BYTES = 40, 2, 0

    def halt(statement):
        pipe.send((statement, None))
        while order := pipe.recv():
            with Warehouse(order[0]).session() as other:
                other.execute(order[1])
            pipe.send("written")

    def halting(method):
        def wrapper(database: Database, sql):
            ours = database.stop is run.stop
            if ours and sql.startswith(_WRITES):
                halt(sql)
            result = method(database, sql)
            if ours and sql == "COMMIT":
                halt("committed")
            return result

        return wrapper

    for kind in (duck.DuckDatabase, PostgresDatabase):
        kind.execute, kind._end = halting(kind.execute), halting(kind._end)
    pipe.send((None, execute(run)))
