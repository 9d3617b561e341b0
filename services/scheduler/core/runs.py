"""Making a run, watching its deadlines, and clearing up after it."""

from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from ....events import events as e
from ....events.records import Trigger
from ....events.times import FOREVER
from ....events.work import Inputs
from . import archives
from .agenda import Wait
from .context import Context
from .dates import Dates
from .state import SERIAL, Job, Run

OVERLAP = Wait("overlap", "Waiting for the previous run")
STOP_TIMEOUT = timedelta(seconds=60)


def create(
    ctx: Context,
    job: Job,
    trigger: Trigger,
    dates: Dates,
    *,
    scheduled_for: datetime | None = None,
    run_as: str | None = None,
    full_refresh: bool = False,
    unattended: bool = False,
    dated_by_hand: bool = False,
    parent_run_id: str | None = None,
    steps: tuple[str, ...] = (),
    rerun_of: str | None = None,
    parallel: int = 1,
    params: dict[str, Any] | None = None,
    inputs: Inputs | None = None,
    timezone: str | None = None,
    due_at: datetime | None = None,
    reading: datetime | None = None,
) -> str:
    """`timezone` is given for a rerun. Any other run has its job's zone."""
    org, policy = ctx.org, job.policy
    run_id = _new_id(ctx)
    backfill_id = ctx.command_id if parallel > 1 else None
    awaits_turn = trigger in SERIAL and _must_await_turn(ctx, job, backfill_id)
    ctx.emit(
        e.RunCreated(
            run_id,
            job.id,
            policy.kind,
            trigger,
            policy.agent,
            run_as or job.owner,
            org.facts.next_place,
            dates[0],
            dates[1],
            scheduled_for,
            policy.priority,
            full_refresh,
            unattended,
            dated_by_hand,
            awaits_turn,
            ctx.command_id,
            parent_run_id,
            steps=steps,
            rerun_of=rerun_of,
            parallel=parallel,
            backfill_id=backfill_id,
            params=params,
            inputs=inputs,
            timezone=None if timezone == "UTC" else timezone or policy.zone,
            due_at=due_at,
            reading=reading,
        )
    )
    if ctx.command_id is not None:
        ctx.run_ids.append(run_id)
    run = org.runs[run_id]
    if policy.keep_days is not None and skip_duplicate(ctx, job, run):
        return run_id
    if awaits_turn:
        ctx.publish_wait(run, OVERLAP)
    else:
        offer(ctx, run)
    if policy.late_after_seconds is not None:
        watch(ctx, run)
    return run_id


def create_step(
    ctx: Context,
    pipeline: Run,
    job_id: str,
    waits_for: tuple[str, ...],
    params: dict[str, Any] | None,
    inputs: Inputs | None,
) -> Run:
    """A step runs as its pipeline does, so nobody gains an agent by naming another's job."""
    run_id, of = _new_id(ctx), pipeline.record
    job = ctx.org.jobs.get(job_id)
    ctx.emit(
        e.RunCreated(
            run_id,
            job_id,
            # Every run has a kind and an agent, even one that is made only to say what is missing.
            job.policy.kind if job else "task",
            "step",
            job.policy.agent if job else of.agent,
            of.run_as,
            ctx.org.facts.next_place,
            of.run_date,
            of.run_date_end,
            priority=pipeline.priority,
            full_refresh=of.full_refresh,
            dated_by_hand=of.historical,
            awaits_turn=bool(waits_for),
            parent_run_id=of.run_id,
            pipeline_run_id=of.run_id,
            waits_for=waits_for,
            backfill_id=(of.command_id or of.run_id) if of.trigger == "backfill" else None,
            params=params,
            inputs=inputs,
            timezone=of.timezone,
        )
    )
    return ctx.org.runs[run_id]


def _new_id(ctx: Context) -> str:
    return f"{ctx.id_prefix}-{ctx.org.facts.run_count + 1}"


def _must_await_turn(ctx: Context, job: Job, backfill_id: str | None) -> bool:
    backlog = ctx.org.backlogs.get(job.id)
    if backlog is None or not backlog.serial:
        return False
    first = next(iter(backlog.serial.values()))
    return first.backfill_id != backfill_id or len(backlog.serial) >= first.parallel


def _pass_turn_on(ctx: Context, job_id: str) -> None:
    """Lets the oldest backfill or initial run join the line, with as many as may go beside it."""
    backlog = ctx.org.backlogs.get(job_id)
    if backlog is None or not backlog.serial:
        return
    first = next(iter(backlog.serial.values()))
    for run in islice(backlog.serial.values(), first.parallel):
        if run.awaits_turn and run.backfill_id == first.backfill_id:
            join_line(ctx, run)


def join_line(ctx: Context, run: Run) -> None:
    ctx.emit(e.RunJoined(run.record.run_id, ctx.org.facts.next_place))
    offer(ctx, run)


def offer(ctx: Context, run: Run) -> None:
    """Puts a run that has just joined the line before admission."""
    ctx.agenda.pending.offer(run)
    if ctx.agenda.pending.groups:
        _reconsider_backfill(ctx, run)


def _reconsider_backfill(ctx: Context, run: Run) -> None:
    """A parallel backfill holds back while another run of the job waits, as this one may."""
    backlog = ctx.org.backlogs.get(run.record.job_id)
    if backlog and backlog.admitted and next(iter(backlog.admitted.values())).backfill_id:
        ctx.agenda.pending.reconsider(run.record.job_id)


def skip_duplicate(ctx: Context, job: Job, run: Run) -> bool:
    """Ends an archive's run if another has its window."""
    cutoff = archives.cutoff_at(job.policy, run, ctx.now)
    other = archives.taken_by(ctx.org, job, archives.window_of(job, run, cutoff))
    if other:
        end(ctx, run, e.RunEnded(run.record.run_id, "skipped", duplicate_of=other, cutoff=cutoff))
    return other is not None


def start(ctx: Context, run: Run, started_at: datetime | None = None) -> None:
    ctx.emit(e.RunStarted(run.record.run_id, run.worker, None, run.inputs or None, started_at))
    if run.timeout_seconds is not None:
        watch(ctx, run)


def start_reserved(ctx: Context, run: Run, waited_ms: int) -> None:
    """The start is counted from the assignment, and not back from the report, which may be late.

    So it is never later than the real one, and a run never covers an occurrence that followed it.
    """
    started_at = (run.assigned_at or ctx.now) + timedelta(milliseconds=waited_ms)
    start(ctx, run, started_at if started_at < ctx.now else None)


def end(ctx: Context, run: Run, event: e.RunEnded) -> None:
    release(ctx, run)
    ctx.emit(event)
    ctx.agenda.timers.set(("run", event.run_id), FOREVER)
    record = run.record
    if record.pipeline_run_id is not None:
        affected = ctx.agenda.affected_by_steps
        if plan := ctx.org.plans.get(record.pipeline_run_id):
            affected.extend(plan.dependents.get(record.job_id, {}).values())
        else:
            affected.append(ctx.org.origin_of(run))
    elif record.trigger in SERIAL and not run.orphan:
        _pass_turn_on(ctx, record.job_id)


def release(ctx: Context, run: Run) -> None:
    """Frees what the run holds, for others. Call it before the event that changes its status."""
    record, agenda = run.record, ctx.agenda
    pending = agenda.pending
    if record.status == "pending":
        pending.withdraw(run)
        _reconsider_backfill(ctx, run)
        return
    if record.status == "running" and record.started_at:
        _charge(ctx, run, ctx.now - record.started_at)
    elif run.worker is None:
        agenda.dequeue(run)
    agenda.changed_agents[record.agent] = None
    if pending.held:
        pending.changed = True
        pending.reconsider(record.job_id)


def _charge(ctx: Context, run: Run, spent: timedelta) -> None:
    charged = run.metered
    if run.record.trigger == "cascade":
        job = ctx.org.job_of(run)
        charged = job is None or job.policy.metered
    if charged and (milliseconds := spent // timedelta(milliseconds=1)) > 0:
        ctx.emit(e.CapacityCharged(run.record.run_id, milliseconds))


def watch(ctx: Context, run: Run) -> None:
    """Sets the run's timer to the nearest of its deadlines."""
    retry_at = run.retry_at if run.retry_at and run.retry_at > ctx.now else FOREVER
    nearest = min(retry_at, times_out_at(run), given_up_at(run), late_at(ctx, run))
    ctx.agenda.timers.set(("run", run.record.run_id), nearest)


def times_out_at(run: Run) -> datetime:
    if run.timeout_seconds is None or run.record.started_at is None or run.stop_requested_at:
        return FOREVER
    return run.record.started_at + timedelta(seconds=run.timeout_seconds)


def given_up_at(run: Run) -> datetime:
    """A pipeline has no such time. It ends when its steps have, and they have their own."""
    if run.stop_requested_at is None or run.record.kind == "pipeline":
        return FOREVER
    return run.stop_requested_at + STOP_TIMEOUT


def late_at(ctx: Context, run: Run) -> datetime:
    job, record = ctx.org.job_of(run), run.record
    if job is None or not job.live or job.policy.late_after_seconds is None:
        return FOREVER
    if run.overdue or record.trigger != "schedule" or record.scheduled_for is None:
        return FOREVER
    due_at = record.due_at or record.scheduled_for
    return due_at + timedelta(seconds=job.policy.late_after_seconds)
