"""Commands that define a job or change its standing."""

from typing import NamedTuple

from msgspec import Raw

from ....events import commands as c
from ....events import events as e
from ....events.definitions import Policy
from ....events.intake import Rejection
from ....events.jobs import ModelJob, SavedOrInline
from . import admission, endings, floors, requests, triggers
from .lookup import check_access, find_job, find_query
from .policy import check_crons, policy_of, validation_error
from .state import Job
from .step import Step


class Standing(NamedTuple):
    """A job as it was before a change. The defaults are those of one that did not exist."""

    live: bool = False
    been_live: bool = False
    been_ready: bool = False

    @classmethod
    def of(cls, job: Job | None) -> "Standing":
        return cls(job.live, job.been_live, job.been_ready) if job else cls()


def put(step: Step, command: c.PutJob, definition: bytes) -> None:
    org, given = step.org, command.job
    existing = org.jobs.get(given.id)
    policy = _accept(step, command, existing)
    active = given.active if given.active is not None else existing is None or existing.active
    draft = False
    if isinstance(given, ModelJob):
        as_it_was = existing is None or existing.draft
        draft = as_it_was if given.published is None else not given.published
    before, old = Standing.of(existing), existing.policy if existing else None
    floor = None if existing else floors.look_back_start(step.now)
    error = validation_error(org, policy)
    step.emit(
        e.JobPut(given.id, command.actor, Raw(definition), policy, active, draft, error, floor)
    )
    job = org.jobs[given.id]
    if old is None or old.cron != policy.cron:
        floors.look_back(step, job, False, new_expression=True)
    if old is None or old.full_cron != policy.full_cron:
        floors.look_back(step, job, True, new_expression=True)
    _lift_quarantine(step, job)
    _follow_change(step, job, before, review=old != policy)
    if existing is None:
        _revalidate_downstream(step, job.id)


def _accept(step: Step, command: c.PutJob, existing: Job | None) -> Policy:
    given = command.job
    if existing and existing.policy.kind != given.kind:
        message = f"job {given.id!r} is of kind {existing.policy.kind}, and a kind never changes"
        raise Rejection("conflict", message, "job.kind")
    agent = given.agent
    if isinstance(given, SavedOrInline) and given.query:
        query = find_query(step, given.query, "job.query")
        agent = agent or query.default_agent
    policy = policy_of(given, agent or "default")
    check_crons(policy, existing, legacy=command.legacy)
    check_access(step, policy.agent, command.actor, "job.agent")
    upstream = (*policy.after_any, policy.built_on) if policy.built_on else policy.after_any
    if cycle := triggers.cycle_through(step.org, given.id, upstream):
        field = "job.after_any" if cycle[-2] in policy.after_any else "job.built_on"
        raise Rejection("invalid", f"{field}: it makes a cycle, {' → '.join(cycle[-20:])}", field)
    return policy


def pause(step: Step, command: c.PauseJob) -> None:
    job = find_job(step, command.job_id)
    if job.active:
        before = Standing.of(job)
        step.emit(e.JobPaused(job.id, command.actor))
        _follow_change(step, job, before)


def resume(step: Step, command: c.ResumeJob) -> None:
    job = find_job(step, command.job_id)
    before = Standing.of(job)
    if not job.active:
        step.emit(e.JobResumed(job.id, command.actor, command.catch_up))
    if not command.catch_up:
        for full in (False, True):
            floors.raise_to(step, job, full, step.now, "no_catch_up")
        for run in step.org.runs_of(job.id):
            if run.unattended and run.record.status == "pending" and not before.live:
                endings.cancel(step, run, command.actor)
    _lift_quarantine(step, job)
    _follow_change(step, job, before)


def transfer(step: Step, command: c.TransferJob) -> None:
    job = find_job(step, command.job_id)
    check_access(step, job.policy.agent, command.actor)
    if job.owner != command.actor:
        step.emit(e.JobTransferred(job.id, command.actor))


def delete(step: Step, command: c.DeleteJob) -> None:
    requests.cancel_job(step, command)
    step.emit(e.JobDeleted(command.job_id, command.actor))
    _revalidate_downstream(step, command.job_id)


def _lift_quarantine(step: Step, job: Job) -> None:
    if job.quarantined:
        step.emit(e.QuarantineLifted(job.id))


def _revalidate_downstream(step: Step, job_id: str) -> None:
    for child_id in sorted(step.org.downstream.get(job_id, ())):
        child = step.org.jobs[child_id]
        error = validation_error(step.org, child.policy)
        if error != child.validation_error:
            before = Standing.of(child)
            step.emit(e.JobRevalidated(child_id, error))
            _follow_change(step, child, before)


def _follow_change(step: Step, job: Job, before: Standing, *, review: bool = False) -> None:
    policy = job.policy
    if job.live and not before.live:
        never_succeeded = policy.missed == "once" and job.last_success_started_at is None
        if not before.been_live or policy.missed == "skip" or never_succeeded:
            for full in (False, True):
                floors.look_back(step, job, full, new_expression=False)
    if review or job.live != before.live:
        for run in step.org.runs_of(job.id):
            # Reviewing one run can end another.
            if run.record.run_id in step.org.runs:
                admission.review(step, run)
    if job.been_ready and not before.been_ready and (policy.run_on_create or policy.back_runs):
        requests.start(step, job)
    floors.arm(step, job)
