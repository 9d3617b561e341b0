"""What the scheduler keeps of users' definitions, with every default resolved.

These are stored inside events with defaults left out, so a default here can never change.
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from .calendars import Calendar
from .graph import upstream_of
from .records import Kind


class OrgSettings(Struct, frozen=True, forbid_unknown_fields=True):
    timezone: str = "UTC"
    licensed: bool = True
    license_expires_at: datetime | None = None
    max_parallel: int | None = None
    daily_capacity_seconds: int | None = None
    # {"start": "22:00", "end": "06:00"}
    build_window: dict[str, str] | None = None
    large_run_seconds: int | None = 300
    local_schedules: bool = False
    max_unfinished_runs: int | None = 200_000


class AgentSpec(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    kind: Literal["regular", "elastic"] = "regular"
    users: tuple[str, ...] | None = None
    offline_wait_seconds: int = 0
    provision_timeout_seconds: int = 600
    idle_timeout_seconds: int = 900

    def allows(self, user: str) -> bool:
        return self.users is None or user in self.users


class SavedQuery(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    sql: str
    connection: str = "default"
    default_agent: str | None = None


class Policy(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """The part of a job's definition that scheduling depends on."""

    kind: Kind
    cron: str = ""
    full_cron: str = ""
    agent: str = "default"
    missed: Literal["once", "skip", "all"] = "once"
    overlap: Literal["queue", "skip", "allow"] = "queue"
    metered: bool = False
    priority: int = 0
    retries: int = 0
    retry_delay_seconds: int = 60
    timeout_seconds: int | None = None
    late_after_seconds: int | None = None
    after_any: tuple[str, ...] = ()
    time_slice: tuple[int, Literal["days", "hours"]] | None = None
    back_runs: int = 0
    run_date: datetime | None = None
    run_date_end: datetime | None = None
    run_on_create: bool = False
    built_on: str | None = None
    cascade: bool = False
    query: str | None = None
    renders: bool = False
    # A datagroup with no SQL, which needs no worker.
    signal_only: bool = False
    keep_days: int | None = None
    # A digest of an archive's target, date field and condition.
    archive_scope: str | None = None
    # Why the SQL is not exactly one query.
    sql_error: str | None = None
    after_all: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    # The oldest version of the worker protocol that can run the definition.
    protocol: int = 1
    # The table is replaced whole from SQL that uses the run's dates, so it holds one date only.
    holds_one_date: bool = False
    # Set for a load that has a file for each date: how long a run may wait for its own.
    wait_seconds: int | None = None
    calendar: Calendar | None = None

    @property
    def zone(self) -> str | None:
        return self.calendar.timezone if self.calendar else None

    @property
    def upstream(self) -> tuple[str, ...]:
        """The jobs that come before this one. A pipeline's steps are not among them."""
        # Most jobs name none, and a restart asks this of every job.
        linked = self.after_any or self.after_all or self.needs or self.built_on
        return tuple(upstream_of(self)) if linked else ()
