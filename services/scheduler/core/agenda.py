"""What an org has to look at next. It is derived from the state, and made again after a restore.

It is why cost follows what is due: nothing here asks for a scan of all jobs or all waiting runs.
An entry that has gone stale is harmless, because whoever takes it checks the facts.
"""

from bisect import bisect_left, insort
from collections import deque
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
LaneKey = tuple[str, bool, bool]
_RANK = attrgetter("rank")


class Wait(NamedTuple):
    reason: WaitReason
    message: str
    resumes_at: datetime | None = None


class Calendar:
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

    A held run sits in a lane with those of its job that must get the same answer. Only a lane's
    head is ever checked again, so a completion costs the same however many runs are held.
    """

    def __init__(self) -> None:
        # To be checked.
        self.candidates = Line()
        # Heads that the org's limits hold. The build window does not apply to the small ones.
        self.limited = Line()
        self.limited_small = Line()
        self.held: SortedDict[int, Run] = SortedDict()
        self.lanes: dict[str, dict[LaneKey, list[Run]]] = {}
        # Something has changed that might let a run in, or change a reason.
        self.stirred = False

        # What it takes to keep the published reasons true; see reasons.py.
        self.unpublished: deque[Run] = deque()
        self.changed_jobs: dict[str, None] = {}
        self.stale_jobs: dict[str, None] = {}
        self.all_stale = False
        self.published_limits: tuple[Wait | None, Wait | None] = (None, None)
        self.fresh_until: int | None = None

    def offer(self, run: Run) -> None:
        self.candidates.add(run)
        self.stirred = True

    def reconsider(self, job_id: str) -> None:
        """One of the job's runs was admitted, or is no longer."""
        if lanes := self.lanes.get(job_id):
            for lane in lanes.values():
                self.offer(lane[0])
            self.changed_jobs[job_id] = None

    def hold(self, run: Run, *, in_lane: bool) -> bool:
        """Returns whether it is now the head of a lane."""
        self._unlist(run)
        if run.rank not in self.held:
            self.held[run.rank] = run
        self.unpublished.append(run)
        if not in_lane:
            return False
        lane = self.lanes.setdefault(run.record.job_id, {}).setdefault(_lane_key(run), [])
        if _place_in(lane, run) is None:
            insort(lane, run, key=_RANK)
        return lane[0] is run

    def withdraw(self, run: Run) -> None:
        if run.rank not in self.held:
            self.candidates.discard(run)
            return
        self._unlist(run)
        del self.held[run.rank]
        self.stirred = True
        job_id, key = run.record.job_id, _lane_key(run)
        lane = self.lanes.get(job_id, {}).get(key, [])
        place = _place_in(lane, run)
        if place is None:
            return
        del lane[place]
        if lane:
            if place == 0:
                self.offer(lane[0])
            return
        del self.lanes[job_id][key]
        if not self.lanes[job_id]:
            del self.lanes[job_id]

    def _unlist(self, run: Run) -> None:
        self.candidates.discard(run)
        self.limited.discard(run)
        self.limited_small.discard(run)


def _lane_key(run: Run) -> LaneKey:
    return run.record.trigger, run.unattended, run.record.full_refresh


def _place_in(lane: list[Run], run: Run) -> int | None:
    place = bisect_left(lane, run.rank, key=_RANK)
    return place if place < len(lane) and lane[place] is run else None


class Queue:
    """An agent's queued runs that have no worker yet, and either all or none need to render."""

    def __init__(self, renders: bool) -> None:
        self.renders = renders
        self.line = Line()
        # What they were last told that they wait for, and those that may not have been told.
        self.wait: Wait | None = None
        self.untold: deque[Run] = deque()


class Agenda:
    def __init__(self) -> None:
        self.timers: Timers[tuple[TimerKind, str]] = Timers()
        self.calendar = Calendar()
        # Jobs that a tick found due. They fire as of the latest tick, which may be a later one.
        self.firing: deque[str] = deque()
        self.ticked_at = EPOCH
        self.pending = Pending()
        self.queues: dict[str, tuple[Queue, Queue]] = {}
        # Agents whose queues, workers or settings have changed.
        self.stirred_agents: dict[str, None] = {}
        # When each worker last spoke: the only state that the events do not hold.
        self.heard: dict[str, datetime] = {}

    def busy(self, now: datetime) -> bool:
        waiting = self.firing or self.pending.stirred or self.stirred_agents
        return bool(waiting) or self.timers.first() <= now

    def wakes_at(self) -> datetime:
        return min(self.timers.first(), self.calendar.first())

    def queues_of(self, agent_id: str) -> tuple[Queue, Queue]:
        """The plain one, and the one that renders."""
        queues = self.queues.get(agent_id)
        if queues is None:
            queues = self.queues[agent_id] = (Queue(renders=False), Queue(renders=True))
        return queues

    def enqueue(self, run: Run, renders: bool) -> None:
        queue = self.queues_of(run.record.agent)[renders]
        queue.line.add(run)
        queue.untold.append(run)
        self.stirred_agents[run.record.agent] = None

    def dequeue(self, run: Run) -> None:
        for queue in self.queues_of(run.record.agent):
            queue.line.discard(run)

    def retell(self, agent_id: str) -> None:
        """Has every queued run of the agent looked at again."""
        for queue in self.queues_of(agent_id):
            queue.wait = None
        self.stirred_agents[agent_id] = None
