"""Whether an occurrence or a trigger becomes a run, and which runs cover which."""

from datetime import datetime

from ....events import events as e
from ....events.definitions import Policy
from ....events.records import SkipReason, Trigger
from . import dates, floors, inputs, notifications, run_limit, runs
from .context import Context
from .state import Backlog, Job, Run

MAX_PENDING = 2000


def covers(policy: Policy, run: Run, *, full: bool) -> bool:
    """Whether the run does at least the work of an occurrence or run of its job."""
    record = run.record
    if policy.time_slice is not None or policy.missed == "all" or record.historical:
        return False
    if policy.wait_seconds is not None:
        # Each date has a file of its own.
        return False
    if record.trigger == "step" or record.rerun_of or run.steps or record.params:
        return False
    return record.full_refresh or not full


def fire(
    ctx: Context,
    job: Job,
    trigger: Trigger,
    *,
    occurrence: datetime | None = None,
    full: bool = False,
    unattended: bool = True,
    parent_run_id: str | None = None,
) -> str | None:
    """Makes a run or records a skip. Returns the run that will do the work, if any."""
    policy = job.policy
    backlog = ctx.org.backlogs.get(job.id)
    given = inputs.latest(ctx.org, job)
    reading = floors.reading_of(policy, occurrence) if policy.calendar else None
    skip: tuple[SkipReason, str | None] | None = None
    if job.validation_error is not None:
        skip = "invalid_definition", None
    elif backlog is not None:
        skip = _reason_to_skip(policy, backlog, trigger, full, given is not None)
        if skip is None and unattended and run_limit.skips(ctx.org, backlog):
            skip = "run_limit", None
    if skip is None:
        return runs.create(
            ctx,
            job,
            trigger,
            dates.at_occurrence(policy, occurrence)
            if occurrence
            else dates.at_creation(policy, ctx.now),
            scheduled_for=occurrence,
            full_refresh=full,
            unattended=unattended,
            parent_run_id=parent_run_id,
            inputs=given,
            due_at=_due_at(ctx, job, occurrence) if occurrence and policy.calendar else None,
            reading=reading,
        )
    reason, run_id = skip
    # The run that does its work takes its inputs too, even if that leaves it with none.
    passed_on = None
    if reason == "coalesced" and run_id and (given or ctx.org.runs[run_id].inputs):
        passed_on = given or {}
    ctx.emit(
        e.OccurrenceSkipped(
            job.id, reason, occurrence, None, run_id, full, parent_run_id, passed_on, reading
        )
    )
    if job.validation_error is not None and unattended:
        notifications.failed(ctx, job, None, f"invalid definition: {job.validation_error}")
    return run_id if reason == "coalesced" else None


def _due_at(ctx: Context, job: Job, occurrence: datetime) -> datetime | None:
    if not floors.has_jitter(job.policy):
        return None
    # A put can cut the delay short.
    return min(ctx.now, floors.due_at(job.id, job.policy, occurrence))


def _reason_to_skip(
    policy: Policy, backlog: Backlog, trigger: Trigger, full: bool, has_inputs: bool
) -> tuple[SkipReason, str | None] | None:
    if policy.overlap == "skip" and trigger == "schedule":
        for run_id, run in backlog.runs.items():
            if run_id not in backlog.serial and run.record.trigger != "step":
                return "overlap", run_id
    elif policy.overlap != "allow" and policy.time_slice is None and policy.missed != "all":
        for run_id, run in backlog.unattended.items():
            # A reserved run may have started already, and so be too early for this occurrence.
            waiting = run.record.status in ("pending", "queued") and run.reservation is None
            fits = trigger != "cascade" or run.record.trigger == "cascade"
            if run.worker is not None and (has_inputs or run.inputs):
                # Its assignment has been sent, with the inputs that it had then.
                continue
            if waiting and fits and covers(policy, run, full=full):
                return "coalesced", run_id
    if len(backlog.runs) - len(backlog.admitted) - backlog.backfills_pending >= MAX_PENDING:
        return "backlog_full", None
    return None


def skip_covered(ctx: Context, job: Job, success: Run) -> None:
    """Ends the pending scheduled runs whose work this success has done."""
    backlog = ctx.org.backlogs.get(job.id)
    started_at = success.record.started_at
    if backlog is None or started_at is None:
        return
    for run_id, run in list(backlog.unattended.items()):
        record = run.record
        if (
            record.status == "pending"
            and record.trigger == "schedule"
            and (run.stands_for or started_at) <= started_at
            and covers(job.policy, success, full=record.full_refresh)
        ):
            runs.end(ctx, run, e.RunEnded(run_id, "skipped", duplicate_of=success.record.run_id))
