"""What the record holds about one job."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from ...events.calendars import calendar_from
from ...events.schedule import delayed
from ...infra.postgres import Connection
from .. import reads
from ..reads import Row
from ..sql import statements
from .timeline import JobChange, JobTimeline

# An idle scheduler writes its position every two minutes.
_SILENCE = timedelta(seconds=150)
_SQL = statements("why/facts.sql")


@dataclass(frozen=True)
class JobFacts:
    connection: Connection
    org: str
    job_id: str
    now: datetime
    # The org's zone, and its partition's row of projection_status.
    status: Row
    # None if it does not exist now.
    job: Row | None
    timeline: JobTimeline
    quarantines: list[Row]

    async def find(self, query: str, *args: object) -> Row | None:
        return await reads.fetch_one(self.connection, _SQL[query], self.org, *args)

    async def of_job(self, query: str, *args: object) -> Row | None:
        return await self.find(query, self.job_id, *args)

    async def run(self, run_id: str | None) -> Row | None:
        return await reads.run(self.connection, self.org, run_id) if run_id else None

    async def all_of_job(self, query: str, *args: object) -> list[Row]:
        return await reads.fetch(self.connection, _SQL[query], self.org, self.job_id, *args)

    async def waits(self, run_id: str) -> list[Row]:
        return await reads.fetch(self.connection, _SQL["waits"], self.org, run_id)

    def quarantine_at(self, at: datetime) -> Row | None:
        for each in self.quarantines:
            if each["imposed_at"] <= at and (each["lifted_at"] is None or each["lifted_at"] > at):
                return each
        return None

    @property
    def quarantine(self) -> Row | None:
        """The quarantine in force. Deleting a job ends its own, though no event says so."""
        created_at = self.timeline.start_of(self.timeline.last, lambda each: each.deleted).at
        for each in self.quarantines:
            if not each["lifted_at"] and (not each["job_id"] or each["imposed_at"] >= created_at):
                return each
        return None

    def due_at(self, occurrence: datetime) -> datetime:
        """When jitter lets the occurrence fire. A put during the delay changes it."""
        state = self.timeline.at(occurrence) or self.timeline.changes[0]
        due = delayed(self.job_id, state.cron, state.full_cron, state.calendar, occurrence)
        for each in self.timeline.changes[state.index + 1 :]:
            if each.at < due:
                moved = delayed(self.job_id, each.cron, each.full_cron, each.calendar, occurrence)
                due = max(each.at, moved)
        return due

    def has_expired(self, at: datetime) -> bool:
        """Whether retention may have deleted what happened at that time."""
        since = self.status["history_since"]
        return since is not None and at < since

    @property
    def behind(self) -> bool:
        """Whether more than the last few moments may be missing from the record."""
        seen = self.status["log_time"]
        catching_up = self.status["lag"] and (not seen or self.now - seen > timedelta(seconds=5))
        return bool(self.status["unattended"] or catching_up)

    @property
    def scheduler_silent(self) -> bool:
        ticked = self.status["last_tick_at"]
        return not self.behind and ticked is not None and self.now - ticked > _SILENCE


async def gather(connection: Connection, org: str, job_id: str, now: datetime | None) -> JobFacts:
    (status,) = await reads.fetch(connection, _SQL["status"], org)
    job = await reads.fetch_one(connection, _SQL["job"], org, job_id)
    changes = await reads.fetch(connection, _SQL["changes"], org, job_id)
    for row in changes:
        row["calendar"] = calendar_from(row["calendar"])
    timeline = JobTimeline([JobChange(index, **row) for index, row in enumerate(changes)])
    quarantines = await reads.fetch(connection, _SQL["quarantines"], org, job_id)
    # If the log's clock is a little ahead of the database's, what it has just done is not future.
    now = now or max(status["now"], status["log_time"] or status["now"])
    return JobFacts(connection, org, job_id, now, status, job, timeline, quarantines)
