"""Commands that define, pause, resume, transfer or delete a job."""

from typing import NamedTuple

from msgspec import Raw

from ....events import commands as c
from ....events import events as e
from ....events.calendar_fields import NEEDS_LOCAL_SCHEDULES
from ....events.definitions import Policy
from ....events.graph import upstream_of
from ....events.intake import Rejection
from ....events.jobs import ModelJob, SavedOrInline
from . import admission, endings, floors, occurrences, requests, run_limit, triggers
from .context import Context
from .lookup import check_job_access, find_job, find_query
from .policy import check_crons, policy_of, validation_error
from .state import Job


class Liveness(NamedTuple):
    """A job as it was before a change. The defaults are those of one that did not exist."""

    live: bool = False
    been_live: bool = False
    been_ready: bool = False

    @classmethod
    def of(cls, job: Job | None) -> "Liveness":
        return cls(job.live, job.been_live, job.been_ready) if job else cls()


def put(ctx: Context, command: c.PutJob, definition: bytes) -> None:
    org, given = ctx.org, command.job
    existing = org.jobs.get(given.id)
    policy = _accept(ctx, command, existing)
    active = given.active if given.active is not None else existing is None or existing.active
    draft = False
    if isinstance(given, ModelJob):
        as_it_was = existing is None or existing.draft
        draft = as_it_was if given.published is None else not given.published
    before, old = Liveness.of(existing), existing.policy if existing else None
    floor = None if existing else floors.look_back_start(ctx.now)
    error = validation_error(org, policy)
    if active and not draft and error is None:
        _check_room_to_start(ctx, policy, before)
    delayed = occurrences.carry_over(ctx, existing, policy) if existing else {}
    ctx.emit(
        e.JobPut(given.id, command.actor, Raw(definition), policy, active, draft, error, floor)
    )
    job = org.jobs[given.id]
    for full in (False, True):
        if old is None or floors.schedule_in(old, full) != floors.schedule_in(policy, full):
            floors.start_anew(ctx, job, full, delayed.get(full))
    _lift_quarantine(ctx, job)
    _follow_change(ctx, job, before, review=old != policy)
    if existing is None:
        _revalidate_downstream(ctx, job.id)


def _accept(ctx: Context, command: c.PutJob, existing: Job | None) -> Policy:
    given = command.job
    if existing and existing.policy.kind != given.kind:
        message = f"job {given.id!r} is of kind {existing.policy.kind}, and a kind never changes"
        raise Rejection("conflict", message, "job.kind")
    agent = given.agent
    if isinstance(given, SavedOrInline) and given.query:
        query = find_query(ctx, given.query, "job.query")
        agent = agent or query.default_agent
    if given.timezone and not ctx.org.facts.settings.local_schedules:
        raise Rejection("invalid", f"job.timezone: {NEEDS_LOCAL_SCHEDULES}", "job.timezone")
    policy = policy_of(given, agent or "default", legacy=command.legacy)
    old = existing.policy if existing else None
    check_crons(policy, old, floors.look_back_start(ctx.now), legacy=command.legacy)
    check_job_access(ctx, policy, command.actor, "job.agent")
    if old is None or (old.upstream, old.steps) != (policy.upstream, policy.steps):
        _check_links(ctx, given.id, policy)
    return policy


def _check_links(ctx: Context, job_id: str, policy: Policy) -> None:
    org = ctx.org
    for step in policy.steps:
        if step == job_id or (step in org.jobs and org.jobs[step].policy.kind == "pipeline"):
            message = f"job.steps: {step!r} is a pipeline, and a pipeline cannot be a step"
            raise Rejection("invalid", message, "job.steps")
    if policy.kind == "pipeline" and job_id in org.pipelines:
        other = min(org.pipelines[job_id])
        message = f"job.kind: {job_id!r} is a step of {other!r}, and a pipeline cannot be a step"
        raise Rejection("invalid", message, "job.kind")
    if cycle := triggers.cycle_after_put(org, job_id, policy):
        field = f"job.{upstream_of(policy).get(cycle[-2], 'steps' if policy.steps else 'needs')}"
        raise Rejection("invalid", f"{field}: it makes a cycle, {' → '.join(cycle[-20:])}", field)


def _check_room_to_start(ctx: Context, policy: Policy, before: Liveness) -> None:
    """For a command that leaves the job live and valid, and so may make its initial run."""
    if not before.been_ready and (policy.run_on_create or policy.back_runs):
        run_limit.check_room(ctx.org, policy.back_runs + 1)


def pause(ctx: Context, command: c.PauseJob) -> None:
    job = find_job(ctx, command.job_id)
    if job.active:
        before = Liveness.of(job)
        ctx.emit(e.JobPaused(job.id, command.actor))
        _follow_change(ctx, job, before)


def resume(ctx: Context, command: c.ResumeJob) -> None:
    job = find_job(ctx, command.job_id)
    before = Liveness.of(job)
    if not job.draft and job.validation_error is None:
        _check_room_to_start(ctx, job.policy, before)
    if not job.active:
        ctx.emit(e.JobResumed(job.id, command.actor, command.catch_up))
    if not command.catch_up:
        for full in (False, True):
            floors.raise_to(ctx, job, full, floors.reached(job, full, ctx.now), "no_catch_up")
        for run in ctx.org.runs_of(job.id):
            if run.unattended and run.record.status == "pending" and not before.live:
                endings.cancel(ctx, run, command.actor)
    _lift_quarantine(ctx, job)
    _follow_change(ctx, job, before)


def transfer(ctx: Context, command: c.TransferJob) -> None:
    job = find_job(ctx, command.job_id)
    check_job_access(ctx, job.policy, command.actor)
    if job.owner != command.actor:
        ctx.emit(e.JobTransferred(job.id, command.actor))


def delete(ctx: Context, command: c.DeleteJob) -> None:
    requests.cancel_job(ctx, command)
    ctx.emit(e.JobDeleted(command.job_id, command.actor))
    triggers.withdraw_success(ctx, command.job_id, None)
    _revalidate_downstream(ctx, command.job_id)


def _lift_quarantine(ctx: Context, job: Job) -> None:
    if job.quarantined:
        ctx.emit(e.QuarantineLifted(job.id))


def _revalidate_downstream(ctx: Context, job_id: str) -> None:
    for child_id in sorted(ctx.org.downstream.get(job_id, ())):
        child = ctx.org.jobs[child_id]
        error = validation_error(ctx.org, child.policy)
        if error != child.validation_error:
            before = Liveness.of(child)
            ctx.emit(e.JobRevalidated(child_id, error))
            _follow_change(ctx, child, before)


def _follow_change(ctx: Context, job: Job, before: Liveness, *, review: bool = False) -> None:
    policy = job.policy
    if job.live and not before.live:
        never_succeeded = policy.missed == "once" and job.last_success_started_at is None
        if not before.been_live or policy.missed == "skip" or never_succeeded:
            for full in (False, True):
                floors.look_back(ctx, job, full)
    if review or job.live != before.live:
        for run in ctx.org.runs_of(job.id):
            # Reviewing one run can end another.
            if run.record.run_id in ctx.org.runs:
                admission.review(ctx, run)
    if job.been_ready and not before.been_ready and (policy.run_on_create or policy.back_runs):
        requests.start(ctx, job)
    floors.put_on_agenda(ctx, job)
