"""A schedule's floor: occurrences after it, and not after now, are due."""

from datetime import datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

from ....events import events as e
from ....events.cron import schedule_of
from ....events.times import EPOCH, FOREVER, INSTANT
from .context import Context
from .state import Job

LOOK_BACK = timedelta(minutes=2)


class Around(NamedTuple):
    """The two occurrences up to an instant. EPOCH stands for none."""

    previous: datetime
    latest: datetime


@lru_cache(maxsize=1 << 14)
def around(cron: str, at: datetime) -> Around:
    """Cached, because every job with this cron asks the same on one tick."""
    schedule = schedule_of(cron)
    latest = schedule.latest(at) if schedule else None
    previous = schedule.before(latest) if schedule and latest else None
    return Around(previous or EPOCH, latest or EPOCH)


@lru_cache(maxsize=1 << 14)
def following(cron: str, at: datetime) -> datetime:
    schedule = schedule_of(cron)
    return (schedule.after(at) if schedule else None) or FOREVER


def schedule(job: Job, full: bool) -> tuple[str, datetime]:
    """One of the job's two expressions, with its floor."""
    return (job.policy.full_cron, job.full_floor) if full else (job.policy.cron, job.floor)


def put_on_calendar(ctx: Context, job: Job) -> None:
    """Puts the job on the calendar. Call it whenever the job may have become due sooner."""
    if not job.live or job.quarantined:
        return
    due = following(job.policy.cron, job.floor)
    if job.policy.full_cron:
        due = min(due, following(job.policy.full_cron, job.full_floor))
    if due < FOREVER:
        ctx.agenda.calendar.add(job.id, due)


def look_back_start(now: datetime) -> datetime:
    return now - LOOK_BACK - INSTANT


def look_back(ctx: Context, job: Job, full: bool, *, new_expression: bool) -> None:
    """Leaves due only the latest occurrence of the last two minutes."""
    cron, floor = schedule(job, full)
    if not cron:
        return
    raised = max(look_back_start(ctx.now), around(cron, ctx.now).previous)
    if not new_expression:
        raise_to(ctx, job, full, raised, "look_back")
    elif raised > floor:
        # What a new expression matches in the past was never an occurrence, so there is no `since`.
        ctx.emit(e.FloorRaised(job.id, raised, "look_back", full))


def raise_to(
    ctx: Context,
    job: Job,
    full: bool,
    raised: datetime,
    cause: Literal["look_back", "no_catch_up", "initial_run", "covered", "full_run"],
    run_id: str | None = None,
) -> None:
    cron, floor = schedule(job, full)
    if cron and raised > floor:
        first = following(cron, floor)
        since = first if first <= raised else None
        ctx.emit(e.FloorRaised(job.id, raised, cause, full, since, run_id))


def note_covered(ctx: Context, job: Job, full: bool, started_at: datetime, run_id: str) -> None:
    """A covering success raises the floor by itself. This records what it passes over."""
    cron, floor = schedule(job, full)
    if cron and following(cron, floor) <= started_at:
        raise_to(ctx, job, full, started_at, "covered", run_id)
