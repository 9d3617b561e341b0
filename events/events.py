"""Everything the scheduler can decide about one org. An event's time is its `Decision`'s.

Events are stored for ever with their defaults left out. So add fields and types freely, but never
rename or remove one, or change a default.
"""

from datetime import datetime
from typing import Any, Literal

from msgspec import Raw, Struct

from .dbt import DbtResult
from .definitions import AgentSpec, OrgSettings, Policy, SavedQuery
from .quality import QualityReport
from .records import (
    Ended,
    ErrorCode,
    Kind,
    Notification,
    Result,
    SkipReason,
    Trigger,
    WaitReason,
)
from .work import Inputs


class Event(
    Struct, frozen=True, tag_field="type", omit_defaults=True, forbid_unknown_fields=True, gc=False
):
    """A field that a reader does not know is an error, because dropping it would lose state."""


# Orgs and their commands


class OrgCreated(Event, frozen=True, tag="org.created"):
    """The org exists, with default settings. In version 1, its ids all began with `id_prefix`."""

    id_prefix: str


class OrgDeleted(Event, frozen=True, tag="org.deleted"):
    """All that is known of the org is forgotten. Its name can be used again."""

    actor: str


class OrgConfigured(Event, frozen=True, tag="org.configured"):
    """`settings` is the whole of them, after the change."""

    settings: OrgSettings
    actor: str


class CommandHandled(Event, frozen=True, tag="command.handled"):
    """`digest` is of the body, if the id is remembered. A `repeat` is a first result again."""

    result: Result
    digest: int | None = None
    repeat: bool = False


class Quarantined(Event, frozen=True, tag="quarantine.imposed"):
    """The core raised. The job no longer fires; with no `job_id`, the org no longer settles."""

    error: str
    job_id: str | None = None


class QuarantineLifted(Event, frozen=True, tag="quarantine.lifted"):
    job_id: str | None = None


class ClockRewound(Event, frozen=True, tag="org.clock_rewound"):
    """A `clock.reset` moved time back. Times that the org keeps are cut down to now."""


class QueryPut(Event, frozen=True, tag="query.put"):
    query: SavedQuery
    actor: str


class QueryDeleted(Event, frozen=True, tag="query.deleted"):
    query_id: str
    actor: str


# Agents and workers


class AgentPut(Event, frozen=True, tag="agent.put"):
    agent: AgentSpec
    actor: str | None = None


class AgentDeleted(Event, frozen=True, tag="agent.deleted"):
    agent_id: str
    actor: str


class AgentStateChanged(Event, frozen=True, tag="agent.state_changed"):
    """An elastic agent's uptime runs from `running` to the next `stopped`."""

    agent_id: str
    state: Literal["stopped", "starting", "running"]


class WorkerJoined(Event, frozen=True, tag="worker.joined"):
    worker: str
    agent: str
    slots: int
    render_slots: int
    protocol: int = 1
    # The pool that has joined the org under this id, for as long as the org has work for it.
    pool: str | None = None


class WorkerStalled(Event, frozen=True, tag="worker.stalled"):
    """It sends heartbeats but does not read its orders, and gets no work. Or it reads again."""

    worker: str
    stalled: bool = True


class WorkerResized(Event, frozen=True, tag="worker.resized"):
    worker: str
    slots: int
    render_slots: int


class WorkerGone(Event, frozen=True, tag="worker.gone"):
    worker: str
    cause: Literal["left", "lost", "retired"]


# Jobs


class JobPut(Event, frozen=True, tag="job.put"):
    """`definition` is as the user gave it. `draft` is true of a model that is not published.

    `floor` is given when the put creates the job: both its schedules start from there.
    """

    job_id: str
    actor: str
    definition: Raw
    policy: Policy
    active: bool = True
    draft: bool = False
    validation_error: str | None = None
    floor: datetime | None = None


class JobPaused(Event, frozen=True, tag="job.paused"):
    job_id: str
    actor: str


class JobResumed(Event, frozen=True, tag="job.resumed"):
    job_id: str
    actor: str
    catch_up: bool = True


class JobTransferred(Event, frozen=True, tag="job.transferred"):
    """The actor is the new owner."""

    job_id: str
    actor: str


class JobDeleted(Event, frozen=True, tag="job.deleted"):
    job_id: str
    actor: str


class JobRevalidated(Event, frozen=True, tag="job.revalidated"):
    """The model that it is built on came or went."""

    job_id: str
    validation_error: str | None = None


class FloorRaised(Event, frozen=True, tag="job.floor_raised"):
    """A schedule's floor rose with no run and no skip.

    If it passed over occurrences, they are those from `since` to `floor`, and `cause` says why:
    the look-back, a resume without catching up, or `run_id`, which is the initial run, a success
    that covered them, or the full run that they went into.
    """

    job_id: str
    floor: datetime
    cause: Literal["look_back", "no_catch_up", "initial_run", "covered", "full_run"]
    full: bool = False
    since: datetime | None = None
    run_id: str | None = None


class OccurrenceSkipped(Event, frozen=True, tag="job.occurrence_skipped"):
    """`full` says which schedule. A skipped trigger has `parent_run_id` and no `scheduled_for`."""

    job_id: str
    reason: SkipReason
    scheduled_for: datetime | None = None
    since: datetime | None = None
    run_id: str | None = None
    full: bool = False
    parent_run_id: str | None = None
    # For one that was coalesced: the inputs that it would have had, which go to `run_id`.
    inputs: Inputs | None = None
    # As in `run.created`.
    reading: datetime | None = None


class AfterAllMarked(Event, frozen=True, tag="job.after_all_marked"):
    """A job listed in this one's `after_all` has a success that counts, or has lost it again.

    `run_id` is the run that succeeded or failed, and is absent if the listed job was deleted.
    A put that takes a job off the list also forgets its success.
    """

    job_id: str
    upstream_id: str
    succeeded: bool
    run_id: str | None = None


class AfterAllFired(Event, frozen=True, tag="job.after_all_fired"):
    """Every listed job had a success. These are used up, and the count starts again."""

    job_id: str


class ValueChanged(Event, frozen=True, tag="job.value_changed"):
    """A datagroup's first value, or a new one."""

    job_id: str
    value: str | None


class QualityMeasured(Event, frozen=True, tag="job.quality_measured"):
    job_id: str
    run_id: str
    attempt: int
    run_date: datetime
    run_date_end: datetime | None
    report: QualityReport


class DbtReported(Event, frozen=True, tag="job.dbt_reported"):
    """The results of one attempt of a dbt job, in the order in which dbt finished them."""

    job_id: str
    run_id: str
    attempt: int
    results: tuple[DbtResult, ...]


class Notified(Event, frozen=True, tag="notification.sent"):
    """`failure` makes the job failing, `recovery` healthy, and `late` silences further lateness."""

    notification: Notification


class BackOnTime(Event, frozen=True, tag="job.back_on_time"):
    job_id: str


class NotificationRead(Event, frozen=True, tag="notification.read"):
    notification_id: str
    actor: str


# Runs


class RunCreated(Event, frozen=True, tag="run.created"):
    """Line order is by `priority`, highest first, then by `place`."""

    run_id: str
    job_id: str
    kind: Kind
    trigger: Trigger
    agent: str
    run_as: str
    place: int
    run_date: datetime
    run_date_end: datetime | None = None
    scheduled_for: datetime | None = None
    priority: int = 0
    full_refresh: bool = False
    unattended: bool = False
    dated_by_hand: bool = False
    # It joins the line later: a backfill's run when its turn comes, a step when it is ready.
    awaits_turn: bool = False
    command_id: str | None = None
    parent_run_id: str | None = None
    pipeline_run_id: str | None = None
    # For a step: the ids of the jobs, among its pipeline's steps, that it waits for.
    waits_for: tuple[str, ...] = ()
    # For a pipeline's run: the only steps to run. Empty means all of them.
    steps: tuple[str, ...] = ()
    rerun_of: str | None = None
    # How many runs of its backfill may be under way at once.
    parallel: int = 1
    # The backfill's command, on the runs of a parallel backfill and on the steps of any. Runs that
    # share it may overlap, and they stand in line behind the other runs of their priority.
    backfill_id: str | None = None
    params: dict[str, Any] | None = None
    # A step gains more, as the steps that it waits for succeed.
    inputs: Inputs | None = None
    # The zone of its days. None is UTC.
    timezone: str | None = None
    # When jitter let its occurrence fire.
    due_at: datetime | None = None
    # What the job's clocks read at its occurrence, if a zone or holiday database had a say in it.
    reading: datetime | None = None


class RunJoined(Event, frozen=True, tag="run.joined"):
    """Its turn came."""

    run_id: str
    place: int


class RunWaiting(Event, frozen=True, tag="run.waiting"):
    run_id: str
    reason: WaitReason
    message: str
    resumes_at: datetime | None = None


class RunAdmitted(Event, frozen=True, tag="run.admitted"):
    """It is queued on `agent`. This is repeated if its job moves to another agent meanwhile."""

    run_id: str
    agent: str
    run_as: str
    metered: bool = False
    cutoff: datetime | None = None
    window: str | None = None


class RunAssigned(Event, frozen=True, tag="run.assigned"):
    """The run has a worker, and its definition is fixed. It stays `queued` until it is claimed.

    With a `reservation` it needs no claim, and stays `queued` until the worker reports its start.
    """

    run_id: str
    worker: str
    renders: bool = False
    timeout_seconds: int | None = None
    window: str | None = None
    reservation: int | None = None


class RunUnassigned(Event, frozen=True, tag="run.unassigned"):
    run_id: str


class RunStarted(Event, frozen=True, tag="run.started"):
    """The grant. A pipeline, and a datagroup with no SQL, have no worker."""

    run_id: str
    worker: str | None = None
    # A pipeline's time-out. Other runs get theirs when they are assigned.
    timeout_seconds: int | None = None
    inputs: Inputs | None = None
    # For a reserved run, which started before the scheduler heard of it.
    started_at: datetime | None = None


class RunStaged(Event, frozen=True, tag="run.staged"):
    run_id: str
    status: Literal["delivery_queued", "delivering"]
    row_count: int | None = None
    note: str | None = None


class StopRequested(Event, frozen=True, tag="run.stop_requested"):
    """By an actor's cancel or, with none, by the time-out."""

    run_id: str
    canceled_by: str | None = None


class RunOverdue(Event, frozen=True, tag="run.overdue"):
    run_id: str


class CapacityCharged(Event, frozen=True, tag="run.charged"):
    run_id: str
    milliseconds: int


class RunRetried(Event, frozen=True, tag="run.retried"):
    """An attempt failed, and the run is pending again with the next."""

    run_id: str
    error: str
    error_code: ErrorCode
    message: str
    resumes_at: datetime
    in_doubt: bool = False


class RunDeferred(Event, frozen=True, tag="run.deferred"):
    """An attempt did not find its file. The run is pending, and looks again at `resumes_at`."""

    run_id: str
    message: str
    resumes_at: datetime


class RunEnded(Event, frozen=True, tag="run.ended"):
    """A success that `covers` raises its job's floors to its start."""

    run_id: str
    status: Ended
    covers: bool = False
    row_count: int | None = None
    note: str | None = None
    error: str | None = None
    error_code: ErrorCode | None = None
    canceled_by: str | None = None
    duplicate_of: str | None = None
    cutoff: datetime | None = None
    output: dict[str, Any] | None = None
    # Given only for the step whose failure its pipeline will report.
    log_tail: str | None = None
    # The digest of a report's result, if it has `send_if: changed`.
    fingerprint: str | None = None


# The events that make a new run-status record of an existing run.
RunChange = RunWaiting | RunAdmitted | RunStarted | RunStaged | RunRetried | RunDeferred | RunEnded

AnyEvent = (
    OrgCreated
    | OrgDeleted
    | OrgConfigured
    | CommandHandled
    | Quarantined
    | QuarantineLifted
    | ClockRewound
    | QueryPut
    | QueryDeleted
    | AgentPut
    | AgentDeleted
    | AgentStateChanged
    | WorkerJoined
    | WorkerResized
    | WorkerStalled
    | WorkerGone
    | JobPut
    | JobPaused
    | JobResumed
    | JobTransferred
    | JobDeleted
    | JobRevalidated
    | FloorRaised
    | OccurrenceSkipped
    | AfterAllMarked
    | AfterAllFired
    | ValueChanged
    | QualityMeasured
    | DbtReported
    | Notified
    | BackOnTime
    | NotificationRead
    | RunCreated
    | RunJoined
    | RunAssigned
    | RunUnassigned
    | StopRequested
    | RunOverdue
    | CapacityCharged
    | RunChange
)
