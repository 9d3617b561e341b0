"""Keeps the `wait_reason` that each held run shows up to date.

A change is published at once for the runs at the front of the line, and by a sweep, at most once a
minute, for the rest. So a limit that comes and goes costs the same however long the line is.
"""

from ....events.times import MINUTE
from .context import Context, shows
from .limits import Limits

# How many runs count as the front of the line.
FRONT = 100
# The most runs whose reasons are checked in one round.
MOST_AT_ONCE = 1000


def publish(ctx: Context, limits: Limits) -> None:
    pending = ctx.agenda.pending
    held = pending.held
    if not held:
        pending.unpublished.clear()
        pending.changed_jobs.clear()
        pending.fresh_until = None
        return
    front = held.peekitem(min(len(held), FRONT) - 1)[0]
    _list_front(ctx, limits, front)
    for job_id in pending.changed_jobs:
        _list_groups(ctx, limits, job_id, front)
    pending.changed_jobs.clear()
    for _ in range(min(len(pending.unpublished), MOST_AT_ONCE)):
        run = pending.unpublished.popleft()
        if held.get(run.rank) is not run:
            continue
        record = run.record
        wait = limits.wait_of(run, ctx.org.jobs[record.job_id])
        if wait is None or shows(run, wait):
            continue
        if run.rank <= front or not record.wait_reason or ctx.now - record.updated_at >= MINUTE:
            ctx.publish_wait(run, wait)
        else:
            _defer(ctx, record.job_id)


def _list_front(ctx: Context, limits: Limits, front: int) -> None:
    """Marks for checking the runs new to the front, or the whole front if a limit changed."""
    pending = ctx.agenda.pending
    waits = limits.metered_wait(small=False), limits.metered_wait(small=True)
    if waits != pending.published_limits and (pending.limited.runs or pending.limited_small.runs):
        pending.fresh_until = None
        if len(pending.held) > FRONT:
            _defer(ctx, None)
    pending.published_limits = waits
    if pending.fresh_until != front:
        ranks = pending.held.irange(pending.fresh_until, front, inclusive=(False, True))
        pending.unpublished.extendleft([pending.held[rank] for rank in ranks][::-1])
        pending.fresh_until = front


def _list_groups(ctx: Context, limits: Limits, job_id: str, front: int) -> None:
    pending = ctx.agenda.pending
    for group in pending.groups.get(job_id, {}).values():
        wait = limits.wait_of(group[0], ctx.org.jobs[job_id])
        if group[0].rank <= front and shows(group[0], wait):
            continue
        for run in group:
            if run.rank > front:
                if not (shows(run, wait) and shows(group[-1], wait)):
                    _defer(ctx, job_id)
                break
            if not shows(run, wait):
                pending.unpublished.append(run)


def _defer(ctx: Context, job_id: str | None) -> None:
    """Leaves one job's held runs, or with None every job's, to be checked by the next sweep."""
    pending, timers = ctx.agenda.pending, ctx.agenda.timers
    if job_id is None:
        pending.all_stale = True
    else:
        pending.stale_jobs[job_id] = None
    if ("sweep", "") not in timers:
        timers.set(("sweep", ""), ctx.now + MINUTE)


def sweep(ctx: Context) -> None:
    pending = ctx.agenda.pending
    if pending.all_stale:
        pending.unpublished.extend(pending.held.values())
    else:
        for job_id in pending.stale_jobs:
            pending.unpublished.extend(ctx.org.runs_of(job_id))
    pending.all_stale = False
    pending.stale_jobs.clear()
    pending.changed = True
