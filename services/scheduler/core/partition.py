"""The core's entry point: the orgs of one partition, and the clock that they share.

It does no I/O, reads no clock and draws no random number. The live service, the simulator and the
tests all drive this same class.
"""

from datetime import datetime, timedelta

from ....events import events as e
from ....events.commands import DeleteOrg
from ....events.intake import Input, Request, ResetClock, Tick
from ....events.log import AnyEntry, ClockReset, Decision, Outage, Pool, Position
from ....events.times import EPOCH, FOREVER, MILLISECOND
from ....events.work import AnyWorkerMessage, Join, PoolHeartbeat
from . import commands, occurrences, orgs, settle, workers
from .agenda import Agenda
from .assignment import HEARTBEAT_TIMEOUT
from .context import Context
from .evolve import evolve_orgs
from .fault import Fault
from .heaps import Timers
from .output import Output
from .pools import Pools
from .state import Facts, Org

# This long without a tick is an outage. For as long after one, no worker is counted as lost.
OUTAGE = timedelta(seconds=30)
SMALLEST_SHARE_OF_A_ROUND = 100


class Partition:
    """`round_size` is how many runs an org takes through each stage before another has a turn.

    To *settle* an org is to do all that follows from its state: see `settle.py`.
    """

    def __init__(self, round_size: float = float("inf")) -> None:
        self.orgs: dict[str, Org] = {}
        self.now = EPOCH
        self.last_tick_at: datetime | None = None
        self.heartbeats_unknown = False
        self.grace_until = EPOCH
        self.pools = Pools()
        self._round_size = round_size
        self._agendas: dict[str, Agenda] = {}
        self._wakes: Timers[str] = Timers()
        # Orgs with work to do, in the order that they get their turns.
        self._unsettled: dict[str, None] = {}
        self._faults: dict[str, list[Fault]] = {}
        self._rejections = 0

    # Restoring

    def replay(self, entry: AnyEntry) -> None:
        """Applies a record of the events topic. Call `restart` after the last."""
        self.now = entry.at
        if isinstance(entry, Decision):
            evolve_orgs(self.orgs, entry)
        elif isinstance(entry, Position):
            self.last_tick_at, self.pools.listed = entry.last_tick_at, entry.pools

    def restart(self, *, heartbeats_unknown: bool = True) -> None:
        """Forgets all that the events do not hold, and works out the agendas afresh."""
        self.heartbeats_unknown = heartbeats_unknown
        self.pools = Pools(self.pools.listed)
        for org in self.orgs.values():
            self._rebuild_agenda(org, Agenda())

    def _rebuild_agenda(self, org: Org, empty: Agenda) -> None:
        """This changes no state, so an org that raises here can be set aside with no reload."""
        self._agendas[org.id] = empty
        ctx = self._context(org, Output())
        try:
            faults = settle.rebuild_agenda(ctx)
        except Exception as error:
            faults = [] if org.facts.quarantined else [Fault(error, org.id)]
        for fault in faults:
            self.quarantine_later(fault)
        self._finish(ctx)

    def quarantine_later(self, fault: Fault) -> None:
        """Has the job or org quarantined before the org next settles, or it would raise again."""
        self._faults.setdefault(fault.org, []).append(fault)

    def position(self, next_offset: int) -> Position:
        """The record that ends a transaction."""
        return Position(
            at=self.now,
            next_offset=next_offset,
            last_tick_at=self.last_tick_at,
            pools=self.pools.listed,
        )

    def pending_quarantines(self) -> list[Fault]:
        return [fault for faults in self._faults.values() for fault in faults]

    # Deciding

    def handle(self, item: Input, at: datetime, out: Output) -> None:
        """Decides an input, then settles as far as the budget of `out` allows. Raises Fault."""
        if isinstance(item, ResetClock):
            self._reset_clock(at, out)
            return
        self.now = max(self.now, at)
        if self.last_tick_at is not None and self.now - self.last_tick_at >= OUTAGE:
            self.heartbeats_unknown = True
        if isinstance(item, Tick):
            self._tick(out)
        elif isinstance(item, PoolHeartbeat):
            self._follow_pools(self.pools.note(item, self.now))
        else:
            self._decide(item, out)
        self.settle(out)

    @property
    def unsettled(self) -> bool:
        return bool(self._unsettled) and not self.heartbeats_unknown

    def settle(self, out: Output) -> None:
        while self._unsettled and not self.heartbeats_unknown and out.budget > 0:
            org_id = next(iter(self._unsettled))
            del self._unsettled[org_id]
            ctx = self._context(self.orgs[org_id], out)
            try:
                self._quarantine(ctx)
                if not ctx.org.facts.quarantined:
                    settle.settle_round(ctx, self._next_round_size())
            except Fault:
                raise
            except Exception as error:
                raise Fault(error, org_id) from error
            out.budget -= len(ctx.events) + 1
            self._finish(ctx)

    def _next_round_size(self) -> float:
        """Busy orgs share a round. Each then has its next turn soon, and makes few runs at once
        that would only wait for a slot.
        """
        share = self._round_size / (len(self._unsettled) + 1)
        return min(self._round_size, max(share, SMALLEST_SHARE_OF_A_ROUND))

    def _decide(self, item: Request | AnyWorkerMessage, out: Output) -> None:
        try:
            org = self.orgs.get(item.org)
            if org is None:
                self._decide_for_unknown_org(item, out)
            elif isinstance(item, Request):
                self._decide_command(self._context(org, out), item)
            else:
                ctx = self._context(org, out)
                workers.handle(ctx, item)
                self._finish(ctx)
        except Exception as error:
            fault = Fault(error, item.org)
            fault.in_input = True
            raise fault from error

    def _decide_command(self, ctx: Context, request: Request) -> None:
        org = ctx.org
        was_quarantined = org.facts.quarantined
        result = commands.handle(ctx, request)
        self._finish(ctx)
        if result.ok and isinstance(request.command, DeleteOrg):
            self._forget(org.id)
        elif was_quarantined and not org.facts.quarantined:
            # Whatever raised may have left the agenda incomplete.
            agenda = Agenda()
            agenda.last_heartbeat = ctx.agenda.last_heartbeat
            self._rebuild_agenda(org, agenda)

    def _decide_for_unknown_org(self, item: Request | AnyWorkerMessage, out: Output) -> None:
        """An org comes to exist with its first accepted command, or when a worker joins it."""
        org = Org(Facts(item.org))
        ctx = self._context(org, out, Agenda())
        ctx.org_existed = False
        if isinstance(item, Request):
            orgs.create(ctx)
            result = commands.handle(ctx, item)
            if not result.ok:
                # The org's own counter is thrown away with it, so it cannot make the id unique.
                self._rejections += 1
                result.command_id = item.command_id or f"{ctx.id_prefix}-r{self._rejections}"
                out.record(org.id, self.now, [e.CommandHandled(result)])
                return
        elif isinstance(item, Join) and item.pool:
            # The org was deleted after the pool was told of its runs.
            out.retire(org.id, item.agent, item.worker)
            return
        elif isinstance(item, Join):
            orgs.create(ctx)
            workers.handle(ctx, item)
        else:
            # The worker joined a deleted org or an earlier installation. This dismisses it.
            workers.handle(ctx, item)
            return
        self.orgs[org.id], self._agendas[org.id] = org, ctx.agenda
        self._finish(ctx)

    def _forget(self, org_id: str) -> None:
        del self.orgs[org_id], self._agendas[org_id]
        self._unsettled.pop(org_id, None)
        self._faults.pop(org_id, None)
        self._wakes.set(org_id, FOREVER)
        # A new org of this name would count from 1 again, so its ids must hold a later time.
        self.now += MILLISECOND

    def _follow_pools(self, came_or_went: list[Pool]) -> None:
        for pool in came_or_went:
            for org_id, agenda in self._agendas.items():
                agenda.told_waiting.pop(pool.name, None)
                if any(queue.line.runs for queue in agenda.queues_of(pool.agent)):
                    agenda.changed_agents[pool.agent] = self._unsettled[org_id] = None

    def _tick(self, out: Output) -> None:
        if self.heartbeats_unknown:
            self.heartbeats_unknown = False
            self.grace_until = self.now + OUTAGE
            if self.last_tick_at is not None:
                out.entries.append(Outage(at=self.now, since=self.last_tick_at))
        self.last_tick_at = self.now
        if self.pools.listed and self.now >= self.grace_until:
            self._follow_pools(self.pools.remove_silent(self.now - HEARTBEAT_TIMEOUT))
        woken = list(iter(lambda: self._wakes.pop_due(self.now), None))
        for org_id in dict.fromkeys([*woken, *self._faults, *self._unsettled]):
            if org_id in self.orgs:
                ctx = self._context(self.orgs[org_id], out)
                try:
                    occurrences.collect(ctx)
                except Exception as error:
                    # Collecting changes no state, so the org can be set aside with no reload.
                    self.quarantine_later(Fault(error, org_id))
                self._unsettled[org_id] = None
                self._finish(ctx)

    def _reset_clock(self, at: datetime, out: Output) -> None:
        out.entries.append(ClockReset(at=at, was=self.now))
        rewound, self.now = at < self.now, at
        if rewound:
            for org in self.orgs.values():
                ctx = self._context(org, out)
                ctx.emit(e.ClockRewound())
                out.record(org.id, at, ctx.events)
            self.last_tick_at = self.last_tick_at and min(self.last_tick_at, at)
            self.grace_until = EPOCH
            self.restart()

    def _quarantine(self, ctx: Context) -> None:
        for fault in self._faults.pop(ctx.org.id, ()):
            target = ctx.org.facts if fault.job_id is None else ctx.org.jobs.get(fault.job_id)
            if target is not None and not target.quarantined:
                ctx.emit(e.Quarantined(str(fault), fault.job_id))

    def _context(self, org: Org, out: Output, agenda: Agenda | None = None) -> Context:
        agenda = agenda or self._agendas[org.id]
        return Context(
            org, agenda, out, self.now, self.heartbeats_unknown, self.grace_until, self.pools
        )

    def _finish(self, ctx: Context) -> None:
        org = ctx.org
        ctx.out.record(org.id, self.now, ctx.events)
        if not org.facts.quarantined:
            self._wakes.set(org.id, ctx.agenda.wakes_at())
            if ctx.agenda.busy(self.now):
                self._unsettled[org.id] = None

    # For a virtual clock, on which idle time costs nothing

    def wakes_at(self) -> datetime:
        """No tick before this time would decide anything."""
        return self._wakes.first()

    def pass_idle(self, until: datetime) -> None:
        """As if the clock had ticked up to `until`, which is before `wakes_at()`."""
        self.now = self.last_tick_at = max(self.now, until)

    def set_last_heartbeat(self, org: str, worker: str, at: datetime) -> None:
        """As if the worker's last heartbeat were at that time. FOREVER stands for all to come."""
        if org in self.orgs and worker in self.orgs[org].loads:
            ctx = self._context(self.orgs[org], Output())
            workers.note_heartbeat(ctx, worker, at)
            self._finish(ctx)
