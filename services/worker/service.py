"""A worker's life: it joins each org, sends heartbeats, and drains when it is told to stop."""

import asyncio
import logging
import os
import re
import secrets
import socket
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from itertools import count
from time import monotonic
from typing import Any

from prometheus_client import Counter, Gauge

from ...events.versions import NewerFormat
from ...events.work import HEARTBEAT_SECONDS
from ...infra.runtime import Lifecycle
from ...infra.settings import Settings
from ...infra.topics import Topics
from .message_writer import MessageWriter
from .order_reader import Addressee, OrderReader, ReceivedOrders
from .runner import Runner
from .session import Capacity, OrgSession

log = logging.getLogger(__name__)

RUNNING = Gauge("ontick_worker_running", "Attempts that have started and not ended")
DISMISSALS = Counter("ontick_worker_dismissals", "Times that an org dismissed it", ["cause"])
# The series is made at 0. Prometheus sees no increase in one that first appears at 1, so the first
# loss would raise no alert.
DISMISSALS.labels("lost")

# A run fails if its claim is granted after the worker has left, so a drain waits for the grants
# that are due. The wait is limited because the scheduler may be down.
GRANT_WAIT_SECONDS = 15
STOP_WAIT_SECONDS = 10
LEAVE_WAIT_SECONDS = 5


@dataclass(frozen=True)
class WorkerOptions:
    """The flags of `ontick worker`. With no `orgs`, it serves the one in the settings."""

    orgs: Sequence[str] = ()
    agent: str = "default"
    slots: int = 10
    render_slots: int = 2
    delivery_slots: int = 3
    imports: Sequence[str] = ()
    reserve: int = 100
    all_orgs: bool = False


class WorkerService:
    def __init__(
        self,
        settings: Settings,
        topics: Topics,
        options: WorkerOptions,
        runner: Runner,
        life: Lifecycle,
    ) -> None:
        host = re.sub(r"[^A-Za-z0-9-]", "", socket.gethostname().partition(".")[0])[:63]
        self._name = f"{host or 'worker'}-{os.getpid()}-{secrets.token_hex(3)}"
        self._capacity = Capacity(
            options.agent, options.slots, options.render_slots, options.reserve
        )
        self._runner = runner
        self._topics = topics
        self._life = life
        self._orgs = dict.fromkeys(options.orgs or [settings.org])
        self._writers = {
            partition: MessageWriter(settings, topics.name("commands"), partition, life.health)
            for partition in self._partitions()
        }
        self._reader = OrderReader(
            settings,
            topics.name("work"),
            self._writers,
            self._name,
            life.health,
            on_start=self._begin,
            on_orders=self._apply,
            on_newer_orders=self._step_aside,
        )
        self._sessions: dict[str, OrgSession] = {}
        # Dismissed sessions are kept here until their runs have stopped.
        self._dismissed: list[OrgSession] = []
        self._rejoins = count(2)
        self._retired = asyncio.Event()

    def _partitions(self) -> set[int]:
        return set(map(self._topics.partition_of, self._orgs))

    def _loops(self) -> list[Coroutine[Any, Any, None]]:
        return [
            self._reader.run(),
            self._send_heartbeats(),
            self._runner.logs.run(self._topics),
            *(writer.run() for writer in self._writers.values()),
        ]

    async def run(self) -> None:
        tasks = [asyncio.create_task(loop) for loop in (*self._loops(), self._serve())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _begin(self) -> None:
        for org in self._orgs:
            self._join(org)
        self._log_ready(len(self._orgs))

    def _log_ready(self, orgs: int | str) -> None:
        details = {"worker": self._name, "agent": self._capacity.agent, "orgs": orgs}
        log.info("worker ready", extra=details | {"handlers": ",".join(self._runner.handlers)})

    def _new_id(self) -> str:
        return f"{self._name}.{next(self._rejoins)}"

    def _join(self, org: str) -> OrgSession | None:
        return self._open_session(org, self._new_id() if self._dismiss(org) else self._name)

    def _open_session(self, org: str, worker: str) -> OrgSession | None:
        if self._life.stopping.is_set():
            return None
        self._sessions[org] = OrgSession(org, worker, self._capacity, self._runner, self._wake)
        return self._sessions[org]

    def _wake(self, session: OrgSession) -> None:
        self._writers[self._topics.partition_of(session.org)].wake(session)

    def _dismiss(self, org: str) -> bool:
        if session := self._sessions.pop(org, None):
            session.dismiss()
            self._life.health.forget(f"worker for {org}")
            self._dismissed.append(session)
        return session is not None

    def _apply(self, batch: list[ReceivedOrders]) -> None:
        # Dismissals are applied first. A worker that was frozen reads old grants together with its
        # dismissal, and must not start runs that the scheduler has failed in the meantime.
        for orders in sorted(batch, key=lambda each: each.dismissed is None):
            session = self._sessions.get(orders.org)
            if session is None or session.worker != orders.worker:
                continue
            if orders.dismissed is None:
                session.apply(orders)
                continue
            DISMISSALS.labels(orders.dismissed).inc()
            details = {"org": orders.org, "worker": orders.worker}
            if orders.dismissed == "lost":
                log.warning("declared lost: stopping its runs, joining afresh", extra=details)
            else:
                log.info("retired: the agent was stopped, or the org deleted", extra=details)
            self._follow_dismissal(orders.org, lost=orders.dismissed == "lost")

    def _follow_dismissal(self, org: str, *, lost: bool) -> None:
        if lost:
            self._join(org)
            return
        self._dismiss(org)
        del self._orgs[org]
        if not self._orgs:
            self._retired.set()

    def _step_aside(self, addressee: Addressee, error: NewerFormat) -> None:
        """Leaves the org's runs to workers that can read its orders, but finishes its own."""
        org = addressee.org
        session = self._sessions.get(org)
        if session and session.worker == addressee.worker:
            reason = f"cannot read its orders, and takes no more runs: {error}; upgrade this worker"
            log.error("%s", reason, extra={"org": org})
            self._life.health.unready(f"worker for {org}", reason)
            session.refuse_work()
            session.drain()

    async def _send_heartbeats(self) -> None:
        while True:
            self._life.health.beat("worker")
            await asyncio.sleep(HEARTBEAT_SECONDS)
            self._beat()

    def _beat(self) -> None:
        for session in self._sessions.values():
            session.request_heartbeat()
        self._dismissed = [session for session in self._dismissed if session.running]
        self._runner.trim()

    def _running(self) -> int:
        return sum(len(session.running) for session in [*self._sessions.values(), *self._dismissed])

    async def _serve(self) -> None:
        RUNNING.set_function(self._running)
        ends = [asyncio.create_task(end.wait()) for end in (self._life.stopping, self._retired)]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        for end in ends:
            end.cancel()
        self._life.health.unready("worker", "shutting down")
        await self._drain()
        for session in self._sessions.values():
            session.abandon()
        await _wait(lambda: not self._running(), STOP_WAIT_SECONDS)
        await self._leave()

    async def _drain(self) -> None:
        sessions = self._sessions.values()
        if count := self._running():
            log.info("draining; signal again to stop the runs", extra={"running": count})
        for session in sessions:
            session.drain()
        give_up_at = monotonic() + GRANT_WAIT_SECONDS

        def drained() -> bool:
            if any(session.running for session in sessions):
                return False
            return monotonic() > give_up_at or not any(session.ungranted for session in sessions)

        await _wait(lambda: drained() or self._life.hurrying.is_set())

    async def _leave(self) -> None:
        for session in self._sessions.values():
            session.leave()
        writers, logs = self._writers.values(), self._runner.logs
        await _wait(lambda: logs.empty and all(each.empty for each in writers), LEAVE_WAIT_SECONDS)
        # If Kafka is down, the worker exits without its leave message, since the scheduler will
        # notice that it has gone. It does wait to report outcomes, which nobody else knows.
        if (
            any(writer.has_unsent_outcomes for writer in writers)
            and not self._life.hurrying.is_set()
        ):
            log.warning("waiting for Kafka to take the last reports; signal again to give them up")
            await _wait(
                lambda: all(writer.empty for writer in writers) or self._life.hurrying.is_set()
            )


async def _wait(condition: Callable[[], bool], seconds: float = float("inf")) -> None:
    deadline = monotonic() + seconds
    while not condition() and monotonic() < deadline:
        await asyncio.sleep(0.02)
