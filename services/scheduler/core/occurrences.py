"""Which occurrences fire on a tick."""

from datetime import datetime
from itertools import islice, takewhile
from typing import NamedTuple

from ....events import events as e
from ....events.cron import parse
from ....events.times import DAY, HOUR, INSTANT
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
    due = [job_id for job_id in ctx.agenda.calendar.take(ctx.now) if job_id in jobs]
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
                firings += _firings(ctx, job, tick)
        firings.sort()
        for occurrence, job_id, full, absorbs in firings:
            _fire_one(ctx, jobs[job_id], occurrence, full, absorbs)
        for job_id in taken:
            floors.put_on_calendar(ctx, jobs[job_id])
    except Exception as error:
        raise Fault(error, ctx.org.id, job_id) from error


def _fire_one(
    ctx: Context, job: Job, occurrence: datetime, full: bool, absorbs: datetime | None
) -> None:
    if job.initial_slice and _repeats_initial(job, occurrence):
        floors.raise_to(ctx, job, full, occurrence, "initial_run", job.initial_slice[0])
        return
    run_id = overlap.fire(ctx, job, "schedule", occurrence=occurrence, full=full)
    if absorbs:
        floors.raise_to(ctx, job, False, absorbs, "full_run", run_id)


def _firings(ctx: Context, job: Job, tick: datetime) -> list[Firing]:
    if job.initial_slice:
        _pass_over_initial(ctx, job, tick)
    plain = _due(ctx, job, False, tick)
    full = _due(ctx, job, True, tick) if job.policy.full_cron else None
    if not full:
        return [Firing(occurrence, job.id, False) for occurrence in plain]
    if job.policy.missed != "all":
        return [Firing(full[0], job.id, True, plain[0] if plain else None)]
    both = set(plain) & set(full)
    return [
        *(Firing(each, job.id, False) for each in plain if each not in both),
        *(Firing(each, job.id, True, each if each in both else None) for each in full),
    ]


def _due(ctx: Context, job: Job, full: bool, tick: datetime) -> list[datetime]:
    """The occurrences of one schedule that fire, oldest first. The rest are recorded as missed."""
    cron, floor = floors.schedule(job, full)
    last_missed, latest = floors.around(cron, tick)
    if latest <= floor:
        return []
    fired = [latest]
    if job.policy.missed == "skip" and tick - latest > floors.LOOK_BACK:
        fired, last_missed = [], latest
    elif job.policy.missed == "all" and last_missed > floor:
        earlier = takewhile(lambda each: each > floor, parse(cron).preceding(latest))
        fired = [*islice(earlier, MAX_CATCH_UP - 1)][::-1] + fired
        last_missed = floors.around(cron, fired[0]).previous
    if last_missed > floor:
        since = floors.following(cron, floor)
        ctx.emit(e.OccurrenceSkipped(job.id, "missed", last_missed, since, full=full))
    return fired


def _repeats_initial(job: Job, occurrence: datetime) -> bool:
    slice_done = job.initial_slice and job.initial_slice[1:]
    return dates.at_occurrence(job.policy, occurrence) == slice_done


def _pass_over_initial(ctx: Context, job: Job, tick: datetime) -> None:
    """Done first, so that occurrences that the initial run stands for do not count as missed."""
    first = floors.following(job.policy.cron, job.floor)
    if first <= tick and job.initial_slice and _repeats_initial(job, first):
        run_id, _, end = job.initial_slice
        unit = DAY if job.policy.time_slice and job.policy.time_slice[1] == "days" else HOUR
        last = floors.around(job.policy.cron, min(tick, end + unit - INSTANT)).latest
        floors.raise_to(ctx, job, False, last, "initial_run", run_id)
