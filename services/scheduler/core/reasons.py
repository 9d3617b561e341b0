"""Keeps the published reason of each held run true.

A change is published at once for the runs at the front of the line, and by a sweep, at most once a
minute, for the rest. So a limit that comes and goes costs the same however long the line is.
"""

from ....events.times import MINUTE
from .limits import Limits
from .step import Step, shows

FRONT = 100
MOST_AT_ONCE = 1000


def publish(step: Step, limits: Limits) -> None:
    pending = step.agenda.pending
    held = pending.held
    if not held:
        pending.unpublished.clear()
        pending.changed_jobs.clear()
        pending.fresh_until = None
        return
    front = held.peekitem(min(len(held), FRONT) - 1)[0]
    _list_front(step, limits, front)
    for job_id in pending.changed_jobs:
        _list_lanes(step, limits, job_id, front)
    pending.changed_jobs.clear()
    for _ in range(min(len(pending.unpublished), MOST_AT_ONCE)):
        run = pending.unpublished.popleft()
        if held.get(run.rank) is not run:
            continue
        record = run.record
        wait = limits.holding(run, step.org.jobs[record.job_id])
        if wait is None or shows(run, wait):
            continue
        if run.rank <= front or not record.wait_reason or step.now - record.updated_at >= MINUTE:
            step.tell(run, wait)
        else:
            _defer(step, record.job_id)


def _list_front(step: Step, limits: Limits, front: int) -> None:
    """Lists the runs that have just reached the front, or all of it if the limits have changed."""
    pending = step.agenda.pending
    waits = limits.holding_metered(small=False), limits.holding_metered(small=True)
    if waits != pending.published_limits and (pending.limited.runs or pending.limited_small.runs):
        pending.fresh_until = None
        if len(pending.held) > FRONT:
            _defer(step, None)
    pending.published_limits = waits
    if pending.fresh_until != front:
        ranks = pending.held.irange(pending.fresh_until, front, inclusive=(False, True))
        pending.unpublished.extendleft([pending.held[rank] for rank in ranks][::-1])
        pending.fresh_until = front


def _list_lanes(step: Step, limits: Limits, job_id: str, front: int) -> None:
    pending = step.agenda.pending
    for lane in pending.lanes.get(job_id, {}).values():
        wait = limits.holding(lane[0], step.org.jobs[job_id])
        if lane[0].rank <= front and shows(lane[0], wait):
            continue
        for run in lane:
            if run.rank > front:
                if not (shows(run, wait) and shows(lane[-1], wait)):
                    _defer(step, job_id)
                break
            if not shows(run, wait):
                pending.unpublished.append(run)


def _defer(step: Step, job_id: str | None) -> None:
    """Leaves one job's runs, or all, to the next sweep."""
    pending, timers = step.agenda.pending, step.agenda.timers
    if job_id is None:
        pending.all_stale = True
    else:
        pending.stale_jobs[job_id] = None
    if ("sweep", "") not in timers:
        timers.set(("sweep", ""), step.now + MINUTE)


def sweep(step: Step) -> None:
    pending = step.agenda.pending
    if pending.all_stale:
        pending.unpublished.extend(pending.held.values())
    else:
        for job_id in pending.stale_jobs:
            pending.unpublished.extend(step.org.runs_of(job_id))
    pending.all_stale = False
    pending.stale_jobs.clear()
    pending.stirred = True
