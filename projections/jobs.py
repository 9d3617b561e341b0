"""The rows of jobs. A batch reads those that it touches, folds its events in, and writes them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from asyncpg import Record
from msgspec import Struct

from ..events import events as e
from ..events.calendars import calendar_text

JobEvent = (
    e.JobPut
    | e.JobPaused
    | e.JobResumed
    | e.JobTransferred
    | e.JobDeleted
    | e.JobRevalidated
    | e.AfterAllMarked
    | e.AfterAllFired
    | e.Notified
)


class JobRow(Struct, kw_only=True, gc=False):
    """The columns of the jobs table."""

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
    calendar: str
    upstream: Sequence[str]
    after_all: Sequence[str]
    after_all_met: Sequence[str] = ()
    definition: Any
    exact_definition: Any
    validation_error: str | None
    active: bool
    draft: bool
    failing: bool = False
    deleted: bool = False


COLUMNS = JobRow.__struct_fields__


def from_row(row: Record) -> JobRow:
    return JobRow(**{column: row[column] for column in COLUMNS})


def fold(
    org: str, jobs: dict[str, JobRow], events: list[tuple[str, JobEvent, int, datetime]]
) -> list[tuple[Any, ...]]:
    """Changes `jobs` in place, and returns the new rows of job_changes."""
    changes = []
    for job_id, event, ordinal, at in events:
        if type(event) is e.JobPut:
            jobs[job_id] = _put(org, jobs.get(job_id), event, ordinal, at)
        if job_id in jobs and (row := _change(jobs[job_id], event, ordinal, at)):
            changes.append(row)
    return changes


def _put(org: str, before: JobRow | None, event: e.JobPut, ordinal: int, at: datetime) -> JobRow:
    policy = event.policy
    job = JobRow(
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
        calendar=calendar_text(policy.calendar),
        upstream=policy.upstream,
        after_all=tuple(dict.fromkeys(policy.after_all)),
        definition=event.definition,
        # Only in an object such as `params` do the order of keys and a number's spelling matter.
        exact_definition=event.definition if bytes(event.definition).count(b"{") > 1 else None,
        validation_error=event.validation_error,
        active=event.active,
        draft=event.draft,
    )
    if before is not None and not before.deleted:
        job.ordinal, job.created_at = before.ordinal, before.created_at
        job.owner, job.failing = before.owner, before.failing
        job.after_all_met = [each for each in before.after_all_met if each in job.after_all]
    return job


def _change(job: JobRow, event: JobEvent, ordinal: int, at: datetime) -> tuple[Any, ...] | None:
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
        case e.AfterAllMarked():
            others = [each for each in job.after_all_met if each != event.upstream_id]
            job.after_all_met = [*others, event.upstream_id] if event.succeeded else others
            return None
        case e.AfterAllFired():
            job.after_all_met = ()
            return None
        case e.Notified():
            job.failing = event.notification.kind == "failure"
            return None
    job.updated_at = at
    state = (job.active, job.draft, job.cron, job.full_cron, job.validation_error, job.calendar)
    return (job.org, job.job_id, ordinal, at, word, event.actor, *state)
