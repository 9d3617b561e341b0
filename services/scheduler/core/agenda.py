"""What an org has to look at next. It is derived from the state, and made again after a restore.

It exists so that no tick or completion has to scan all the jobs or all the waiting runs. An entry
that is out of date is harmless, because the code that takes it checks the state first.
"""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Collection
from datetime import datetime
from heapq import heappop, heappush
from operator import attrgetter
from typing import Literal, NamedTuple

from sortedcontainers import SortedDict

from ....events.records import WaitReason
from ....events.times import EPOCH, FOREVER
from .heaps import Line, Timers
from .state import Run

TimerKind = Literal["run", "offline", "worker", "agent", "limits", "sweep"]
GroupKey = tuple[str, bool, bool, str | None]
_RANK = attrgetter("rank")


class Wait(NamedTuple):
    reason: WaitReason
    message: str
    resumes_at: datetime | None = None


class DueJobs:
    """Jobs by when they are next due. Many share an instant, so the heap holds only instants."""

    def __init__(self) -> None:
        self._jobs: dict[datetime, set[str]] = {}
        self._times: list[datetime] = []

    def add(self, job_id: str, due: datetime) -> None:
        jobs = self._jobs.get(due)
        if jobs is None:
            jobs = self._jobs[due] = set()
            heappush(self._times, due)
        jobs.add(job_id)

    def first(self) -> datetime:
        return self._times[0] if self._times else FOREVER

    def take(self, now: datetime) -> list[str]:
        """The jobs that are due, by time and then by id."""
        due: list[str] = []
        while self.first() <= now:
            due += sorted(self._jobs.pop(heappop(self._times)))
        return list(dict.fromkeys(due))


class Pending:
    """The runs that wait for admission.

    The held runs of one job that admission would treat alike form a group. Only the first run of
    a group is checked again, so a completion costs the same however many runs are held.
    """

    def __init__(self) -> None:
        # The runs that admission has yet to check, or must check again.
        self.candidates = Line()
        # The first runs of the groups that the org's limits hold. Small manual runs are kept
        # apart, because the build window does not apply to them.
        self.limited = Line()
        self.limited_small = Line()
        # The same, for pipelines that wait for the org to have fewer runs.
        self.limited_pipelines = Line()
        self.held: SortedDict[int, Run] = SortedDict()
        self.groups: dict[str, dict[GroupKey, list[Run]]] = {}
        # Something has changed that might let a run in, or change a reason.
        self.changed = False

        # What it takes to keep the published reasons true; see reasons.py.
        self.unpublished: deque[Run] = deque()
        self.changed_jobs: dict[str, None] = {}
        self.stale_jobs: dict[str, None] = {}
        self.all_stale = False
        self.published_limits: tuple[Wait | None, Wait | None] = (None, None)
        self.fresh_until: int | None = None

    def offer(self, run: Run) -> None:
        self.candidates.add(run)
        self.changed = True

    def reconsider(self, job_id: str) -> None:
        """Has the job's held runs checked again, because what they could overlap has changed."""
        if groups := self.groups.get(job_id):
            for group in groups.values():
                self.offer(group[0])
            self.changed_jobs[job_id] = None

    def hold(self, run: Run, *, in_group: bool) -> bool:
        """Returns whether it is now the first run of its group."""
        self._unlist(run)
        if run.rank not in self.held:
            self.held[run.rank] = run
        self.unpublished.append(run)
        if not in_group:
            return False
        group = self.groups.setdefault(run.record.job_id, {}).setdefault(_group_key(run), [])
        if _place_in(group, run) is None:
            insort(group, run, key=_RANK)
        return group[0] is run

    def withdraw(self, run: Run) -> None:
        if run.rank not in self.held:
            self.candidates.discard(run)
            self.changed |= bool(self.limited_pipelines.runs)
            return
        self._unlist(run)
        del self.held[run.rank]
        self.changed = True
        job_id, key = run.record.job_id, _group_key(run)
        group = self.groups.get(job_id, {}).get(key, [])
        place = _place_in(group, run)
        if place is None:
            return
        del group[place]
        if group:
            if place == 0:
                self.offer(group[0])
            return
        del self.groups[job_id][key]
        if not self.groups[job_id]:
            del self.groups[job_id]

    def _unlist(self, run: Run) -> None:
        self.candidates.discard(run)
        self.limited.discard(run)
        self.limited_small.discard(run)
        self.limited_pipelines.discard(run)


def _group_key(run: Run) -> GroupKey:
    record = run.record
    part_of = run.backfill_id or record.pipeline_run_id
    return record.trigger, run.unattended, record.full_refresh, part_of


def _place_in(group: list[Run], run: Run) -> int | None:
    place = bisect_left(group, run.rank, key=_RANK)
    return place if place < len(group) and group[place] is run else None


class Requirements(NamedTuple):
    """What a run needs of its worker, besides a slot."""

    renders: bool
    protocol: int


class Queue:
    """Those of an agent's queued runs that have no worker yet and have the same requirements."""

    def __init__(self, requirements: Requirements) -> None:
        self.requirements = requirements
        self.line = Line()
        # What they all wait for, and the runs whose records may not show it yet.
        self.wait: Wait | None = None
        self.unpublished: deque[Run] = deque()


class Agenda:
    def __init__(self) -> None:
        self.timers: Timers[tuple[TimerKind, str]] = Timers()
        self.due_jobs = DueJobs()
        # Jobs that a tick found due. They fire as of the latest tick, which may be a later one.
        self.firing: deque[str] = deque()
        self.ticked_at = EPOCH
        self.pending = Pending()
        self.queues: dict[str, dict[Requirements, Queue]] = {}
        # Steps that waited for a step which has ended, and that step's pipeline.
        self.affected_by_steps: deque[Run] = deque()
        # Agents whose queues, workers or settings have changed.
        self.changed_agents: dict[str, None] = {}
        # When each worker last sent anything. The events hold neither this nor the next two.
        self.last_heartbeat: dict[str, datetime] = {}
        # By agent and worker: how many runs it is ready to hold, and when it said so.
        self.ready: dict[str, dict[str, tuple[int, datetime]]] = {}
        # For each pool, how many runs it was last told are waiting.
        self.told_waiting: dict[str, int] = {}

    def busy(self, now: datetime) -> bool:
        waiting = self.firing or self.pending.changed or self.changed_agents
        return bool(waiting or self.affected_by_steps) or self.timers.first() <= now

    def wakes_at(self) -> datetime:
        return min(self.timers.first(), self.due_jobs.first())

    def queues_of(self, agent_id: str) -> Collection[Queue]:
        return self.queues.get(agent_id, {}).values()

    def enqueue(self, run: Run, requirements: Requirements) -> None:
        queues = self.queues.setdefault(run.record.agent, {})
        queue = queues.get(requirements)
        if queue is None:
            queue = queues[requirements] = Queue(requirements)
        queue.line.add(run)
        queue.unpublished.append(run)
        self.changed_agents[run.record.agent] = None

    def dequeue(self, run: Run) -> None:
        for queue in self.queues_of(run.record.agent):
            queue.line.discard(run)

    def recheck_waits(self, agent_id: str) -> None:
        """Has every queued run of the agent looked at again."""
        for queue in self.queues_of(agent_id):
            queue.wait = None
        self.changed_agents[agent_id] = None
