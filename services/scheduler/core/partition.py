"""The core's front door: the orgs of one partition, and the clock that they share.

It does no I/O, reads no clock and draws no random number. The live service, the simulator and the
tests all drive this same class.
"""

from datetime import datetime, timedelta

from ....events import events as e
from ....events.intake import Input, Request, ResetClock, Tick
from ....events.log import AnyEntry, ClockReset, Decision, Outage, Position
from ....events.times import EPOCH
from ....events.work import AnyWorkerMessage, Join
from . import commands, occurrences, orgs, settle, workers
from .agenda import Agenda
from .evolve import APPLY
from .heaps import Timers
from .output import Output
from .state import Facts, Org
from .step import Fault, Step

# So long without a tick is an outage, and for so long after one, silence is forgiven.
OUTAGE = timedelta(seconds=30)


class Partition:
    """`round_size` is how many runs an org takes through each stage before another has a turn."""

    def __init__(self, round_size: float = float("inf")) -> None:
        self.orgs: dict[str, Org] = {}
        self.now = EPOCH
        self.last_tick_at: datetime | None = None
        self.blind = False
        self.grace_until = EPOCH
        self._round_size = round_size
        self._agendas: dict[str, Agenda] = {}
        self._wakes: Timers[str] = Timers()
        # Orgs with work to do, in the order that they get their turns.
        self._unsettled: dict[str, None] = {}
        self._faults: dict[str, list[Fault]] = {}

    # Restoring

    def replay(self, entry: AnyEntry) -> None:
        """Applies a record of the events topic. Call `restart` after the last."""
        self.now = entry.at
        if isinstance(entry, Decision):
            org, at = self.orgs.get(entry.org), entry.at
            if org is None:
                org = self.orgs[entry.org] = Org(Facts(entry.org))
            for event in entry.events:
                APPLY[type(event)](org, event, at)
        elif isinstance(entry, Position):
            self.last_tick_at = entry.last_tick_at

    def restart(self, *, blind: bool = True) -> None:
        """Forgets all that the events do not hold, and works out the agendas afresh."""
        self.blind = blind
        for org in self.orgs.values():
            self._agendas[org.id] = Agenda()
            step = self._step(org, Output())
            settle.rebuild_agenda(step)
            self._finish(step)

    def suspect(self, fault: Fault) -> None:
        """After a reload: quarantines the job or org before it settles and raises again."""
        self._faults.setdefault(fault.org, []).append(fault)

    def suspects(self) -> list[Fault]:
        """Those that have yet to be quarantined."""
        return [fault for faults in self._faults.values() for fault in faults]

    # Deciding

    def handle(self, item: Input, at: datetime, out: Output) -> None:
        """Decides an input, then settles as far as the budget of `out` allows. Raises Fault."""
        if isinstance(item, ResetClock):
            self._reset_clock(at, out)
            return
        self.now = max(self.now, at)
        if self.last_tick_at is not None and self.now - self.last_tick_at >= OUTAGE:
            self.blind = True
        if isinstance(item, Tick):
            self._tick(out)
        else:
            self._decide(item, out)
        self.settle(out)

    @property
    def unsettled(self) -> bool:
        return bool(self._unsettled) and not self.blind

    def settle(self, out: Output) -> None:
        while self._unsettled and not self.blind and out.budget > 0:
            org_id = next(iter(self._unsettled))
            del self._unsettled[org_id]
            step = self._step(self.orgs[org_id], out)
            try:
                self._quarantine(step)
                if not step.org.facts.quarantined:
                    settle.settle_round(step, self._round_size)
            except Fault:
                raise
            except Exception as error:
                raise Fault(error, org_id) from error
            out.budget -= len(step.events) + 1
            self._finish(step)

    def _decide(self, item: Request | AnyWorkerMessage, out: Output) -> None:
        org = self.orgs.get(item.org) or Org(Facts(item.org))
        if item.org not in self.orgs and not isinstance(item, Request | Join):
            # Only a worker from an earlier installation says anything before it has joined.
            workers.handle(Step(org, Agenda(), out, self.now, self.blind, self.grace_until), item)
            return
        is_new = item.org not in self.orgs
        if is_new:
            self.orgs[org.id], self._agendas[org.id] = org, Agenda()
        step = self._step(org, out)
        try:
            if is_new:
                orgs.create(step)
            if isinstance(item, Request):
                commands.handle(step, item)
            else:
                workers.handle(step, item)
        except Exception as error:
            fault = Fault(error, org.id)
            fault.in_input = True
            raise fault from error
        self._finish(step)

    def _tick(self, out: Output) -> None:
        if self.blind:
            self.blind = False
            self.grace_until = self.now + OUTAGE
            if self.last_tick_at is not None:
                out.entries.append(Outage(at=self.now, since=self.last_tick_at))
        self.last_tick_at = self.now
        woken = list(iter(lambda: self._wakes.pop_due(self.now), None))
        for org_id in [*woken, *self._faults, *self._unsettled]:
            if org_id in self.orgs:
                step = self._step(self.orgs[org_id], out)
                occurrences.collect(step)
                self._unsettled[org_id] = None
                self._finish(step)

    def _reset_clock(self, at: datetime, out: Output) -> None:
        out.entries.append(ClockReset(at=at, was=self.now))
        rewound, self.now = at < self.now, at
        if rewound:
            for org in self.orgs.values():
                step = self._step(org, out)
                step.emit(e.ClockRewound())
                out.record(org.id, at, step.events)
            self.last_tick_at = self.last_tick_at and min(self.last_tick_at, at)
            self.grace_until = EPOCH
            self.restart()

    def _quarantine(self, step: Step) -> None:
        for fault in self._faults.pop(step.org.id, ()):
            if fault.job_id is None or fault.job_id in step.org.jobs:
                step.emit(e.Quarantined(str(fault), fault.job_id))

    def _step(self, org: Org, out: Output) -> Step:
        return Step(org, self._agendas[org.id], out, self.now, self.blind, self.grace_until)

    def _finish(self, step: Step) -> None:
        org = step.org
        step.out.record(org.id, self.now, step.events)
        if not org.facts.quarantined:
            self._wakes.set(org.id, step.agenda.wakes_at())
            if step.agenda.busy(self.now):
                self._unsettled[org.id] = None

    # For a virtual clock, on which idle time costs nothing

    def wakes_at(self) -> datetime:
        """No tick before this time would decide anything."""
        return self._wakes.first()

    def pass_idle(self, until: datetime) -> None:
        """As if the clock had ticked up to `until`, which is before `wakes_at()`."""
        self.now = self.last_tick_at = max(self.now, until)

    def set_heard(self, org: str, worker: str, at: datetime) -> None:
        """As if the worker's last heartbeat were at that time. FOREVER stands for all to come."""
        if org in self.orgs and worker in self.orgs[org].loads:
            step = self._step(self.orgs[org], Output())
            workers.hear(step, worker, at)
            self._finish(step)
