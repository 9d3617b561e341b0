"""A run's public record as a fold of its events. The scheduler and the projector share it."""

from datetime import datetime
from typing import get_args

from .events import (
    RunAdmitted,
    RunChange,
    RunCreated,
    RunDeferred,
    RunEnded,
    RunRetried,
    RunStaged,
    RunStarted,
    RunWaiting,
)
from .records import Kind, RunStatus

_USUAL: dict[str, str | None] = {
    "pending": "Queued",
    "queued": "Queued",
    "running": "Running",
    "delivery_queued": "Running",
    "delivering": "Running",
    "succeeded": "Success",
    "failed": "Failed",
    "canceled": "Canceled",
    "skipped": None,
}
LABELS = dict.fromkeys(get_args(Kind), _USUAL) | {
    "model": _USUAL | {"pending": "Pending", "queued": "Pending", "succeeded": "Succeeded"},
    "archive": _USUAL | {"skipped": "Skipped Duplicate"},
}


def begin(org: str, event: RunCreated, at: datetime) -> RunStatus:
    return RunStatus(
        org=org,
        job_id=event.job_id,
        kind=event.kind,
        run_id=event.run_id,
        agent=event.agent,
        updated_at=at,
        label=LABELS[event.kind]["pending"],
        trigger=event.trigger,
        run_as=event.run_as,
        command_id=event.command_id,
        parent_run_id=event.parent_run_id,
        full_refresh=event.full_refresh,
        scheduled_for=event.scheduled_for,
        run_date=event.run_date,
        run_date_end=event.run_date_end,
        created_at=at,
        pipeline_run_id=event.pipeline_run_id,
        rerun_of=event.rerun_of,
        historical=event.dated_by_hand or event.trigger == "backfill",
        params=event.params,
        timezone=event.timezone,
        due_at=event.due_at,
    )


def advance(run: RunStatus, event: RunChange, at: datetime) -> None:
    """Changes `run`, in place, into its next record."""
    run.seq += 1
    run.updated_at = at
    if type(event) is RunWaiting:
        run.wait_reason = event.reason
        run.wait_message = event.message
        run.resumes_at = event.resumes_at
        return
    run.wait_reason = run.wait_message = run.resumes_at = None
    if type(event) is RunAdmitted:
        run.status = "queued"
        run.agent = event.agent
        run.run_as = event.run_as
        run.cutoff = event.cutoff
    elif type(event) is RunStarted:
        run.status = "running"
        run.worker = event.worker
        run.started_at = event.started_at or at
        run.inputs = event.inputs
        run.error = run.error_code = None
    elif type(event) is RunEnded:
        _end(run, event, at)
    elif type(event) is RunStaged:
        _stage(run, event, at)
    elif type(event) is RunRetried:
        _retry(run, event)
    elif type(event) is RunDeferred:
        _await_next_attempt(run)
        run.wait_reason, run.wait_message = "file", event.message
    run.label = LABELS[run.kind][run.status]


def _stage(run: RunStatus, event: RunStaged, at: datetime) -> None:
    run.status = event.status
    if event.status == "delivery_queued":
        run.delivery_queued_at = at
    else:
        run.delivery_started_at = at
    _keep_findings(run, event)


def _await_next_attempt(run: RunStatus) -> None:
    run.status = "pending"
    run.attempt += 1
    run.worker = run.started_at = run.delivery_queued_at = run.delivery_started_at = None
    run.row_count = run.note = None


def _retry(run: RunStatus, event: RunRetried) -> None:
    _await_next_attempt(run)
    # The last failure stays on show until the next attempt starts.
    run.error = event.error
    run.error_code = event.error_code
    run.wait_reason = "retry"
    run.wait_message = event.message
    run.resumes_at = event.resumes_at


def _end(run: RunStatus, event: RunEnded, at: datetime) -> None:
    run.status = event.status
    run.finished_at = at
    if run.started_at is not None:
        run.duration_seconds = max(0.0, (at - run.started_at).total_seconds())
    run.error = event.error
    run.error_code = event.error_code
    run.canceled_by = event.canceled_by
    run.output = event.output
    run.duplicate_of = event.duplicate_of
    run.cutoff = event.cutoff or run.cutoff
    _keep_findings(run, event)


def _keep_findings(run: RunStatus, event: RunStaged | RunEnded) -> None:
    if event.row_count is not None:
        run.row_count = event.row_count
    if event.note is not None:
        run.note = event.note
