"""What the events add up to for one org. Only `evolve` changes it.

Snapshots hold these structs as arrays, so a new field goes last, with a default. The values in a
job's or a run's fields are replaced and never changed in place, so a shallow copy is a whole one.
"""

from collections import deque
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal

from msgspec import Raw, Struct, field

from ....events.definitions import AgentSpec, OrgSettings, Policy, SavedQuery
from ....events.records import RejectionCode, RunStatus
from ....events.work import DeliveredResult, Inputs

# Backfill and initial runs take turns to join the line, so that they do not flood it.
SERIAL = ("backfill", "initial")
TABLE_KINDS = ("dataset", "model", "graph")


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
    # The jobs in `after_all` that have had a success since it last fired.
    after_all_succeeded: tuple[str, ...] = ()
    # The output of its last live success.
    last_output: dict[str, Any] | None = None
    # What its clocks read at the last occurrence of `cron` and of `full_cron`. See floors.floor_of.
    readings: tuple[datetime | None, datetime | None] | None = None
    # None if no delivery was compared, or if it is not known whether the last one arrived.
    last_delivered: DeliveredResult | None = None

    @property
    def live(self) -> bool:
        return self.active and not self.draft


class Run(Struct, array_like=True, gc=False):
    """An unfinished run."""

    record: RunStatus
    priority: int
    # Line order, lowest first.
    rank: int
    unattended: bool
    dated_by_hand: bool
    awaits_turn: bool
    # The latest occurrence or trigger whose work it does: its own, or one coalesced into it.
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
    # Its job has been deleted, or it is a step whose job did not exist.
    orphan: bool = False
    # These four are as in `run.created`.
    parallel: int = 1
    backfill_id: str | None = None
    steps: tuple[str, ...] = ()
    waits_for: tuple[str, ...] = ()
    # How many of the steps in `waits_for` have yet to end.
    unfinished_upstream: int = 0
    # For a pipeline, its first step that did not succeed. For a step, such a one that it needs.
    failed_step: str | None = None
    # For a pipeline, what became of that step, in words that follow its name.
    step_outcome: str | None = None
    step_log_tail: str | None = None
    inputs: Inputs | None = None
    # How many attempts did not find the run's file, and when the first ended. They use no retries.
    deferrals: int = 0
    first_deferred_at: datetime | None = None
    # The published message, if `retry_at` is the next look for the file.
    file_wait: str | None = None
    # Set while it is queued in a worker's reserve, where it may start at any moment.
    reservation: int | None = None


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
    protocol: int = 1
    # It sends heartbeats but does not read its orders.
    stalled: bool = False
    pool: str | None = None
    # The number of its latest reservation.
    reservations: int = 0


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
    """All of an org's state but its jobs, runs and remembered commands, which can be many."""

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
    # The rest: manual runs, the cascades that they start, and steps.
    others: dict[str, Run] = field(default_factory=dict)
    backfills_pending: int = 0


class PipelinePlan(Struct):
    """The unfinished steps of one pipeline's run, by their jobs' ids."""

    steps: dict[str, Run] = field(default_factory=dict)
    # For each step, the unfinished steps that wait for it.
    dependents: dict[str, dict[str, Run]] = field(default_factory=dict)

    def add(self, step: Run) -> None:
        self.steps[step.record.job_id] = step
        for upstream in step.waits_for:
            self.dependents.setdefault(upstream, {})[step.record.job_id] = step

    def remove(self, step: Run) -> None:
        del self.steps[step.record.job_id]
        for upstream in step.waits_for:
            del self.dependents[upstream][step.record.job_id]
            if not self.dependents[upstream]:
                del self.dependents[upstream]


class WorkerLoad(Struct):
    """What is assigned to one worker. A report that is being delivered holds no slot."""

    worker: Worker
    runs: dict[str, Run] = field(default_factory=dict)
    slots: int = 0
    render_slots: int = 0


class Org:
    """One org's whole state, with indexes that are kept exact and that no snapshot stores."""

    def __init__(self, facts: Facts) -> None:
        self.id = facts.id
        self.facts = facts
        self.jobs: dict[str, Job] = {}
        self.runs: dict[str, Run] = {}
        self.commands: deque[Remembered] = deque()

        self.remembered: dict[str, Remembered] = {}
        self.backlogs: dict[str, Backlog] = {}
        # For each id, the jobs that have it upstream, and the pipelines that have it as a step.
        self.downstream: dict[str, set[str]] = {}
        self.pipelines: dict[str, set[str]] = {}
        # By the id of a pipeline's run, for as long as any of its steps is unfinished.
        self.plans: dict[str, PipelinePlan] = {}
        self.loads: dict[str, WorkerLoad] = {}
        self.agent_workers: dict[str, dict[str, WorkerLoad]] = {}
        self.quarantined_jobs: set[str] = set()
        self.metered_runs = 0
        for worker in facts.workers.values():
            self.add_worker(worker)

    def job_of(self, run: Run) -> Job | None:
        return None if run.orphan else self.jobs[run.record.job_id]

    def origin_of(self, run: Run) -> Run:
        """A step's pipeline, which ends only after all its steps, or else the run itself."""
        pipeline_run_id = run.record.pipeline_run_id
        return run if pipeline_run_id is None else self.runs[pipeline_run_id]

    def plan_of(self, step: Run) -> PipelinePlan:
        return self.plans[step.record.pipeline_run_id or ""]

    def runs_of(self, job_id: str) -> list[Run]:
        backlog = self.backlogs.get(job_id)
        return list(backlog.runs.values()) if backlog else []

    def add_worker(self, worker: Worker) -> None:
        self.facts.workers[worker.id] = worker
        self.loads[worker.id] = self.agent_workers.setdefault(worker.agent, {})[worker.id] = (
            WorkerLoad(worker)
        )

    def add_job(self, job: Job) -> None:
        job.policy = shared(job.policy)
        self.jobs[job.id] = job
        if job.quarantined:
            self.quarantined_jobs.add(job.id)
        for parent in job.policy.upstream:
            self.downstream.setdefault(parent, set()).add(job.id)
        for step in job.policy.steps:
            self.pipelines.setdefault(step, set()).add(job.id)

    def unlink(self, job: Job) -> None:
        self.quarantined_jobs.discard(job.id)
        policy = job.policy
        for index, named in ((self.downstream, policy.upstream), (self.pipelines, policy.steps)):
            for other in named:
                index[other].remove(job.id)
                if not index[other]:
                    del index[other]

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
        if record.pipeline_run_id is not None:
            self.plans.setdefault(record.pipeline_run_id, PipelinePlan()).add(run)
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
        else:
            backlog.others[record.run_id] = run
        if record.status != "pending":
            backlog.admitted[record.run_id] = run
        elif record.trigger == "backfill":
            backlog.backfills_pending += 1


def rank(priority: int, place: int, *, behind: bool = False) -> int:
    """A run's order in line, lowest first. `behind` puts it after the rest of its priority."""
    return place + (behind << 47) - (priority << 48)


@lru_cache(maxsize=1 << 16)
def shared(policy: Policy) -> Policy:
    """Jobs with equal policies keep one between them."""
    return policy
