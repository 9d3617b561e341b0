"""Takes pending runs in line order, and queues those that nothing holds."""

from ....events import events as e
from ....events.times import FOREVER
from . import archives, endings, pipelines, reasons, requirements, run_limit, runs
from .agenda import Wait
from .context import Context
from .limits import ORG_REASONS, Limits, is_metered
from .state import Job, Run

NO_ACCESS = "Schedule owner no longer has access to the configured agent"


def admit(ctx: Context, limit: float, rank_limit: float) -> None:
    """Looks at up to `limit` runs, of those ranked ahead of `rank_limit`."""
    pending, jobs = ctx.agenda.pending, ctx.org.jobs
    limits = Limits(ctx.org, ctx.now)
    while (run := _next(ctx, limits)) and run.rank < rank_limit and limit > 0:
        job = jobs[run.record.job_id]
        limit -= 1
        wait = limits.wait_of(run, job)
        if wait is None:
            _admit_run(ctx, run, job)
            limit -= len(job.policy.steps)
        else:
            _hold(ctx, run, job, wait, limits)
    reasons.publish(ctx, limits)
    pending.changed = run is not None or bool(pending.unpublished)
    anyone_limited = pending.limited.runs or pending.limited_small.runs
    ctx.agenda.timers.set(("limits", ""), limits.change_at if anyone_limited else FOREVER)


def _next(ctx: Context, limits: Limits) -> Run | None:
    pending = ctx.agenda.pending
    first = pending.candidates.first()
    if pending.held:
        run = pending.limited_pipelines.first()
        ahead = run is not None and (first is None or run.rank < first.rank)
        if ahead and not run_limit.holds_pipelines(ctx.org):
            first = run
        for line, small in ((pending.limited, False), (pending.limited_small, True)):
            run = line.first()
            ahead = run is not None and (first is None or run.rank < first.rank)
            if ahead and limits.metered_wait(small=small) is None:
                first = run
    return first


def _hold(ctx: Context, run: Run, job: Job, wait: Wait, limits: Limits) -> None:
    pending = ctx.agenda.pending
    # Only a group's first run is checked again. A run in its retry delay is kept out of the group,
    # so that it cannot block the others, and its own timer brings it back.
    delayed = run.retry_at is not None and run.retry_at > ctx.now
    is_first = pending.hold(run, in_group=not delayed)
    if is_first and wait.reason in ORG_REASONS:
        (pending.limited_small if limits.is_small(run, job) else pending.limited).add(run)
    elif is_first and wait is run_limit.WAIT:
        pending.limited_pipelines.add(run)


def _admit_run(ctx: Context, run: Run, job: Job) -> None:
    policy, record = job.policy, run.record
    if not job.live and ctx.org.origin_of(run).unattended:
        state = "a draft" if job.active else "paused"
        endings.fail(ctx, run, f"The job {job.id!r} is {state}", "job_paused")
        return
    if refuse(ctx, run, job):
        return
    cutoff = window = None
    if policy.keep_days is not None:
        if runs.skip_duplicate(ctx, job, run):
            return
        cutoff = archives.cutoff_at(policy, run, ctx.now)
        window = archives.window_of(job, run, cutoff)
    pending = ctx.agenda.pending
    pending.withdraw(run)
    metered = is_metered(run, job)
    ctx.emit(
        e.RunAdmitted(record.run_id, policy.agent, _runs_as(run, job), metered, cutoff, window)
    )
    if pending.groups:
        pending.reconsider(job.id)
    _queue(ctx, run, job)


def requeue(ctx: Context, run: Run) -> None:
    """Moves a queued run that has no worker to the queue that now fits it and its job."""
    job, record = ctx.org.jobs[run.record.job_id], run.record
    ctx.agenda.dequeue(run)
    if record.agent != job.policy.agent:
        if refuse(ctx, run, job):
            return
        ctx.agenda.changed_agents[record.agent] = None
        agent, user = job.policy.agent, _runs_as(run, job)
        ctx.emit(e.RunAdmitted(record.run_id, agent, user, run.metered, record.cutoff, run.window))
    _queue(ctx, run, job)


def _queue(ctx: Context, run: Run, job: Job) -> None:
    if job.policy.signal_only:
        ctx.emit(e.RunStarted(run.record.run_id))
        endings.succeed(ctx, run)
    elif job.policy.steps:
        pipelines.start(ctx, run, job)
    else:
        ctx.agenda.enqueue(run, requirements.of_run(ctx.org, job, run))


def refuse(ctx: Context, run: Run, job: Job) -> bool:
    """Fails the run if its job is invalid, or if it may no longer use the job's agent."""
    if job.validation_error is not None:
        fail_invalid(ctx, run, job)
    elif not ctx.org.facts.agents[job.policy.agent].spec.allows(_runs_as(run, job)):
        endings.fail(ctx, run, NO_ACCESS, "access_revoked")
    else:
        return False
    return True


def fail_invalid(ctx: Context, run: Run, job: Job) -> None:
    endings.fail(ctx, run, f"Invalid definition: {job.validation_error}", "invalid_definition")


def _runs_as(run: Run, job: Job) -> str:
    asked = run.record.trigger in ("manual", "backfill", "step")
    return run.record.run_as if asked else job.owner


def review(ctx: Context, run: Run) -> None:
    """Puts a run where it belongs on the agenda, after a restore or a change to its job."""
    runs.watch(ctx, run)
    if run.record.status == "pending" and not run.awaits_turn:
        ctx.agenda.pending.offer(run)
    elif run.record.status == "queued" and run.worker is None:
        requeue(ctx, run)
