"""Does what follows from the state: deadlines, due occurrences, admission, then assignment."""

from collections.abc import Callable

from . import (
    admission,
    assignment,
    elastic,
    endings,
    floors,
    occurrences,
    pipelines,
    reasons,
    requirements,
    runs,
    workers,
)
from .agenda import TimerKind
from .context import Context
from .fault import Fault
from .state import rank


def _limits_changed(ctx: Context, _: str) -> None:
    ctx.agenda.pending.changed = True


_ON_TIMER: dict[TimerKind, Callable[[Context, str], None]] = {
    "run": endings.check_deadlines,
    "offline": assignment.check_offline,
    "worker": workers.check_heartbeat,
    "agent": elastic.check_deadline,
    "limits": _limits_changed,
    "sweep": lambda ctx, _: reasons.sweep(ctx),
}


def settle_round(ctx: Context, limit: float) -> None:
    """One pass, with about `limit` runs to each stage. Repeat it while the agenda is busy.

    So the first runs of a huge burst start while its last have yet to be made.
    """
    agenda = ctx.agenda
    room = limit
    while timer := agenda.timers.pop_due(ctx.now):
        _ON_TIMER[timer[0]](ctx, timer[1])
        room -= 1
        if room <= 0:
            return
    if agenda.affected_by_steps:
        pipelines.advance(ctx, 2 * limit)
    if agenda.firing:
        occurrences.fire(ctx, limit)
    if agenda.pending.changed:
        admission.admit(ctx, 2 * limit, _rank_limit(ctx))
    if agenda.changed_agents:
        assignment.assign(ctx, 2 * limit, _rank_limit(ctx))


def _rank_limit(ctx: Context) -> float:
    """Runs of this rank and later must wait, because a due job's run will be ahead of them."""
    job = ctx.org.jobs.get(ctx.agenda.firing[0]) if ctx.agenda.firing else None
    return rank(job.policy.priority, ctx.org.facts.next_place) if job else float("inf")


def rebuild_agenda(ctx: Context) -> list[Fault]:
    """Fills an empty agenda from the state, and emits nothing. Returns the jobs that raised."""
    faults = []
    org, agenda = ctx.org, ctx.agenda
    for job in org.jobs.values():
        try:
            floors.put_on_agenda(ctx, job)
        except Exception as error:
            faults.append(Fault(error, org.id, job.id))
    for run in org.runs.values():
        runs.watch(ctx, run)
        if run.record.kind == "pipeline" and run.record.status == "running":
            agenda.affected_by_steps.append(run)
        elif run.awaits_turn:
            if run.waits_for:
                agenda.affected_by_steps.append(run)
        elif run.record.status == "pending":
            agenda.pending.offer(run)
        elif run.record.status == "queued" and run.worker is None:
            agenda.enqueue(run, requirements.of_run(org, org.jobs[run.record.job_id], run))
    for worker_id in org.loads:
        workers.watch(ctx, worker_id)
    agenda.changed_agents.update(dict.fromkeys(org.facts.agents))
    return faults
