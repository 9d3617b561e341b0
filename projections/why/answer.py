"""What `why` answers."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

Cause = Literal[
    # It has a run.
    "succeeded",
    "failed",
    "canceled",
    "running",
    "waiting",
    "upstream_failed",
    # The scheduler decided against one.
    "skipped",
    "missed",
    "coalesced",
    "covered",
    "passed_over",
    "invalid_definition",
    # The job could not fire.
    "paused",
    "draft",
    "blank",
    "invalid_cron",
    "calendar",
    "not_created",
    "deleted",
    "cron_changed",
    "quarantined",
    "no_such_job",
    # Nothing has been decided.
    "upcoming",
    "upstream_pending",
    "due",
    "scheduler_down",
    "projections_behind",
    # The record of it has been deleted.
    "history_expired",
]


class Explanation(Struct, kw_only=True):
    """What became of an occurrence or a run. All text is plain sentences, with times in UTC."""

    org: str
    job_id: str
    # The time asked about, and the occurrence at or before it, if the job has one.
    at: datetime
    occurrence: datetime | None
    cause: Cause
    # The occurrence's run, or the one that stood in for it.
    run_id: str | None
    summary: str
    details: list[str]
    next: str
    next_run_at: datetime | None

    @property
    def text(self) -> str:
        return "\n".join([self.summary, *self.details, self.next])
