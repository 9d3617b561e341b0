"""Which occurrences fire on a tick."""

from datetime import datetime
from itertools import islice, takewhile
from typing import NamedTuple

from ....events import events as e
from ....events.definitions import Policy
from ....events.times import INSTANT
from . import dates, floors, overlap
from .context import Context
from .fault import Fault
from .state import Job

MAX_CATCH_UP = 1000


class Firing(NamedTuple):
    occurrence: datetime
    job_id: str
    full: bool
    # An occurrence of `cron` that goes into this full one.
    absorbs: datetime | None = None


def collect(ctx: Context) -> None:
    """On a tick: lists the jobs that are due, those that will be first in line first."""
    jobs = ctx.org.jobs
    due = [job_id for job_id in ctx.agenda.due_jobs.take(ctx.now) if job_id in jobs]
    due.sort(key=lambda job_id: -jobs[job_id].policy.priority)
    ctx.agenda.firing.extend(due)
    ctx.agenda.ticked_at = ctx.now


def fire(ctx: Context, limit: float) -> None:
    """Deals with the listed jobs, until about `limit` occurrences have fired."""
    listed, tick, jobs = ctx.agenda.firing, ctx.agenda.ticked_at, ctx.org.jobs
    firings: list[Firing] = []
    taken: dict[str, Job] = {}
    job_id = None
    try:
        # A job that two ticks have listed must have fired before it is looked at again.
        while listed and max(len(firings), len(taken)) < limit and listed[0] not in taken:
            job_id = listed.popleft()
            job = jobs.get(job_id)
            if job is not None and job.live and not job.quarantined:
                taken[job_id] = job
                firings += _firings(ctx, job, tick, tick)
        firings.sort()
        for occurrence, job_id, full, absorbs in firings:
            _fire_one(ctx, jobs[job_id], occurrence, full, absorbs)
        for job_id in taken:
            floors.put_on_agenda(ctx, jobs[job_id])
    except Exception as error:
        raise Fault(error, ctx.org.id, job_id) from error


def carry_over(ctx: Context, job: Job, new: Policy) -> dict[bool, datetime]:
    """Before a put: sees to it that no occurrence which jitter is holding back gets lost.

    One that the new definition would not hold back fires at once. The others are returned.
    """
    old = job.policy
    if not floors.has_jitter(old) or new == old:
        return {}
    kept: dict[bool, datetime] = {}
    released: dict[bool, datetime] = {}
    for full in (False, True):
        cron, floor = floors.floor_of(job, full)
        latest = floors.around(cron, old.calendar, ctx.now).latest
        if latest <= floor or floors.due_at(job.id, old, latest) <= floors.look_back_start(ctx.now):
            continue
        schedule = floors.schedule_in(new, full)
        remains = schedule is not None and schedule.latest(ctx.now) == latest
        can_fire = job.live and not job.quarantined
        if remains and (not can_fire or floors.due_at(job.id, new, latest) > ctx.now):
            kept[full] = latest
        elif can_fire:
            released[full] = latest
    if released:
        # As a tick would, so that any earlier ones that are still due are not passed over.
        tick = max(ctx.now, *(floors.due_at(job.id, old, each) for each in released.values()))
        for occurrence, _, full, absorbs in sorted(_firings(ctx, job, ctx.now, tick)):
            _fire_one(ctx, job, occurrence, full, absorbs)
    return kept


def _fire_one(
    ctx: Context, job: Job, occurrence: datetime, full: bool, absorbs: datetime | None
) -> None:
    if job.initial_slice and _repeats_initial(job, occurrence):
        floors.raise_to(ctx, job, full, occurrence, "initial_run", job.initial_slice[0])
        return
    run_id = overlap.fire(ctx, job, "schedule", occurrence=occurrence, full=full)
    if absorbs:
        floors.raise_to(ctx, job, False, absorbs, "full_run", run_id)


def _firings(ctx: Context, job: Job, tick: datetime, released_until: datetime) -> list[Firing]:
    """An occurrence up to `tick` waits if jitter delays it beyond `released_until`."""
    if job.initial_slice:
        _pass_over_initial(ctx, job, tick)
    plain = _due(ctx, job, False, tick, released_until)
    full = _due(ctx, job, True, tick, released_until) if job.policy.full_cron else None
    if not full:
        return [Firing(occurrence, job.id, False) for occurrence in plain]
    if job.policy.missed != "all":
        early = [Firing(each, job.id, True) for each in full[:-1]]
        return [*early, Firing(full[-1], job.id, True, plain[-1] if plain else None)]
    both = set(plain) & set(full)
    return [
        *(Firing(each, job.id, False) for each in plain if each not in both),
        *(Firing(each, job.id, True, each if each in both else None) for each in full),
    ]


def _due(
    ctx: Context, job: Job, full: bool, tick: datetime, released_until: datetime
) -> list[datetime]:
    """The occurrences of one schedule that fire, oldest first. The rest are recorded as missed."""
    policy, calendar = job.policy, job.policy.calendar
    cron, floor = floors.floor_of(job, full)
    last_missed, latest = floors.around(cron, calendar, tick)
    due_at = floors.due_at(job.id, policy, latest) if calendar else latest
    if due_at > released_until:
        last_missed, latest = floors.around(cron, calendar, latest - INSTANT)
        due_at = floors.due_at(job.id, policy, latest)
    if latest <= floor:
        return []
    fired = [latest]
    if policy.missed == "skip" and tick - due_at > floors.LOOK_BACK:
        fired, last_missed = [], latest
    elif last_missed > floor:
        if policy.missed == "all" and (schedule := floors.schedule_in(policy, full)):
            earlier = takewhile(lambda each: each > floor, schedule.preceding(latest))
            fired = [*islice(earlier, MAX_CATCH_UP - 1)][::-1] + fired
        elif _only_just_due(job, last_missed, latest, tick):
            fired = [last_missed, latest]
        last_missed = floors.around(cron, calendar, fired[0]).previous
    if last_missed > floor:
        since, reading = (
            floors.following(cron, calendar, floor),
            floors.reading_of(policy, last_missed),
        )
        ctx.emit(
            e.OccurrenceSkipped(job.id, "missed", last_missed, since, full=full, reading=reading)
        )
    return fired


def _only_just_due(job: Job, previous: datetime, latest: datetime, tick: datetime) -> bool:
    """Jitter can bring two occurrences within a second. That must not make the first one missed."""
    late = tick - floors.due_at(job.id, job.policy, previous)
    return late < min(latest - previous, floors.LOOK_BACK)


def _repeats_initial(job: Job, occurrence: datetime) -> bool:
    slice_done = job.initial_slice and job.initial_slice[1:]
    return dates.at_occurrence(job.policy, occurrence) == slice_done


def _pass_over_initial(ctx: Context, job: Job, tick: datetime) -> None:
    """Done first, so that occurrences that the initial run stands for do not count as missed."""
    first = floors.following(job.policy.cron, job.policy.calendar, job.floor)
    if first <= tick and job.initial_slice and _repeats_initial(job, first):
        run_id, _, end = job.initial_slice
        until = min(tick, dates.next_boundary(job.policy, end) - INSTANT)
        last = floors.around(job.policy.cron, job.policy.calendar, until).latest
        floors.raise_to(ctx, job, False, last, "initial_run", run_id)
