"""Starts a granted attempt in the way that its kind needs."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from typing import Protocol

from msgspec import Raw, Struct, json

from ...events.mistakes import nearest
from ...events.work import Assignment, Attempt, Update, clip
from ...infra.settings import Settings
from .handlers.pool import AsyncPool, ProcessPool, SyncPool
from .handlers.process import ForkServer
from .handlers.task_run import TaskRun
from .handlers.wire import Call
from .log_writer import LogWriter
from .org_access import AccessCache
from .threads import ThreadRun


class Running(Protocol):
    def stop(self) -> None:
        """Returns at once. The attempt's last update follows when it has really ended."""


class _TaskFields(Struct, gc=False):
    """The fields that a task needs. Reading only these costs far less than the whole job."""

    kind: str
    handler: str = ""
    params: Raw = Raw(b"{}")


_ASSIGNMENT = json.Decoder(Assignment)
_TASK_FIELDS = json.Decoder(_TaskFields)


class Runner:
    def __init__(self, settings: Settings, imports: Sequence[str], delivery_slots: int) -> None:
        self._settings = settings
        self.logs = LogWriter(settings)
        self._access = AccessCache(settings)
        self._imports = imports
        self._server = ForkServer(imports)
        self._pools: dict[str, ProcessPool] = {}
        self._tokens = count()
        self._deliveries: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(delivery_slots)
        )

    @property
    def handlers(self) -> list[str]:
        return sorted({"noop", *self._pools})

    async def load(self) -> None:
        """Raises OntickError if a module cannot be imported."""
        if not self._imports:
            return
        pools = {False: SyncPool(self._server), True: AsyncPool(self._server)}
        self._pools = {name: pools[kind] for name, kind in (await self._server.load()).items()}
        for pool in set(self._pools.values()):
            pool.warm()

    def start(
        self, org: str, attempt: Attempt, assignment: Raw, report: Callable[[Update], None]
    ) -> Running | Update:
        """Returns the running attempt, or its final update if it ended at once."""
        try:
            work = _ASSIGNMENT.decode(assignment)
            job = _TASK_FIELDS.decode(work.job)
        except ValueError as error:
            return _failed(attempt, f"This worker cannot read the run's assignment: {error}")
        if job.kind != "task":
            log = self.logs.open(self._access.of(org).secrets, attempt)
            return ThreadRun(self._settings, org, work, log, self._deliveries[org], report)
        pool = self._pools.get(job.handler)
        if pool is None:
            if job.handler == "noop":
                return Update(*attempt, "succeeded")
            return _failed(
                attempt,
                f"No handler {job.handler!r} on this worker; {nearest(job.handler, self.handlers)}"
                " (handlers come from `ontick worker --import MODULE`)",
            )
        access = self._access.of(org)
        call = Call(
            next(self._tokens),
            job.handler,
            job.params,
            org,
            work.job_id,
            work.run_id,
            work.attempt,
            work.run_date,
            work.run_date_end,
            work.scheduled_for,
            work.run_timezone,
            work.full_refresh,
            work.params,
            work.inputs,
            access.for_handlers,
        )
        run = TaskRun(call, access.secrets, self.logs, report)
        pool.submit(run)
        return run

    def trim(self) -> None:
        for pool in set(self._pools.values()):
            pool.trim()

    def close(self) -> None:
        self._server.close()


def _failed(attempt: Attempt, reason: str) -> Update:
    return Update(*attempt, "failed", error=clip(reason))
