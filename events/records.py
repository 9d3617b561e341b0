"""The public records: run statuses, results, notifications, skips and dead letters."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

Kind = Literal[
    "query",
    "dataset",
    "model",
    "graph",
    "archive",
    "report",
    "quality",
    "datagroup",
    "task",
    "pipeline",
    "command",
    "dbt",
    "load",
]
Ended = Literal["succeeded", "failed", "canceled", "skipped"]
Status = Literal["pending", "queued", "running", "delivery_queued", "delivering", Ended]
Trigger = Literal["schedule", "manual", "initial", "backfill", "cascade", "after", "step"]
WaitReason = Literal[
    "paused",
    "retry",
    "overlap",
    "license",
    "parallel",
    "capacity",
    "window",
    "slot",
    "agent_offline",
    "agent_starting",
    "upstream",
    "worker_outdated",
    "file",
    "run_limit",
]
ErrorCode = Literal[
    "execution",
    "delivery",
    "timeout",
    "worker_lost",
    "agent_offline",
    "agent_start_timeout",
    "access_revoked",
    "invalid_definition",
    "upstream_failed",
    "step_failed",
    "job_missing",
    "job_paused",
    "file_missing",
]
RejectionCode = Literal[
    "invalid",
    "invalid_cron",
    "invalid_definition",
    "not_found",
    "forbidden",
    "conflict",
    "too_large",
    "internal",
]
SkipReason = Literal[
    "missed", "invalid_definition", "overlap", "coalesced", "backlog_full", "run_limit"
]
NotificationKind = Literal["failure", "recovery", "late"]

ENDED = frozenset({"succeeded", "failed", "canceled", "skipped"})
STARTED = frozenset({"running", "delivery_queued", "delivering"})


class RunStatus(Struct, kw_only=True, gc=False):
    """The whole run, as on the run-status topic and in the `runs` view."""

    v: int = 1
    org: str
    job_id: str
    kind: Kind
    run_id: str
    agent: str
    worker: str | None = None
    seq: int = 1
    updated_at: datetime
    status: Status = "pending"
    label: str | None = None
    attempt: int = 1
    trigger: Trigger
    run_as: str
    command_id: str | None = None
    parent_run_id: str | None = None
    canceled_by: str | None = None
    full_refresh: bool = False
    scheduled_for: datetime | None = None
    run_date: datetime
    run_date_end: datetime | None = None
    cutoff: datetime | None = None
    wait_reason: WaitReason | None = None
    wait_message: str | None = None
    resumes_at: datetime | None = None
    created_at: datetime
    started_at: datetime | None = None
    delivery_queued_at: datetime | None = None
    delivery_started_at: datetime | None = None
    finished_at: datetime | None = None
    duration_seconds: float | None = None
    row_count: int | None = None
    note: str | None = None
    duplicate_of: str | None = None
    error: str | None = None
    error_code: ErrorCode | None = None
    pipeline_run_id: str | None = None
    rerun_of: str | None = None
    # It is a backfill's run, was dated by hand, or is a step or a rerun of such a run.
    historical: bool = False
    # The parameters that it was given, which are laid over its job's.
    params: dict[str, Any] | None = None
    # The outputs of the runs before it, by their jobs' ids. They are fixed when it starts.
    inputs: dict[str, dict[str, Any]] | None = None
    output: dict[str, Any] | None = None
    # The zone of its days and of its SQL session. None is UTC.
    timezone: str | None = None
    # When jitter let its occurrence fire. None if the job has no jitter.
    due_at: datetime | None = None


class Result(Struct, kw_only=True):
    """The answer to one user command."""

    v: int = 1
    org: str
    command_id: str
    type: str
    actor: str
    at: datetime
    job_id: str | None = None
    meta: Any = None
    ok: bool = True
    run_ids: tuple[str, ...] = ()
    code: RejectionCode | None = None
    message: str | None = None
    field: str | None = None


class Notification(Struct, kw_only=True):
    """A change in a job's health, addressed to its owner."""

    v: int = 1
    notification_id: str
    org: str
    job_id: str
    kind: NotificationKind
    run_id: str | None
    recipient: str
    message: str
    at: datetime
    job_name: str = ""
    # The owner, if that is an address, and the job's `notify`.
    emails: tuple[str, ...] = ()
    timezone: str = "UTC"
    # For a failure, the last lines of the log of the run, or of its failed step.
    log_tail: str | None = None


class Skip(Struct, kw_only=True):
    """Occurrences, or a trigger, that made no run."""

    v: int = 1
    org: str
    job_id: str
    reason: SkipReason
    since: datetime | None
    scheduled_for: datetime | None
    run_id: str | None
    at: datetime


class DeadLetter(Struct, kw_only=True):
    """A record on the commands topic that is not a command at all."""

    v: int = 1
    reason: str
    topic: str
    partition: int
    offset: int
    at: datetime
    size: int
    first_bytes: str
