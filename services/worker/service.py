"""The worker role: joins each org, keeps its heartbeat, and winds down."""

import asyncio
import logging
import os
import re
import secrets
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from time import monotonic

from prometheus_client import Counter, Gauge

from ...events.work import HEARTBEAT_SECONDS, Orders
from ...infra.runtime import Lifecycle, Role
from ...infra.settings import Settings
from ...infra.topics import Topics, open_topics
from .inbox import Inbox
from .outbox import Outbox
from .runner import Runner
from .shift import Offer, Shift

log = logging.getLogger(__name__)

RUNNING = Gauge("ontick_worker_running", "Attempts that have started and not ended")
DISMISSALS = Counter("ontick_worker_dismissals", "Times that an org dismissed it", ["cause"])
# A series that first appears at 1 shows no increase, so the first loss would raise no alert.
DISMISSALS.labels("lost")

# A claim that is granted after its worker has left fails its run, so a drain waits for grants.
# But not for ever: the scheduler may be down.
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


def worker_role(options: WorkerOptions) -> Role:
    async def role(settings: Settings, life: Lifecycle) -> None:
        runner = Runner(settings, options.imports, options.delivery_slots)
        try:
            await runner.load()
            await Worker(settings, await open_topics(settings), options, runner, life).run()
        finally:
            runner.close()

    return role


class Worker:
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
        self._offer = Offer(options.agent, options.slots, options.render_slots)
        self._runner = runner
        self._life = life
        homes = {org: topics.partition_of(org) for org in options.orgs or [settings.org]}
        self._outboxes = {
            partition: Outbox(settings, topics.name("commands"), partition, life.health)
            for partition in set(homes.values())
        }
        self._orgs = {org: self._outboxes[partition] for org, partition in homes.items()}
        self._inbox = Inbox(
            settings,
            topics.name("work"),
            self._outboxes,
            self._name,
            on_start=self._join_all,
            on_orders=self._obey,
        )
        self._shifts: dict[str, Shift] = {}
        # Those whose runs are still being stopped.
        self._dismissed: list[Shift] = []
        self._rejoins = count(2)
        self._retired = asyncio.Event()

    async def run(self) -> None:
        duties = [self._inbox.run(), self._beat(), *(box.run() for box in self._outboxes.values())]
        tasks = [asyncio.create_task(duty) for duty in (*duties, self._serve())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _join_all(self) -> None:
        for org in self._orgs:
            self._join(org)
        details = {"worker": self._name, "agent": self._offer.agent, "orgs": len(self._orgs)}
        log.info("worker ready", extra=details | {"handlers": ",".join(self._runner.handlers)})

    def _join(self, org: str) -> None:
        again = self._dismiss(org)
        if not self._life.stopping.is_set():
            worker = f"{self._name}.{next(self._rejoins)}" if again else self._name
            self._shifts[org] = Shift(org, worker, self._offer, self._runner, self._orgs[org].wake)

    def _dismiss(self, org: str) -> bool:
        if shift := self._shifts.pop(org, None):
            shift.dismiss()
            self._dismissed.append(shift)
        return shift is not None

    def _obey(self, batch: list[Orders]) -> None:
        # Dismissals first: a worker that wakes from a freeze must not start runs already failed.
        for orders in sorted(batch, key=lambda each: each.dismissed is None):
            shift = self._shifts.get(orders.org)
            if shift is None or shift.worker != orders.worker:
                continue
            if orders.dismissed is None:
                shift.obey(orders)
                continue
            DISMISSALS.labels(orders.dismissed).inc()
            details = {"org": orders.org, "worker": orders.worker}
            if orders.dismissed == "lost":
                log.warning("declared lost: stopping its runs, joining afresh", extra=details)
                self._join(orders.org)
            else:
                log.info("the agent was stopped", extra=details)
                self._dismiss(orders.org)
                del self._orgs[orders.org]
                if not self._orgs:
                    self._retired.set()

    async def _beat(self) -> None:
        while True:
            self._life.health.beat("worker")
            await asyncio.sleep(HEARTBEAT_SECONDS)
            for shift in self._shifts.values():
                shift.beat()
            self._dismissed = [shift for shift in self._dismissed if shift.running]
            self._runner.trim()

    def _running(self) -> int:
        return sum(len(shift.running) for shift in [*self._shifts.values(), *self._dismissed])

    async def _serve(self) -> None:
        RUNNING.set_function(self._running)
        ends = [asyncio.create_task(end.wait()) for end in (self._life.stopping, self._retired)]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        for end in ends:
            end.cancel()
        self._life.health.unready("worker", "shutting down")
        await self._drain()
        for shift in self._shifts.values():
            shift.abandon()
        await _wait(lambda: not self._running(), STOP_WAIT_SECONDS)
        await self._leave()

    async def _drain(self) -> None:
        shifts = self._shifts.values()
        if count := self._running():
            log.info("draining; signal again to stop the runs", extra={"running": count})
        for shift in shifts:
            shift.drain()
        give_up_at = monotonic() + GRANT_WAIT_SECONDS

        def drained() -> bool:
            if any(shift.running for shift in shifts):
                return False
            return monotonic() > give_up_at or not any(shift.ungranted for shift in shifts)

        await _wait(lambda: drained() or self._life.hurrying.is_set())

    async def _leave(self) -> None:
        for shift in self._shifts.values():
            shift.leave()
        boxes = self._outboxes.values()
        await _wait(lambda: all(box.empty for box in boxes), LEAVE_WAIT_SECONDS)
        # A goodbye is not worth waiting out an outage for, but a run's outcome is.
        if any(box.owes_outcomes for box in boxes) and not self._life.hurrying.is_set():
            log.warning("waiting for Kafka to take the last reports; signal again to give them up")
            await _wait(lambda: all(box.empty for box in boxes) or self._life.hurrying.is_set())


async def _wait(condition: Callable[[], bool], seconds: float = float("inf")) -> None:
    deadline = monotonic() + seconds
    while not condition() and monotonic() < deadline:
        await asyncio.sleep(0.02)
