"""Takes pending runs in line order, and queues those that nothing holds."""

from ....events import events as e
from ....events.times import FOREVER
from . import archives, endings, reasons, runs
from .agenda import Pending, Wait
from .limits import ORG_REASONS, Limits, is_metered
from .state import Job, Run
from .step import Step

NO_ACCESS = "Schedule owner no longer has access to the configured agent"


def admit(step: Step, limit: float, horizon: float) -> None:
    """Looks at up to `limit` runs, of those ranked ahead of `horizon`."""
    pending, jobs = step.agenda.pending, step.org.jobs
    limits = Limits(step.org, step.now)
    while (run := _next(pending, limits)) and run.rank < horizon and limit > 0:
        limit -= 1
        job = jobs[run.record.job_id]
        wait = limits.holding(run, job)
        if wait is None:
            _let_in(step, run, job)
        else:
            _hold(step, run, job, wait, limits)
    reasons.publish(step, limits)
    pending.stirred = run is not None or bool(pending.unpublished)
    anyone_limited = pending.limited.runs or pending.limited_small.runs
    step.agenda.timers.set(("limits", ""), limits.change_at if anyone_limited else FOREVER)


def _next(pending: Pending, limits: Limits) -> Run | None:
    first = pending.candidates.first()
    if pending.held:
        for line, small in ((pending.limited, False), (pending.limited_small, True)):
            run = line.first()
            ahead = run is not None and (first is None or run.rank < first.rank)
            if ahead and limits.holding_metered(small=small) is None:
                first = run
    return first


def _hold(step: Step, run: Run, job: Job, wait: Wait, limits: Limits) -> None:
    pending = step.agenda.pending
    # A run in its retry delay has a timer of its own, and must not block its lane.
    delayed = run.retry_at is not None and run.retry_at > step.now
    if pending.hold(run, in_lane=not delayed) and wait.reason in ORG_REASONS:
        (pending.limited_small if limits.is_small(run, job) else pending.limited).add(run)


def _let_in(step: Step, run: Run, job: Job) -> None:
    policy, record = job.policy, run.record
    if refuse(step, run, job):
        return
    cutoff = window = None
    if policy.keep_days is not None:
        if runs.skip_duplicate(step, job, run):
            return
        cutoff = archives.cutoff_at(policy, step.now)
        window = archives.window_of(policy, cutoff)
    pending = step.agenda.pending
    pending.withdraw(run)
    metered = is_metered(run, job)
    step.emit(
        e.RunAdmitted(record.run_id, policy.agent, _runs_as(run, job), metered, cutoff, window)
    )
    if pending.lanes:
        pending.reconsider(job.id)
    _queue(step, run, job)


def requeue(step: Step, run: Run) -> None:
    """Files a queued run that has no worker under its job's present agent and needs."""
    job, record = step.org.jobs[run.record.job_id], run.record
    step.agenda.dequeue(run)
    if record.agent != job.policy.agent:
        if refuse(step, run, job):
            return
        step.agenda.stirred_agents[record.agent] = None
        agent, user = job.policy.agent, _runs_as(run, job)
        step.emit(e.RunAdmitted(record.run_id, agent, user, run.metered, record.cutoff, run.window))
    _queue(step, run, job)


def _queue(step: Step, run: Run, job: Job) -> None:
    if job.policy.signal_only:
        step.emit(e.RunStarted(run.record.run_id))
        endings.succeed(step, run)
    else:
        step.agenda.enqueue(run, job.policy.renders)


def refuse(step: Step, run: Run, job: Job) -> bool:
    """Fails the run if its job is invalid, or if it may no longer use the job's agent."""
    if job.validation_error is not None:
        fail_invalid(step, run, job)
    elif not step.org.facts.agents[job.policy.agent].spec.allows(_runs_as(run, job)):
        endings.fail(step, run, NO_ACCESS, "access_revoked")
    else:
        return False
    return True


def fail_invalid(step: Step, run: Run, job: Job) -> None:
    endings.fail(step, run, f"Invalid definition: {job.validation_error}", "invalid_definition")


def _runs_as(run: Run, job: Job) -> str:
    asked = run.record.trigger in ("manual", "backfill")
    return run.record.run_as if asked else job.owner


def review(step: Step, run: Run) -> None:
    """Puts a run where it belongs on the agenda, after a restore or a change to its job."""
    runs.watch(step, run)
    if run.record.status == "pending" and not run.awaits_turn:
        step.agenda.pending.offer(run)
    elif run.record.status == "queued" and run.worker is None:
        requeue(step, run)
