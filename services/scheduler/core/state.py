"""What the events add up to for one org. Only `evolve` changes it.

Snapshots hold these structs as arrays, so a new field goes last, with a default. A job's fields
are all immutable values, so that a shallow copy of it is a whole one.
"""

from collections import deque
from datetime import datetime
from functools import lru_cache
from typing import Literal

from msgspec import Raw, Struct, field

from ....events.definitions import AgentSpec, OrgSettings, Policy, SavedQuery
from ....events.records import RejectionCode, RunStatus

# Backfill and initial runs join the line one at a time.
SERIAL = ("backfill", "initial")


class Job(Struct, array_like=True, gc=False):
    id: str
    owner: str
    definition: Raw
    policy: Policy
    floor: datetime
    full_floor: datetime
    active: bool = True
    draft: bool = False
    validation_error: str | None = None
    been_live: bool = False
    # It has been live and valid at once, which is when an initial run is made.
    been_ready: bool = False
    failing: bool = False
    late: bool = False
    quarantined: bool = False
    # The initial run's id and dates, if it had a slice.
    initial_slice: tuple[str, datetime, datetime] | None = None
    last_success_started_at: datetime | None = None
    # How long the last successful run took, for each value of full_refresh.
    seconds: float | None = None
    full_seconds: float | None = None
    # A datagroup's value, wrapped because it may be NULL.
    value: tuple[str | None] | None = None
    # An archive's latest finished windows, with the run that did each.
    windows: tuple[tuple[str, str], ...] = ()
    # A quality job's latest row counts, by run date.
    row_counts: tuple[tuple[datetime, int], ...] = ()

    @property
    def live(self) -> bool:
        return self.active and not self.draft

    @property
    def upstream(self) -> tuple[str, ...]:
        policy = self.policy
        return (*policy.after_any, policy.built_on) if policy.built_on else policy.after_any


class Run(Struct, array_like=True, gc=False):
    """An unfinished run."""

    record: RunStatus
    priority: int
    # Line order, lowest first.
    rank: int
    unattended: bool
    dated_by_hand: bool
    awaits_turn: bool
    # The latest of its occurrence and of everything coalesced into it.
    stands_for: datetime | None
    retry_at: datetime | None = None
    # It counts against max_parallel.
    metered: bool = False
    window: str | None = None
    offline_since: datetime | None = None
    # Set from assignment; the record names the worker only from the grant.
    worker: str | None = None
    assigned_at: datetime | None = None
    renders: bool = False
    timeout_seconds: int | None = None
    stop_requested_at: datetime | None = None
    canceled_by: str | None = None
    overdue: bool = False
    # An earlier attempt may have written without saying so.
    in_doubt: bool = False
    # Its job has been deleted.
    orphan: bool = False


class Agent(Struct, array_like=True):
    spec: AgentSpec
    state: Literal["stopped", "starting", "running"] = "stopped"
    # When it entered that state or, if later, when a run last left one of its workers.
    since: datetime | None = None


class Worker(Struct, array_like=True):
    id: str
    agent: str
    slots: int
    render_slots: int


class Remembered(Struct, array_like=True, omit_defaults=True, gc=False):
    """Enough of a command's result to give it again."""

    command_id: str
    at: datetime
    digest: int
    run_ids: tuple[str, ...] = ()
    job_id: str | None = None
    rejection: tuple[RejectionCode, str | None, str | None] | None = None


class Ledger(Struct, array_like=True):
    """Capacity charges, oldest first. `totals[i]` is all milliseconds up to and including i."""

    times: list[datetime] = field(default_factory=list)
    totals: list[int] = field(default_factory=list)
    # The total of the charges that have been dropped.
    dropped: int = 0


class Facts(Struct, array_like=True):
    """The parts of an org that stay small."""

    id: str
    id_prefix: str = ""
    settings: OrgSettings = field(default_factory=OrgSettings)
    agents: dict[str, Agent] = field(default_factory=dict)
    workers: dict[str, Worker] = field(default_factory=dict)
    queries: dict[str, SavedQuery] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)
    run_count: int = 0
    command_count: int = 0
    notification_count: int = 0
    next_place: int = 0
    quarantined: bool = False


class Backlog(Struct):
    """One job's unfinished runs, by id, oldest first."""

    runs: dict[str, Run] = field(default_factory=dict)
    admitted: dict[str, Run] = field(default_factory=dict)
    serial: dict[str, Run] = field(default_factory=dict)
    unattended: dict[str, Run] = field(default_factory=dict)
    backfills_pending: int = 0


class Load(Struct):
    """What is assigned to one worker. A report that is being delivered holds no slot."""

    worker: Worker
    runs: dict[str, Run] = field(default_factory=dict)
    slots: int = 0
    render_slots: int = 0


class Org:
    """The facts, and exact indexes of them."""

    def __init__(self, facts: Facts) -> None:
        self.id = facts.id
        self.facts = facts
        self.jobs: dict[str, Job] = {}
        self.runs: dict[str, Run] = {}
        self.commands: deque[Remembered] = deque()

        self.remembered: dict[str, Remembered] = {}
        self.backlogs: dict[str, Backlog] = {}
        # The jobs that name a job in after_any or built_on.
        self.downstream: dict[str, set[str]] = {}
        self.loads: dict[str, Load] = {}
        self.crews: dict[str, dict[str, Load]] = {}
        self.quarantined_jobs: set[str] = set()
        self.metered_runs = 0
        for worker in facts.workers.values():
            self.add_worker(worker)

    def job_of(self, run: Run) -> Job | None:
        return None if run.orphan else self.jobs[run.record.job_id]

    def runs_of(self, job_id: str) -> list[Run]:
        backlog = self.backlogs.get(job_id)
        return list(backlog.runs.values()) if backlog else []

    def add_worker(self, worker: Worker) -> None:
        self.facts.workers[worker.id] = worker
        self.loads[worker.id] = self.crews.setdefault(worker.agent, {})[worker.id] = Load(worker)

    def add_job(self, job: Job) -> None:
        job.policy = shared(job.policy)
        self.jobs[job.id] = job
        if job.quarantined:
            self.quarantined_jobs.add(job.id)
        for parent in job.upstream:
            self.downstream.setdefault(parent, set()).add(job.id)

    def unlink(self, job: Job) -> None:
        self.quarantined_jobs.discard(job.id)
        for parent in set(job.upstream):
            self.downstream[parent].remove(job.id)
            if not self.downstream[parent]:
                del self.downstream[parent]

    def remember(self, command: Remembered) -> None:
        self.commands.append(command)
        self.remembered[command.command_id] = command

    def add_run(self, run: Run) -> None:
        record = run.record
        self.runs[record.run_id] = run
        if record.status in ("queued", "running"):
            self.metered_runs += run.metered
        if run.worker is not None:
            load = self.loads[run.worker]
            load.runs[record.run_id] = run
            if record.status in ("queued", "running"):
                load.slots += 1
                load.render_slots += run.renders
        if run.orphan:
            return
        backlog = self.backlogs.get(record.job_id)
        if backlog is None:
            backlog = self.backlogs[record.job_id] = Backlog()
        backlog.runs[record.run_id] = run
        if run.unattended:
            backlog.unattended[record.run_id] = run
        elif record.trigger in SERIAL:
            backlog.serial[record.run_id] = run
        if record.status != "pending":
            backlog.admitted[record.run_id] = run
        elif record.trigger == "backfill":
            backlog.backfills_pending += 1


def rank(priority: int, place: int) -> int:
    return place - (priority << 48)


@lru_cache(maxsize=1 << 16)
def shared(policy: Policy) -> Policy:
    """Jobs with equal policies keep one between them."""
    return policy
