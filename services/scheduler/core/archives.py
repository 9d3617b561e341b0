"""An archive's window, and which run has already taken it."""

from datetime import datetime
from hashlib import blake2b

from msgspec import json

from ....events.definitions import Policy
from ....events.zones import date_at, midnight_before
from . import stored
from .state import Job, Org, Run


def cutoff_at(policy: Policy, run: Run, now: datetime) -> datetime | None:
    """None for a job that is not an archive. A step's days are its pipeline's."""
    if policy.keep_days is None:
        return None
    return midnight_before(now, run.record.timezone, days_later=-policy.keep_days)


def window_of(job: Job, run: Run, cutoff: datetime | None) -> str | None:
    if cutoff is None:
        return None
    window = f"{date_at(cutoff, run.record.timezone)}/{job.policy.archive_scope}"
    # With other parameters, the same condition picks other rows.
    if params := stored.fields_of(job).params | (run.record.params or {}):
        window += f"/{blake2b(json.encode(params, order='sorted'), digest_size=8).hexdigest()}"
    return window


def taken_by(org: Org, job: Job, window: str | None) -> str | None:
    """The id of the run that has archived this window, or that has been admitted to do so."""
    for done, run_id in job.windows:
        if done == window:
            return run_id
    admitted = org.backlogs[job.id].admitted
    return min((run_id for run_id, run in admitted.items() if run.window == window), default=None)
