"""A schedule's floor: occurrences after it, and not after now, are due.

A floor is in nominal time. Jitter only holds the latest occurrence back for a while, because it
never delays one as far as the next.
"""

from datetime import datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

from ....events import events as e
from ....events.calendars import Calendar
from ....events.definitions import Policy
from ....events.schedule import Schedule, delayed, schedule_of
from ....events.times import EPOCH, FOREVER, INSTANT
from ....events.zones import reading_at
from .context import Context
from .state import Job

LOOK_BACK = timedelta(minutes=2)


class Around(NamedTuple):
    """The two occurrences up to an instant. EPOCH stands for none."""

    previous: datetime
    latest: datetime


@lru_cache(maxsize=1 << 14)
def around(cron: str, calendar: Calendar | None, at: datetime) -> Around:
    """Cached, because every job with this schedule asks the same on one tick."""
    schedule = schedule_of(cron, calendar)
    latest = schedule.latest(at) if schedule else None
    previous = schedule.before(latest) if schedule and latest else None
    return Around(previous or EPOCH, latest or EPOCH)


@lru_cache(maxsize=1 << 14)
def following(cron: str, calendar: Calendar | None, at: datetime) -> datetime:
    schedule = schedule_of(cron, calendar)
    return (schedule.after(at) if schedule else None) or FOREVER


def schedule_in(policy: Policy, full: bool) -> Schedule | None:
    text = policy.full_cron if full else policy.cron
    return schedule_of(text, policy.calendar) if text else None


def floor_of(job: Job, full: bool) -> tuple[str, datetime]:
    """One of the job's two expressions, with its floor.

    A newer zone or holiday database can move an occurrence that has fired to a time above the
    stored floor. What the clocks read when it fired shows that it is the same one.
    """
    cron, floor = (job.policy.full_cron, job.full_floor) if full else (job.policy.cron, job.floor)
    reading = job.readings and job.readings[full]
    if reading and (schedule := schedule_in(job.policy, full)):
        floor = max(floor, schedule.done_until(reading))
    return cron, floor


def reading_of(policy: Policy, occurrence: datetime | None) -> datetime | None:
    """What an event records of an occurrence, for `floor_of`."""
    calendar = policy.calendar
    if calendar and occurrence and (calendar.timezone or calendar.holidays):
        return reading_at(occurrence, calendar.timezone)
    return None


def has_jitter(policy: Policy) -> bool:
    return policy.calendar is not None and policy.calendar.jitter_seconds > 0


def due_at(job_id: str, policy: Policy, occurrence: datetime) -> datetime:
    if policy.calendar is None or not EPOCH < occurrence < FOREVER:
        return occurrence
    return delayed(job_id, policy.cron, policy.full_cron, policy.calendar, occurrence)


def reached(job: Job, full: bool, at: datetime) -> datetime:
    """`at`, or else just before the occurrence that jitter was still holding back then."""
    policy = job.policy
    if not has_jitter(policy):
        return at
    latest = around(policy.full_cron if full else policy.cron, policy.calendar, at).latest
    return latest - INSTANT if due_at(job.id, policy, latest) > at else at


def put_on_agenda(ctx: Context, job: Job) -> None:
    """Notes when the job is next due. Call it whenever the job may have become due sooner."""
    if not job.live or job.quarantined:
        return
    policy, calendar = job.policy, job.policy.calendar
    due = following(policy.cron, calendar, floor_of(job, False)[1] if job.readings else job.floor)
    if policy.full_cron:
        due = min(due, following(policy.full_cron, calendar, floor_of(job, True)[1]))
    if due < FOREVER:
        ctx.agenda.due_jobs.add(job.id, due_at(job.id, policy, due) if calendar else due)


def look_back_start(now: datetime) -> datetime:
    return now - LOOK_BACK - INSTANT


def start_anew(ctx: Context, job: Job, full: bool, kept: datetime | None) -> None:
    """For a new schedule, leaves due only `kept`, or the latest occurrence of two minutes."""
    cron, floor = floor_of(job, full)
    if not cron:
        return
    raised = max(look_back_start(ctx.now), around(cron, job.policy.calendar, ctx.now).previous)
    if kept:
        raised = kept - INSTANT
    if raised > floor:
        # What a new schedule matches in the past was never an occurrence, so there is no `since`.
        ctx.emit(e.FloorRaised(job.id, raised, "look_back", full))


def look_back(ctx: Context, job: Job, full: bool) -> None:
    """Leaves due only the latest occurrence, if it has been due for at most two minutes."""
    if cron := floor_of(job, full)[0]:
        previous, latest = around(cron, job.policy.calendar, ctx.now)
        raised = max(look_back_start(ctx.now), previous)
        if latest <= raised < due_at(job.id, job.policy, latest):
            raised = latest - INSTANT
        raise_to(ctx, job, full, raised, "look_back")


def raise_to(
    ctx: Context,
    job: Job,
    full: bool,
    raised: datetime,
    cause: Literal["look_back", "no_catch_up", "initial_run", "covered", "full_run"],
    run_id: str | None = None,
) -> None:
    cron, floor = floor_of(job, full)
    if cron and raised > floor:
        first = following(cron, job.policy.calendar, floor)
        since = first if first <= raised else None
        ctx.emit(e.FloorRaised(job.id, raised, cause, full, since, run_id))


def note_covered(ctx: Context, job: Job, full: bool, started_at: datetime, run_id: str) -> None:
    """Records the occurrences that a success has covered: those that were due when it started."""
    cron, floor = floor_of(job, full)
    if cron and following(cron, job.policy.calendar, floor) <= started_at:
        raise_to(ctx, job, full, reached(job, full, started_at), "covered", run_id)
