"""How an attempt ends: success, failure and retry, cancels and time-outs."""

from datetime import timedelta

from ....events import events as e
from ....events.fields import MAX_SECONDS
from ....events.records import STARTED, ErrorCode
from ....events.times import clock_text
from . import floors, notifications, overlap, runs, triggers
from .state import Run
from .step import Step

_NOT_RETRIED = ("access_revoked", "invalid_definition")


def succeed(
    step: Step,
    run: Run,
    row_count: int | None = None,
    note: str | None = None,
    value: str | None = None,
) -> None:
    job, record = step.org.job_of(run), run.record
    covers = job is not None and overlap.covers(job.policy, run, full=False)
    if job and covers and record.started_at:
        floors.note_covered(step, job, False, record.started_at, record.run_id)
        if record.full_refresh:
            floors.note_covered(step, job, True, record.started_at, record.run_id)
    runs.end(step, run, e.RunEnded(record.run_id, "succeeded", covers, row_count, note))
    if job is None:
        return
    if covers:
        overlap.skip_covered(step, job, run)
    if job.failing or job.late:
        notifications.succeeded(step, job, run)
    triggers.follow(step, job, run, value)


def fail(
    step: Step,
    run: Run,
    error: str,
    code: ErrorCode,
    *,
    in_doubt: bool = False,
    row_count: int | None = None,
    note: str | None = None,
) -> None:
    """`in_doubt`: the attempt may have written something that was never reported."""
    job, record = step.org.job_of(run), run.record
    retries = job.policy.retries if job and not run.canceled_by and code not in _NOT_RETRIED else 0
    if job and record.attempt <= retries:
        delay = min(job.policy.retry_delay_seconds << (record.attempt - 1), MAX_SECONDS)
        at = step.now + timedelta(seconds=delay)
        runs.release(step, run)
        message = f"Retrying at {clock_text(at)}"
        step.emit(e.RunRetried(record.run_id, error, code, message, at, in_doubt))
        step.agenda.pending.offer(run)
        runs.watch(step, run)
        return
    ended = e.RunEnded(record.run_id, "failed", False, row_count, note, error, code)
    runs.end(step, run, ended)
    if job and run.unattended:
        notifications.failed(step, job, record.run_id, error, in_doubt=in_doubt or run.in_doubt)


def cancel(step: Step, run: Run, actor: str) -> None:
    record = run.record
    step.run_ids.append(record.run_id)
    if record.status not in STARTED:
        step.order_stop(run)
        runs.end(step, run, e.RunEnded(record.run_id, "canceled", canceled_by=actor))
    elif run.canceled_by is None:
        request_stop(step, run, actor)


def request_stop(step: Step, run: Run, actor: str | None) -> None:
    """With no actor, it has timed out. The run keeps its slot until it has stopped."""
    step.emit(e.StopRequested(run.record.run_id, actor))
    step.order_stop(run)
    runs.watch(step, run)


def cut_short(step: Step, run: Run, *, in_doubt: bool) -> None:
    """A started attempt is over with no outcome of its own: it was stopped, or lost."""
    if run.canceled_by is not None:
        runs.end(step, run, e.RunEnded(run.record.run_id, "canceled", canceled_by=run.canceled_by))
    elif run.stop_requested_at is not None:
        fail(step, run, f"Timed out after {run.timeout_seconds} s", "timeout", in_doubt=in_doubt)
    else:
        fail(step, run, "Worker lost", "worker_lost", in_doubt=in_doubt)


def check_deadlines(step: Step, run_id: str) -> None:
    """The run's timer has come due."""
    run = step.org.runs.get(run_id)
    if run is None:
        return
    if runs.late_at(step, run) <= step.now:
        notifications.overdue(step, step.org.jobs[run.record.job_id], run)
    if runs.given_up_at(run) <= step.now:
        cut_short(step, run, in_doubt=True)
    elif runs.times_out_at(run) <= step.now:
        request_stop(step, run, None)
    else:
        if run.retry_at is not None:
            step.agenda.pending.offer(run)
        runs.watch(step, run)
