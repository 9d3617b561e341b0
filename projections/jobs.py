"""The rows of jobs. A batch reads those that it touches, folds its events in, and writes them."""

from datetime import datetime
from functools import lru_cache
from typing import Any

from msgspec import Struct

from ..events import events as e
from ..events.cron import schedule_of

JobEvent = (
    e.JobPut
    | e.JobPaused
    | e.JobResumed
    | e.JobTransferred
    | e.JobDeleted
    | e.JobRevalidated
    | e.Notified
)


class Job(Struct, kw_only=True, gc=False):
    """The columns of the jobs table, in its order."""

    org: str
    job_id: str
    ordinal: int
    created_at: datetime
    updated_at: datetime
    kind: str
    owner: str
    agent: str
    missed: str
    overlap: str
    cron: str
    full_cron: str
    schedule: list[int] | None
    full_schedule: list[int] | None
    definition: Any
    validation_error: str | None
    active: bool
    draft: bool
    failing: bool = False
    deleted: bool = False


def fold(
    org: str, jobs: dict[str, Job], events: list[tuple[str, JobEvent, int, datetime]]
) -> list[tuple[Any, ...]]:
    """Changes `jobs` in place, and returns the new rows of job_changes."""
    changes = []
    for job_id, event, ordinal, at in events:
        if type(event) is e.JobPut:
            jobs[job_id] = _put(org, jobs.get(job_id), event, ordinal, at)
        if job_id in jobs and (row := _change(jobs[job_id], event, ordinal, at)):
            changes.append(row)
    return changes


def _put(org: str, before: Job | None, event: e.JobPut, ordinal: int, at: datetime) -> Job:
    policy = event.policy
    job = Job(
        org=org,
        job_id=event.job_id,
        ordinal=ordinal,
        created_at=at,
        updated_at=at,
        kind=policy.kind,
        owner=event.actor,
        agent=policy.agent,
        missed=policy.missed,
        overlap=policy.overlap,
        cron=policy.cron,
        full_cron=policy.full_cron,
        schedule=bit_sets(policy.cron),
        full_schedule=bit_sets(policy.full_cron),
        definition=event.definition,
        validation_error=event.validation_error,
        active=event.active,
        draft=event.draft,
    )
    if before is not None and not before.deleted:
        job.ordinal, job.created_at = before.ordinal, before.created_at
        job.owner, job.failing = before.owner, before.failing
    return job


def _change(job: Job, event: JobEvent, ordinal: int, at: datetime) -> tuple[Any, ...] | None:
    """Changes `job` in place. Returns a row of job_changes, if a person made the change."""
    match event:
        case e.JobPut():
            word = "put"
        case e.JobPaused():
            word, job.active = "paused", False
        case e.JobResumed():
            word, job.active = "resumed", True
        case e.JobTransferred():
            word, job.owner = "transferred", event.actor
        case e.JobDeleted():
            word, job.deleted = "deleted", True
        case e.JobRevalidated():
            job.validation_error = event.validation_error
            return None
        case e.Notified():
            job.failing = event.notification.kind == "failure"
            return None
    job.updated_at = at
    state = (job.active, job.draft, job.cron, job.full_cron, job.validation_error)
    return (job.org, job.job_id, ordinal, at, word, event.actor, *state)


@lru_cache(maxsize=1 << 14)
def bit_sets(cron: str) -> list[int] | None:
    """An expression as the SQL function `next_occurrence` takes it."""
    parsed = schedule_of(cron) if cron else None
    if parsed is None:
        return None
    fields = (parsed.minutes, parsed.hours, parsed.days, parsed.months, parsed.weekdays)
    return [*map(_bits, fields), int(parsed.either_day)]


@lru_cache(maxsize=4096)
def _bits(values: tuple[int, ...]) -> int:
    return sum(1 << value for value in values)
