"""A virtual world that picks up where a real org stands."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from msgspec import Raw

from ....events.intake import Input
from ....events.log import Pool
from ....events.times import FOREVER
from ...scheduler.core.limits import capacity_wait
from ...scheduler.core.output import Output
from ...scheduler.core.partition import Partition
from ...scheduler.core.state import Org, Run, Worker, WorkerLoad
from ...scheduler.snapshot_format import SnapshotReader, snapshot_lines
from ..workers import Behaviour, VirtualWorker, Work, WorkerSpec, after
from ..world import World
from .records import Exhaustion

BOOT_SECONDS = 60
# So many runs go through a stage at once, which bounds even one tick's work.
ROUND_SIZE = 20_000
# How long a job takes, by its id and by whether the run is a full refresh.
Durations = Mapping[tuple[str, bool], Behaviour]
# For a run whose job has been deleted.
_NO_DEFINITION = Raw(b'{"kind":"task"}')


class OutOfBudget(Exception):
    pass


class Future(World):
    """It works on a copy of the org. It raises OutOfBudget after about `budget` events."""

    def __init__(
        self, present: Partition, org: str, start: datetime, durations: Durations, budget: int
    ) -> None:
        super().__init__(start, (), core=_copy(present, org, start))
        self.exhaustions: list[Exhaustion] = []
        self.guessed_jobs: set[str] = set()
        self._org, self._durations, self._budget = org, durations, budget
        self.fleet.usual_boot_seconds = BOOT_SECONDS
        if state := self.core.orgs.get(org):
            _give_own_workers(state, present.pools.listed)
            for load in state.loads.values():
                self._adopt(load)
            for agent in state.facts.agents.values():
                if agent.state == "starting" and agent.since:
                    up_at = max(start, after(agent.since, BOOT_SECONDS))
                    self.fleet.booting[org, agent.spec.id] = up_at

    def behaviour_of(self, org: str, run_id: str) -> Behaviour:
        """Every attempt succeeds, and a datagroup's value stays as it is."""
        state = self.core.orgs[org]
        run = state.runs.get(run_id)
        job = state.job_of(run) if run else None
        if run is None or job is None:
            return Behaviour(0)
        value = job.value[0] if job.value else None
        for full in (run.record.full_refresh, not run.record.full_refresh):
            if recent := self._durations.get((job.id, full)):
                return replace(recent, value=value)
            if (seconds := job.full_seconds if full else job.seconds) is not None:
                return Behaviour(seconds, value=value)
        self.guessed_jobs.add(job.id)
        return Behaviour(value=value)

    def decide(self, item: Input) -> Output:
        if self._budget <= 0:
            raise OutOfBudget
        out = Output(self._budget)
        self.core.handle(item, self.now, out)
        self._budget = 0 if self.core.unsettled else self._budget - out.event_count
        self._note_capacity()
        return out

    def _note_capacity(self) -> None:
        state = self.core.orgs.get(self._org)
        if state is None:
            return
        facts, spans = state.facts, self.exhaustions
        wait = capacity_wait(facts.ledger, facts.settings.daily_capacity_seconds, self.now)
        if spans and (spans[-1].until or FOREVER) > self.now:
            spans[-1].until = wait.resumes_at if wait else self.now
            if spans[-1].until == spans[-1].since:
                spans.pop()
        elif wait:
            spans.append(Exhaustion(self.now, wait.resumes_at))

    def _adopt(self, load: WorkerLoad) -> None:
        real, org = load.worker, self._org
        spec = WorkerSpec(
            real.id, org, real.agent, real.slots, real.render_slots, protocol=real.protocol
        )
        worker = self.fleet.up[org, real.id] = VirtualWorker(spec, real.id)
        if real.slots:
            # If its agent is elastic, the next one to boot will be like it.
            self.fleet.elastic.setdefault((org, real.agent), replace(spec, id=real.agent))
        self.core.set_last_heartbeat(org, real.id, FOREVER)
        for run in sorted(load.runs.values(), key=_delivery_order):
            self._take_over(worker, run)
        self.fleet.beat(worker)

    def _take_over(self, worker: VirtualWorker, run: Run) -> None:
        record, job = run.record, self.core.orgs[self._org].job_of(run)
        work = Work((record.run_id, record.attempt), job.definition if job else _NO_DEFINITION)
        worker.holding[work.attempt] = work
        if record.started_at is None:
            # Virtual workers hold no reserve, and claim every run.
            run.reservation = None
            return
        behaviour = self.behaviour_of(self._org, record.run_id)
        worker.begin(work, behaviour, record.started_at)
        if record.status != "running":
            work.due = self.now if worker.queue_delivery(work) else None
        if record.delivery_started_at and work.due:
            work.status = "delivering"
            work.due = after(record.delivery_started_at, behaviour.delivery_seconds)
        if run.stop_requested_at:
            work.due = None
            self.fleet.stop(worker, work, self.now)
        elif work.due:
            # One that has already taken longer than usual is taken to end now.
            work.due = max(work.due, self.now)
            self.fleet.expect(worker, work)


def _give_own_workers(org: Org, pools: tuple[Pool, ...]) -> None:
    """Each pool is taken to have all its slots free for this org."""
    joined = {worker.pool for worker in org.facts.workers.values()}
    for worker in org.facts.workers.values():
        worker.pool = None
    for pool in pools:
        if pool.name not in joined:
            org.add_worker(
                Worker(pool.name, pool.agent, pool.slots, pool.render_slots, pool.protocol)
            )


def _delivery_order(run: Run) -> datetime:
    return run.record.delivery_queued_at or FOREVER


def _copy(present: Partition, org: str, now: datetime) -> Partition:
    reader = SnapshotReader(only_org=org)
    for line in snapshot_lines(present):
        reader.feed(line)
    core = Partition(ROUND_SIZE)
    core.orgs, core.now = reader.orgs, now
    core.restart(heartbeats_unknown=False)
    return core
