"""The protocol between the scheduler and workers.

Workers write `worker.*` messages to the commands topic. The scheduler answers with `Orders` on the
work topic. Both go to the org's partition, so each side sees the other's words in order.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct, json

from .dbt import DbtResult
from .quality import QualityReport

# The newest version of this protocol. A worker says which it speaks, and is given only work that
# needs no later one. The manual's page on the worker protocol says what each version adds.
PROTOCOL = 2
HEARTBEAT_SECONDS = 5
MAX_SLOTS = 10_000
MAX_ERROR_BYTES = 8192
MAX_LOG_TAIL_BYTES = 2048
MAX_INPUTS_BYTES = 1024 * 1024
# How the note of a report begins if its `send_if` held it back.
NOT_SENT = "Not sent:"

# A run's id and the number of one of its attempts.
Attempt = tuple[str, int]
# The outputs of earlier runs, by their jobs' ids.
Inputs = dict[str, dict[str, Any]]
_Id = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{1,128}\Z")]
_Slots = Annotated[int, Meta(ge=0, le=MAX_SLOTS)]
_Protocol = Annotated[int, Meta(ge=1, le=1_000_000)]


class WorkerMessage(Struct, tag_field="type", kw_only=True):
    v: int = 1
    org: _Id
    worker: _Id


class Join(WorkerMessage, tag="worker.join", kw_only=True):
    """Sent once for each org served, after the worker has begun to read the work topic."""

    agent: _Id
    slots: _Slots
    render_slots: _Slots = 0
    protocol: _Protocol = 1
    # The pool whose slots these are. Such a worker is given runs only when it says it is `ready`.
    pool: _Id | None = None


class Heartbeat(WorkerMessage, tag="worker.heartbeat", kw_only=True):
    """Sent every five seconds. A worker that is shutting down offers no slots."""

    agent: _Id
    slots: _Slots
    render_slots: _Slots = 0
    # Every attempt from its assignment until its last update has been sent.
    holding: list[Attempt] = []
    # Those of them that still await a grant; they are claimed again.
    claims: list[Attempt] = []


class Update(Struct, omit_defaults=True, gc=False):
    """What became of a granted attempt. `stopped` confirms a stop order.

    A reserved attempt is first reported `running`, or else `returned` if it will never start here.
    With `no_file`, a load's file for the run's date has not arrived, and `note` names it.
    """

    run_id: str
    attempt: int
    status: Literal[
        "running",
        "returned",
        "delivery_queued",
        "delivering",
        "succeeded",
        "failed",
        "stopped",
        "no_file",
    ]
    row_count: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    note: str | None = None
    error: str | None = None
    error_code: Literal["execution", "delivery"] = "execution"
    # A datagroup's value as text; None is SQL's NULL.
    value: str | None = None
    quality: QualityReport | None = None
    # The worker cannot tell whether the attempt's last write took effect.
    in_doubt: bool = False
    # What a successful handler returned.
    output: dict[str, Any] | None = None
    # The last lines that a failed or stopped attempt wrote, for its notification.
    log_tail: str | None = None
    # For a dbt job, whether it succeeded or failed.
    dbt_results: tuple[DbtResult, ...] = ()
    # For a report with `send_if: changed`, sent or not: a digest of its result.
    fingerprint: Annotated[str, Meta(pattern=r"^[ -~]{1,128}\Z")] | None = None
    # With `running`: how long the worker held the reserved attempt before it started it.
    waited_ms: Annotated[int, Meta(ge=0, le=2**31)] = 0
    # With `returned`: the assignment's. A repeated message then cannot return a later reservation.
    reservation: int | None = None


class Report(WorkerMessage, tag="worker.report", kw_only=True):
    """Updates are applied first, in order, then the claims."""

    updates: list[Update] = []
    claims: list[Attempt] = []
    # Asks for reserved runs, until the worker holds this many in all. It counts only at once.
    ready: Annotated[int, Meta(ge=0, le=2 * MAX_SLOTS)] = 0


class Leave(WorkerMessage, tag="worker.leave", kw_only=True):
    """The worker is gone: like being lost, without the wait."""


class DeliveredResult(Struct, frozen=True, gc=False):
    """What a report with `send_if: changed` compares its result with."""

    run_id: str
    fingerprint: str


class PoolHeartbeat(Struct, tag_field="type", tag="worker.pool", kw_only=True):
    """Sent to every partition, every five seconds, by a worker that serves every org."""

    v: int = 1
    pool: _Id
    agent: _Id
    # 0 when it is shutting down.
    slots: _Slots
    render_slots: _Slots = 0
    protocol: _Protocol = 2


class Assignment(Struct, omit_defaults=True, kw_only=True, gc=False):
    """All that a worker needs for one attempt. Unless reserved, it must be claimed and granted."""

    run_id: str
    attempt: int
    job_id: str
    # The definition in force, as `jobs.JOB` reads it.
    job: Raw
    created_at: datetime
    run_date: datetime
    run_date_end: datetime | None = None
    scheduled_for: datetime | None = None
    full_refresh: bool = False
    # A backfill's run, or one dated by hand: an incremental table replaces exactly the slice.
    historical: bool = False
    cutoff: datetime | None = None
    # For a job that uses a saved query.
    query_sql: str | None = None
    query_connection: str | None = None
    # When the last successful run of a dataset or model started.
    last_success_started_at: datetime | None = None
    # A quality job's row counts on the nearest earlier run dates, oldest first.
    earlier_row_counts: tuple[tuple[datetime, int], ...] = ()
    last_delivered: DeliveredResult | None = None
    # The org's zone, for a report's display.
    timezone: str = "UTC"
    # The run's own parameters, to lay over the job's.
    params: dict[str, Any] | None = None
    inputs: Inputs | None = None
    # The zone of the run's days and of its SQL session. None is UTC.
    run_timezone: str | None = None
    # A reserved attempt needs no claim. The worker starts it when it has a slot, highest
    # `priority` first, or returns it with this number.
    reservation: int | None = None
    priority: int = 0


class Orders(Struct, kw_only=True):
    """A record on the work topic, for one worker. It applies `stop`, `assign`, then `grant`."""

    v: int = 1
    org: str
    agent: str
    worker: str
    # Stop the attempt and confirm it. One that has no grant yet is just forgotten.
    stop: list[Attempt] = []
    assign: list[Assignment] = []
    grant: list[Attempt] = []
    # "lost": stop every run, and join again under a new id.
    # "retired": the elastic agent has been stopped; serve this org no longer.
    dismissed: Literal["lost", "retired"] | None = None
    # For a pool: how many of the org's queued runs it could take, whenever that has changed.
    waiting: int | None = None


class Provision(Struct, kw_only=True):
    """A record on the provisioning topic. The newest for an agent is the state it should be in."""

    v: int = 1
    org: str
    agent: str
    action: Literal["start", "stop"]
    at: datetime


AnyWorkerMessage = Join | Heartbeat | Report | Leave
WORKER_MESSAGE: json.Decoder[AnyWorkerMessage | PoolHeartbeat] = json.Decoder(
    AnyWorkerMessage | PoolHeartbeat
)
ORDERS = json.Decoder(Orders)


def clip(text: str, limit: int = MAX_ERROR_BYTES) -> str:
    """Text from outside, made fit to store: bounded, valid Unicode, with no NUL."""
    data = text[:limit].replace("\0", "\ufffd").encode(errors="replace")
    if len(text) <= limit and len(data) <= limit:
        return data.decode()
    return data[: limit - 3].decode(errors="ignore") + "…"
