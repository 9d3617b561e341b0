"""A forecast, as `ontick forecast --json` and the HTTP API give it."""

from datetime import datetime

from msgspec import Struct

from ....events.records import SkipReason, Status, Trigger, WaitReason


class Waiting(Struct):
    reason: WaitReason
    message: str
    since: datetime
    # None: it still waits at the forecast's end.
    until: datetime | None = None


class ForecastRun(Struct, kw_only=True):
    """A time that is None is beyond the forecast's end, and `status` is as of that end."""

    job_id: str
    # Only a run that exists already has an id.
    run_id: str | None
    trigger: Trigger
    full_refresh: bool
    scheduled_for: datetime | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    status: Status
    error: str | None
    # The longest of its waits.
    wait_reason: WaitReason | None
    wait_message: str | None
    waits: list[Waiting]
    # For a step, the id of its pipeline's job.
    pipeline: str | None = None


class Skips(Struct):
    """How often one job will be skipped for one reason."""

    job_id: str
    reason: SkipReason
    first_at: datetime
    count: int = 0


class Exhaustion(Struct):
    """A time with no capacity left. With an allowance of 0 it has no end."""

    since: datetime
    until: datetime | None


class Change(Struct):
    """One run without the proposed file, and with it. A side is None if it has no such run."""

    job_id: str
    before: ForecastRun | None
    after: ForecastRun | None


class Rejected(Struct):
    """A part of the proposed file that the scheduler would refuse."""

    type: str
    job_id: str | None
    code: str | None
    message: str | None


class Difference(Struct, kw_only=True):
    # Runs are compared up to here: the earlier of the two forecasts' ends.
    end: datetime
    changes: list[Change]
    rejected: list[Rejected]
    capacity_exhausted_at_before: datetime | None


class Forecast(Struct, kw_only=True):
    v: int = 1
    org: str
    start: datetime
    end: datetime
    # It reached its limit of work, so `end` is earlier than was asked.
    cut_short: bool = False
    # The unfinished runs and those to come, in order of creation.
    runs: list[ForecastRun] = []
    skips: list[Skips] = []
    # When capacity first runs out, and each time that it does.
    capacity_exhausted_at: datetime | None = None
    capacity_exhausted: list[Exhaustion] = []
    # Jobs that have never succeeded, so that their duration is a guess.
    guessed_jobs: list[str] = []
    # The schedule in words, for each job among the runs that has a calendar.
    calendars: dict[str, str] = {}
    # With a proposed file, all of the above is with it applied.
    difference: Difference | None = None
