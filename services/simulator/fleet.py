"""All the virtual workers, and the provisioner that boots the elastic ones.

It answers the scheduler's orders, and leaves what workers have to say in `outbox`.
"""

from collections import deque
from collections.abc import Callable, Mapping
from datetime import datetime
from heapq import heappop, heappush
from itertools import count

from ...events.times import FOREVER
from ...events.work import (
    AnyWorkerMessage,
    Heartbeat,
    Join,
    Leave,
    Orders,
    Provision,
    Report,
    Update,
)
from ..scheduler.core.partition import Partition
from .workers import Behaviour, VirtualWorker, Work, WorkerSpec, after

# An org, and the id of one of its workers or agents.
Key = tuple[str, str]
# How an attempt goes, given its org and its run's id.
Behaviours = Callable[[str, str], Behaviour]


class Fleet:
    def __init__(self, behaviours: Behaviours, boot_seconds: Mapping[str, float]) -> None:
        self.up: dict[Key, VirtualWorker] = {}
        # The settings of every worker that has ever started, by the id that the scenario gave it.
        self.specs: dict[Key, WorkerSpec] = {}
        # The one worker of each elastic agent, and when those that are booting will report in.
        self.elastic: dict[Key, WorkerSpec] = {}
        self.booting: dict[Key, datetime] = {}
        self.boot_seconds = boot_seconds
        # The boot time of agents that are not in `boot_seconds`. With None they never boot.
        self.usual_boot_seconds: float | None = None
        self.outbox: deque[AnyWorkerMessage] = deque()
        # Each unfinished run's order of creation, which orders reports due at the same instant.
        self.ages: dict[str, int] = {}
        self._behaviours = behaviours
        self._due: list[tuple[datetime, int, int, VirtualWorker, Work]] = []
        self._count = count()

    # Coming and going

    def named(self, name: str) -> list[VirtualWorker]:
        return [worker for worker in self.up.values() if worker.spec.id == name]

    def start(self, spec: WorkerSpec, core: Partition) -> None:
        known = core.orgs[spec.org].loads if spec.org in core.orgs else {}
        ids = (spec.id if number == 1 else f"{spec.id[:120]}-{number}" for number in count(1))
        worker_id = next(each for each in ids if each not in known)
        self.specs[spec.org, spec.id] = spec
        self.up[spec.org, worker_id] = VirtualWorker(spec, worker_id)
        self.outbox.append(
            Join(
                org=spec.org,
                worker=worker_id,
                agent=spec.agent,
                slots=spec.slots,
                render_slots=spec.render_slots,
                protocol=spec.protocol,
            )
        )

    def remove(self, worker: VirtualWorker, *, announced: bool) -> None:
        del self.up[worker.spec.org, worker.id]
        for work in worker.holding.values():
            work.due = None
        if announced:
            self.outbox.append(Leave(org=worker.spec.org, worker=worker.id))

    def provision(self, request: Provision) -> None:
        key = request.org, request.agent
        if request.action == "start":
            seconds = self.boot_seconds.get(request.agent, self.usual_boot_seconds)
            if seconds is not None:
                self.booting[key] = after(request.at, seconds)
            return
        self.booting.pop(key, None)
        for worker in list(self.up.values()):
            if worker.spec is self.elastic.get(key):
                worker.draining = True
                self.beat(worker)
                self.leave_if_drained(worker)

    def beat(self, worker: VirtualWorker) -> None:
        """A heartbeat, sent only when it has news. It repeats the claims that have no grant."""
        spec = worker.spec
        self.outbox.append(
            Heartbeat(
                org=spec.org,
                worker=worker.id,
                agent=spec.agent,
                slots=0 if worker.draining else spec.slots,
                render_slots=0 if worker.draining else spec.render_slots,
                holding=list(worker.holding),
                claims=[key for key, work in worker.holding.items() if work.status == "queued"],
            )
        )

    def leave_if_drained(self, worker: VirtualWorker) -> None:
        if worker.draining and not worker.holding:
            self.remove(worker, announced=True)

    # Working

    def obey(self, orders: Orders, now: datetime) -> None:
        worker = self.up.get((orders.org, orders.worker))
        if worker is None:
            return
        if orders.dismissed:
            self.remove(worker, announced=False)
            return
        for attempt in orders.stop:
            if attempt in worker.holding:
                self.stop(worker, worker.holding[attempt], now)
        if orders.assign:
            claims = [(each.run_id, each.attempt) for each in orders.assign]
            for claim, assignment in zip(claims, orders.assign, strict=True):
                worker.holding[claim] = Work(claim, assignment.job)
            self.outbox.append(Report(org=orders.org, worker=worker.id, claims=claims))
        for attempt in orders.grant:
            work = worker.holding[attempt]
            worker.begin(work, self._behaviours(orders.org, attempt[0]), now)
            self.expect(worker, work)

    def stop(self, worker: VirtualWorker, work: Work, now: datetime) -> None:
        if work.due == now:
            # Its own report is already on the way, and if that is its outcome, it stands.
            work.stopping = True
        else:
            self._report(worker, [worker.stop(work)], now)

    def expect(self, worker: VirtualWorker, work: Work) -> None:
        if work.due is not None:
            age = self.ages.get(work.attempt[0], -1)
            heappush(self._due, (work.due, age, next(self._count), worker, work))

    def wakes_at(self) -> datetime:
        due = self._due
        while due and due[0][4].due != due[0][0]:
            heappop(due)
        first = due[0][0] if due else FOREVER
        return min(first, *self.booting.values()) if self.booting else first

    def speak(self, now: datetime, core: Partition) -> None:
        """Sends one message that is due: a booted worker's join, or the oldest run's report."""
        for key, at in self.booting.items():
            if at <= now:
                del self.booting[key]
                org, agent = key
                self.start(self.elastic.setdefault(key, WorkerSpec(agent, org, agent)), core)
                return
        *_, worker, work = heappop(self._due)
        updates = worker.proceed(work, now)
        self.expect(worker, work)
        self._report(worker, updates, now)

    def _report(self, worker: VirtualWorker, updates: list[Update], now: datetime) -> None:
        self.outbox.append(Report(org=worker.spec.org, worker=worker.id, updates=updates))
        if following := worker.next_delivery():
            following.due = now
            self.expect(worker, following)
        self.leave_if_drained(worker)
