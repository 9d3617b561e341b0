"""Does what follows from the state: deadlines, due occurrences, admission, then assignment."""

from collections.abc import Callable

from . import admission, assignment, elastic, endings, floors, occurrences, reasons, runs, workers
from .agenda import TimerKind
from .state import rank
from .step import Step


def _limits_changed(step: Step, _: str) -> None:
    step.agenda.pending.stirred = True


_ON_TIMER: dict[TimerKind, Callable[[Step, str], None]] = {
    "run": endings.check_deadlines,
    "offline": assignment.check_offline,
    "worker": workers.check_silence,
    "agent": elastic.check_deadline,
    "limits": _limits_changed,
    "sweep": lambda step, _: reasons.sweep(step),
}


def settle_round(step: Step, limit: float) -> None:
    """One pass, with about `limit` runs to each stage. Repeat it while the agenda is busy.

    So the first runs of a huge burst start while its last have yet to be made.
    """
    agenda = step.agenda
    room = limit
    while timer := agenda.timers.pop_due(step.now):
        _ON_TIMER[timer[0]](step, timer[1])
        room -= 1
        if room <= 0:
            return
    if agenda.firing:
        occurrences.fire(step, limit)
    if agenda.pending.stirred:
        admission.admit(step, 2 * limit, _horizon(step))
    if agenda.stirred_agents:
        assignment.assign(step, 2 * limit, _horizon(step))


def _horizon(step: Step) -> float:
    """Runs ranked from here on must wait: one that has yet to fire will be ahead of them."""
    job = step.org.jobs.get(step.agenda.firing[0]) if step.agenda.firing else None
    return rank(job.policy.priority, step.org.facts.next_place) if job else float("inf")


def rebuild_agenda(step: Step) -> None:
    """Fills an empty agenda from the facts. It emits nothing."""
    org, agenda = step.org, step.agenda
    for job in org.jobs.values():
        floors.arm(step, job)
    for run in org.runs.values():
        runs.watch(step, run)
        if run.record.status == "pending" and not run.awaits_turn:
            agenda.pending.offer(run)
        elif run.record.status == "queued" and run.worker is None:
            agenda.enqueue(run, org.jobs[run.record.job_id].policy.renders)
    for worker_id in org.loads:
        workers.watch(step, worker_id)
    agenda.stirred_agents.update(dict.fromkeys(org.facts.agents))
