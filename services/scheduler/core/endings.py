"""How an attempt ends: success, failure and retry, cancels and time-outs."""

from datetime import timedelta
from typing import Any

from ....events import events as e
from ....events.fields import MAX_SECONDS
from ....events.records import STARTED, ErrorCode
from ....events.times import clock_text
from . import floors, notifications, overlap, runs, triggers
from .context import Context
from .state import Run

_NOT_RETRIED = ("access_revoked", "invalid_definition", "job_paused")
# Who is shown to have canceled the steps of a pipeline that timed out.
PIPELINE_TIMEOUT = "the pipeline's time-out"


def succeed(
    ctx: Context,
    run: Run,
    row_count: int | None = None,
    note: str | None = None,
    value: str | None = None,
    output: dict[str, Any] | None = None,
    fingerprint: str | None = None,
) -> None:
    job, record = ctx.org.job_of(run), run.record
    covers = job is not None and overlap.covers(job.policy, run, full=False)
    if job and covers and record.started_at:
        floors.note_covered(ctx, job, False, record.started_at, record.run_id)
        if record.full_refresh:
            floors.note_covered(ctx, job, True, record.started_at, record.run_id)
    # The event would raise the floors to the run's start, past an occurrence that jitter holds.
    raises = covers and job is not None and not floors.has_jitter(job.policy)
    ended = e.RunEnded(
        record.run_id, "succeeded", raises, row_count, note, output=output, fingerprint=fingerprint
    )
    runs.end(ctx, run, ended)
    if job is None:
        return
    if covers:
        overlap.skip_covered(ctx, job, run)
    if job.failing or job.late:
        notifications.succeeded(ctx, job, run)
    triggers.follow(ctx, job, run, value)


def fail(
    ctx: Context,
    run: Run,
    error: str,
    code: ErrorCode,
    *,
    in_doubt: bool = False,
    row_count: int | None = None,
    note: str | None = None,
    log_tail: str | None = None,
) -> None:
    """`in_doubt`: the attempt may have written something that was never reported."""
    job, record = ctx.org.job_of(run), run.record
    retries = job.policy.retries if job and not run.canceled_by and code not in _NOT_RETRIED else 0
    failures = record.attempt - run.deferrals
    if job and failures <= retries:
        delay = min(job.policy.retry_delay_seconds << (failures - 1), MAX_SECONDS)
        at = ctx.now + timedelta(seconds=delay)
        runs.release(ctx, run)
        message = f"Retrying at {clock_text(at)}"
        ctx.emit(e.RunRetried(record.run_id, error, code, message, at, in_doubt))
        ctx.agenda.pending.offer(run)
        runs.watch(ctx, run)
        return
    origin = ctx.org.origin_of(run)
    is_reported = origin is not run and origin.unattended and origin.failed_step is None
    kept_tail = log_tail if is_reported else None
    ended = e.RunEnded(
        record.run_id, "failed", False, row_count, note, error, code, log_tail=kept_tail
    )
    runs.end(ctx, run, ended)
    if job:
        triggers.withdraw_success(ctx, job.id, record.run_id)
    if job and run.unattended:
        notifications.failed(
            ctx, job, record.run_id, error, in_doubt=in_doubt or run.in_doubt, log_tail=log_tail
        )


def await_file(ctx: Context, run: Run, name: str) -> None:
    """The attempt did not find its file. The run gives up its slot, and looks again later."""
    if run.stop_requested_at is not None:
        end_interrupted(ctx, run, in_doubt=False)
        return
    job = ctx.org.job_of(run)
    seconds = (job.policy.wait_seconds if job else None) or 0
    waited = ctx.now - (run.first_deferred_at or ctx.now)
    left = timedelta(seconds=seconds) - waited
    if left <= timedelta():
        after = f", after a wait of {seconds:,} s" if seconds else ""
        fail(ctx, run, f"Did not find {name}{after}", "file_missing")
        return
    # Every look is recorded, so the longer the wait, the rarer they are.
    pause = timedelta(seconds=min(max(waited.total_seconds() // 10, 5), 120))
    runs.release(ctx, run)
    message = f"Waiting for {name}, until {clock_text(ctx.now + left)}"
    ctx.emit(e.RunDeferred(run.record.run_id, message, ctx.now + min(pause, left)))
    ctx.agenda.pending.offer(run)
    runs.watch(ctx, run)


def cancel(ctx: Context, run: Run, actor: str) -> None:
    record = run.record
    ctx.run_ids.append(record.run_id)
    if record.status not in STARTED and run.reservation is None:
        ctx.order_stop(run)
        runs.end(ctx, run, e.RunEnded(record.run_id, "canceled", canceled_by=actor))
    elif run.canceled_by is None:
        request_stop(ctx, run, actor)


def request_stop(ctx: Context, run: Run, actor: str | None) -> None:
    """Stops a started or reserved run for `actor`, or with None for its time-out."""
    ctx.emit(e.StopRequested(run.record.run_id, actor))
    ctx.order_stop(run)
    runs.watch(ctx, run)
    if plan := ctx.org.plans.get(run.record.run_id):
        for step in list(plan.steps.values()):
            cancel(ctx, step, actor or PIPELINE_TIMEOUT)


def end_interrupted(ctx: Context, run: Run, *, in_doubt: bool, log_tail: str | None = None) -> None:
    """A started attempt is over with no outcome of its own: it was stopped, or lost."""
    if run.reservation is not None:
        # Nobody knows whether it started, and it must not start twice.
        runs.start_reserved(ctx, run, waited_ms=0)
    if run.canceled_by is not None:
        runs.end(ctx, run, e.RunEnded(run.record.run_id, "canceled", canceled_by=run.canceled_by))
    elif run.stop_requested_at is not None:
        fail(
            ctx,
            run,
            f"Timed out after {run.timeout_seconds} s",
            "timeout",
            in_doubt=in_doubt,
            log_tail=log_tail,
        )
    else:
        fail(ctx, run, "Worker lost", "worker_lost", in_doubt=in_doubt)


def check_deadlines(ctx: Context, run_id: str) -> None:
    """Acts on whichever of the run's deadlines has come: lateness, a time-out or a retry."""
    run = ctx.org.runs.get(run_id)
    if run is None:
        return
    if runs.late_at(ctx, run) <= ctx.now:
        notifications.overdue(ctx, ctx.org.jobs[run.record.job_id], run)
    if runs.given_up_at(run) <= ctx.now:
        end_interrupted(ctx, run, in_doubt=True)
    elif runs.times_out_at(run) <= ctx.now:
        request_stop(ctx, run, None)
    else:
        if run.retry_at is not None:
            ctx.agenda.pending.offer(run)
        runs.watch(ctx, run)
