"""One job after another: cascades, `after_any`, and datagroups."""

from ....events import events as e
from . import overlap
from .state import Job, Org, Run
from .step import Step


def follow(step: Step, job: Job, run: Run, value: str | None) -> None:
    """Starts what follows from a success. `value` is what a datagroup's SQL gave."""
    record = run.record
    if job.policy.kind == "datagroup" and record.worker and not _changed(step, job, value):
        return
    downstream = step.org.downstream.get(job.id)
    if not downstream or record.trigger == "backfill" or run.dated_by_hand:
        return
    followers = []
    for child in map(step.org.jobs.__getitem__, sorted(downstream)):
        if job.policy.cascade and child.policy.built_on == job.id and child.active:
            overlap.fire(
                step, child, "cascade", unattended=run.unattended, parent_run_id=record.run_id
            )
        elif child.live and job.id in child.policy.after_any:
            followers.append(child)
    for child in followers:
        overlap.fire(step, child, "after", parent_run_id=record.run_id)


def _changed(step: Step, job: Job, value: str | None) -> bool:
    before = job.value
    if before != (value,):
        step.emit(e.ValueChanged(job.id, value))
    return before is not None and before != (value,)


def cycle_through(org: Org, job_id: str, upstream: tuple[str, ...]) -> list[str] | None:
    """The jobs of a cycle, in running order, if following `upstream` would close one."""
    came_from: dict[str, str | None] = {job_id: None}
    frontier = [job_id] if upstream else []
    for current in frontier:
        if current in upstream:
            path = [current]
            while parent := came_from[path[-1]]:
                path.append(parent)
            return [*reversed(path), job_id]
        for child in sorted(org.downstream.get(current, ())):
            if child not in came_from:
                came_from[child] = current
                frontier.append(child)
    return None
