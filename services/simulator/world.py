"""A virtual clock and virtual workers around the real core.

Within an instant, workers' reports come first, then whatever the caller does, then the tick.
Messages take no time, so each input's consequences are over before the next input.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import count
from typing import Any

from msgspec import json

from ...events import intake
from ...events.records import ENDED, Result
from ...events.times import FOREVER, INSTANT, SECOND
from ...events.work import Join, Provision
from ..scheduler.core.output import Output
from ..scheduler.core.partition import Partition
from .fleet import Fleet
from .journal import Journal
from .workers import Behaviour, WorkerSpec

ONE_WORKER = (WorkerSpec("w1"),)
_USUAL = Behaviour()


class World:
    """The clock ticks at `start` and each second after. `journal` has all that the core wrote."""

    def __init__(
        self,
        start: datetime,
        workers: Iterable[WorkerSpec] = ONE_WORKER,
        boot_seconds: Mapping[str, float] | None = None,
        *,
        core: Partition | None = None,
    ) -> None:
        self.now = start
        self.core = core or Partition()
        self.journal = Journal()
        self.fleet = Fleet(self.behaviour_of, boot_seconds or {})
        # Each with its time and the reason: records that were not commands at all.
        self.dead_letters: list[tuple[datetime, str]] = []
        self._behaviours: dict[str, Behaviour] = {}
        self._ages = count()
        # The time of the next tick. Ticks that would decide nothing are skipped.
        self._next_tick = start
        for org in self.core.orgs.values():
            self.fleet.ages.update(zip(org.runs, self._ages, strict=False))
        for spec in workers:
            self.add_worker(spec)

    # Time

    def advance(self, to: datetime) -> None:
        """Moves the clock to `to`, and stops after that instant's reports but before its tick."""
        while self._step(to):
            pass

    def run_until(self, end: datetime) -> None:
        """Moves the clock to `end`, and also gives that instant's tick."""
        self.advance(end)
        if self._next_tick == end:
            self._tick()
            self.flush()

    def _step(self, to: datetime) -> bool:
        """Does the next thing that `advance` would. Returns False once there is none."""
        if to < self.now:
            raise ValueError(f"the clock is at {self.now}, and cannot go back to {to}")
        busy = self.core.heartbeats_unknown or self.core.unsettled
        tick = self._next_tick if busy else self._tick_from(self.core.wakes_at())
        report = self.fleet.wakes_at()
        self._pass_idle(min(tick, report, to))
        if report <= self.now:
            self.fleet.speak(self.now, self.core)
            self._exchange()
        elif tick < to:
            self._tick()
        else:
            return False
        return True

    def outage_until(self, until: datetime) -> None:
        """The scheduler restarts, and has no tick before that time."""
        self._next_tick = self._tick_from(until)
        self.core.restart()
        for org, worker in self.fleet.up:
            self.core.set_last_heartbeat(org, worker, FOREVER)

    def _tick_from(self, at: datetime) -> datetime:
        if at <= self._next_tick:
            return self._next_tick
        return at + (self._next_tick - at) % SECOND

    def _pass_idle(self, to: datetime) -> None:
        """Skips the ticks before `to`, which would decide nothing, without causing an outage."""
        self.now = to
        if self._next_tick < to:
            self._next_tick = self._tick_from(to)
            self.core.pass_idle(self._next_tick - SECOND)

    def _tick(self) -> None:
        after_outage = self.core.heartbeats_unknown
        self._next_tick = self._tick_from(self.now + INSTANT)
        if after_outage:
            # The core ignores claims until this tick, and real workers repeat them.
            for worker in self.fleet.up.values():
                self.fleet.beat(worker)
        self._feed(intake.Tick())
        self._exchange()

    # Commands

    def send(self, command: Mapping[str, Any]) -> Result | None:
        """As if it were put on the commands topic now. Only a user's command has a result."""
        item = intake.read(json.encode(command))
        if isinstance(item, intake.Unreadable):
            self.dead_letters.append((self.now, item.reason))
            return None
        self._feed(item)
        result = self.journal.results[-1] if isinstance(item, intake.Request) else None
        self.flush()
        return result

    def behave(self, job_id: str, behaviour: Behaviour) -> None:
        """For the job's attempts that start from now on."""
        self._behaviours[job_id] = behaviour

    def behaviour_of(self, org: str, run_id: str) -> Behaviour:
        run = self.core.orgs[org].runs.get(run_id)
        return self._behaviours.get(run.record.job_id, _USUAL) if run else _USUAL

    # Workers

    def add_worker(self, spec: WorkerSpec) -> None:
        self.fleet.start(spec, self.core)
        self.flush()

    def start_worker(self, name: str) -> None:
        """A new worker with the settings of one that has gone."""
        up = {worker.spec for worker in self.fleet.named(name)}
        for spec in list(self.fleet.specs.values()):
            if spec.id == name and spec not in up:
                self.add_worker(spec)

    def stop_worker(self, name: str) -> None:
        for worker in self.fleet.named(name):
            self.fleet.remove(worker, announced=True)
        self.flush()

    def crash_worker(self, name: str) -> None:
        for worker in self.fleet.named(name):
            self.fleet.remove(worker, announced=False)
            self.core.set_last_heartbeat(worker.spec.org, worker.id, self.now)

    # Messages

    def flush(self) -> None:
        """Delivers all that workers have to say in this instant."""
        self._exchange()
        self.advance(self.now)

    def _exchange(self) -> None:
        outbox = self.fleet.outbox
        while outbox:
            message = outbox.popleft()
            self._feed(message)
            if isinstance(message, Join) and (message.org, message.worker) in self.fleet.up:
                # Simulating a heartbeat every five seconds would make idle time slow to play.
                self.core.set_last_heartbeat(message.org, message.worker, FOREVER)

    def decide(self, item: intake.Input) -> Output:
        out = Output()
        self.core.handle(item, self.now, out)
        return out

    def _feed(self, item: intake.Input) -> None:
        out, fleet = self.decide(item), self.fleet
        self.journal.add(out)
        for record in out.statuses:
            if record.seq == 1:
                fleet.ages[record.run_id] = next(self._ages)
            elif record.status in ENDED:
                del fleet.ages[record.run_id]
        for orders in out.orders:
            fleet.obey(orders, self.now)
        for request in out.announcements():
            if isinstance(request, Provision):
                fleet.provision(request)
