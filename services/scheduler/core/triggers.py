"""One job after another: cascades, `after_any`, `after_all`, and datagroups."""

from collections.abc import Iterable, Iterator

from ....events import events as e
from ....events import graph
from ....events.definitions import Policy
from . import overlap
from .context import Context
from .state import Job, Org, Run


def follow(ctx: Context, job: Job, run: Run, value: str | None) -> None:
    """Starts what follows from a success. `value` is what a datagroup's SQL gave."""
    record = run.record
    if record.historical:
        return
    if job.policy.kind == "datagroup" and record.worker and not _changed(ctx, job, value):
        return
    if job.id not in ctx.org.downstream:
        return
    followers = []
    for child in _outside_pipeline(ctx.org, run):
        all_succeeded = child.live and _completes_after_all(ctx, child, run)
        if job.policy.cascade and child.policy.built_on == job.id and child.active:
            unattended = ctx.org.origin_of(run).unattended
            overlap.fire(ctx, child, "cascade", unattended=unattended, parent_run_id=record.run_id)
        elif all_succeeded or (child.live and job.id in child.policy.after_any):
            followers.append(child)
    for child in followers:
        overlap.fire(ctx, child, "after", parent_run_id=record.run_id)


def _outside_pipeline(org: Org, run: Run) -> Iterator[Job]:
    """The jobs downstream of the run's, less those in its pipeline, if it is a step."""
    pipeline = org.runs.get(run.record.pipeline_run_id or "")
    plan = org.plans.get(run.record.pipeline_run_id or "")
    for job_id in sorted(org.downstream[run.record.job_id]):
        # The plan differs from the list if only some steps were asked for, or after an edit.
        listed = pipeline is not None and pipeline.record.job_id in org.pipelines.get(job_id, ())
        if not listed and not (plan and job_id in plan.steps):
            yield org.jobs[job_id]


def _completes_after_all(ctx: Context, child: Job, success: Run) -> bool:
    """Counts the success toward the child's `after_all`. Returns whether it was the last needed."""
    listed, record = child.policy.after_all, success.record
    if record.job_id not in listed:
        return False
    if record.job_id not in child.after_all_succeeded:
        ctx.emit(e.AfterAllMarked(child.id, record.job_id, True, record.run_id))
    if len(child.after_all_succeeded) < len(listed):
        return False
    ctx.emit(e.AfterAllFired(child.id))
    return True


def withdraw_success(ctx: Context, job_id: str, run_id: str | None) -> None:
    """The job has failed or been deleted, so its earlier success stops counting for `after_all`."""
    for child_id in sorted(ctx.org.downstream.get(job_id, ())):
        if job_id in ctx.org.jobs[child_id].after_all_succeeded:
            ctx.emit(e.AfterAllMarked(child_id, job_id, False, run_id))


def _changed(ctx: Context, job: Job, value: str | None) -> bool:
    before = job.value
    if before != (value,):
        ctx.emit(e.ValueChanged(job.id, value))
    return before is not None and before != (value,)


def cycle_after_put(org: Org, job_id: str, policy: Policy) -> list[str] | None:
    """The cycle that the job would be in, if it had this policy."""
    upstream, steps = set(policy.upstream), set(policy.steps)
    if not (upstream or steps):
        return None

    def with_job(known: Iterable[str], linked: bool) -> set[str]:
        return {*known, job_id} if linked else set(known) - {job_id}

    def steps_of(each: str) -> Iterable[str]:
        if each == job_id:
            return steps
        return org.jobs[each].policy.steps if each in org.jobs else ()

    return graph.cycle_through(
        job_id,
        lambda each: with_job(org.downstream.get(each, ()), each in upstream),
        steps_of,
        lambda each: with_job(org.pipelines.get(each, ()), each in steps),
    )
