"""The checks that can hold a pending run, in the order that they apply."""

from bisect import bisect_right
from datetime import datetime, timedelta
from itertools import chain

from ....events.definitions import OrgSettings
from ....events.times import DAY, FOREVER, clock_text, midnight
from . import run_limit
from .agenda import Wait
from .runs import OVERLAP
from .state import Backlog, Job, Ledger, Org, Run

PAUSED = Wait("paused", "Job is paused")
LICENSE = Wait("license", "License inactive")
PARALLEL = Wait("parallel", "Parallel run limit reached")
ORG_REASONS = ("license", "parallel", "capacity", "window")


class Limits:
    """The org's limits at one instant. Of these, only the parallel count moves as runs go in."""

    def __init__(self, org: Org, now: datetime) -> None:
        self._org, self._now = org, now
        self._settings = settings = org.facts.settings
        expires_at = settings.license_expires_at or FOREVER
        self._licensed = settings.licensed and now < expires_at
        self._capacity = capacity_wait(org.facts.ledger, settings.daily_capacity_seconds, now)
        self._window = _window_wait(settings, now)
        # The next time at which a limit starts or stops applying by itself.
        self.change_at = min(
            expires_at if self._licensed else FOREVER,
            *(
                wait.resumes_at or FOREVER if wait else FOREVER
                for wait in (self._capacity, self._window)
            ),
        )

    def wait_of(self, run: Run, job: Job) -> Wait | None:
        """What the run must wait for. With None, admission either queues it or fails it."""
        if not job.live and self._org.origin_of(run).unattended:
            # A step fails instead of waiting, or one paused job would hold up its whole pipeline.
            return PAUSED if run.unattended else None
        if run.retry_at is not None and run.retry_at > self._now:
            if run.file_wait:
                return Wait("file", run.file_wait)
            return Wait("retry", f"Retrying at {clock_text(run.retry_at)}", run.retry_at)
        if job.policy.overlap != "allow" and _would_overlap(self._org.backlogs[job.id], run, job):
            return OVERLAP
        if job.policy.steps and run_limit.holds_pipelines(self._org):
            return run_limit.WAIT
        if is_metered(run, job):
            return self.metered_wait(small=self.is_small(run, job))
        return None

    def metered_wait(self, *, small: bool) -> Wait | None:
        if not self._licensed:
            return LICENSE
        most = self._settings.max_parallel
        if most is not None and self._org.metered_runs >= most:
            return PARALLEL
        return self._capacity or (None if small else self._window)

    def is_small(self, run: Run, job: Job) -> bool:
        """A small manual run need not wait for the build window."""
        if self._org.origin_of(run).record.trigger != "manual":
            return False
        most = self._settings.large_run_seconds
        seconds = job.full_seconds if run.record.full_refresh else job.seconds
        if seconds is None:
            return not run.record.full_refresh
        return most is None or seconds <= most


def _would_overlap(backlog: Backlog, run: Run, job: Job) -> bool:
    if not backlog.admitted:
        return False
    if run.backfill_id is None:
        return True
    if any(other.backfill_id != run.backfill_id for other in backlog.admitted.values()):
        return True
    # The runs of one backfill may overlap. But they stop coming in while another run waits for
    # the job to be free, since it never would be until the whole backfill was over.
    rivals = chain(backlog.others.values(), backlog.unattended.values() if job.live else ())
    return any(other.backfill_id is None and not other.awaits_turn for other in rivals)


def is_metered(run: Run, job: Job) -> bool:
    """A cascade passes the limits, because it is part of a build that was admitted already."""
    return job.policy.metered and run.record.trigger != "cascade"


def used_milliseconds(ledger: Ledger, now: datetime) -> int:
    expired = bisect_right(ledger.times, now - DAY)
    before = ledger.totals[expired - 1] if expired else ledger.dropped
    return ledger.totals[-1] - before if ledger.totals else 0


def capacity_wait(ledger: Ledger, allowance_seconds: int | None, now: datetime) -> Wait | None:
    if allowance_seconds is None or used_milliseconds(ledger, now) < allowance_seconds * 1000:
        return None
    if allowance_seconds == 0:
        return Wait("capacity", "Daily capacity exhausted")
    # Capacity returns when enough old charges have expired to bring use below the allowance.
    charge = bisect_right(ledger.totals, ledger.totals[-1] - allowance_seconds * 1000)
    at = ledger.times[charge] + DAY
    return Wait("capacity", f"Daily capacity exhausted — resumes ~{clock_text(at)}", at)


def _window_wait(settings: OrgSettings, now: datetime) -> Wait | None:
    window = settings.build_window
    if window is None:
        return None
    start, end = (
        timedelta(hours=int(window[edge][:2]), minutes=int(window[edge][3:]))
        for edge in ("start", "end")
    )
    since_opening = (now - midnight(now) - start) % DAY
    if since_opening < (end - start) % DAY:
        return None
    message = f"Outside the build window — opens {window['start']}"
    return Wait("window", message, now - since_opening + DAY)
