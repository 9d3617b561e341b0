"""What a proposed file would change: the runs that are added, gone, or at another time."""

from collections import Counter
from collections.abc import Hashable
from datetime import datetime

from .records import Change, Forecast, ForecastRun


def changes(before: Forecast, after: Forecast, cut_at: datetime | None) -> list[Change]:
    """If a forecast was cut short, nothing from `cut_at` on counts as a difference."""
    old, new = _by_identity(before, cut_at), _by_identity(after, cut_at)
    found = []
    for key, run in sorted((old | new).items(), key=lambda item: item[1].created_at):
        if _fate(old.get(key), cut_at) != _fate(new.get(key), cut_at):
            found.append(Change(run.job_id, old.get(key), new.get(key)))
    return found


def _by_identity(forecast: Forecast, cut_at: datetime | None) -> dict[Hashable, ForecastRun]:
    """A run is known by its id, else by its occurrence, else as its job's nth of that trigger."""
    seen: Counter[Hashable] = Counter()
    runs: dict[Hashable, ForecastRun] = {}
    for run in forecast.runs:
        if cut_at is None or run.created_at < cut_at:
            origin = run.pipeline or run.scheduled_for
            kind = run.run_id or (run.job_id, run.trigger, origin, run.full_refresh)
            seen[kind] += 1
            runs[kind, seen[kind]] = run
    return runs


def _fate(run: ForecastRun | None, cut_at: datetime | None) -> Hashable:
    if run is None:
        return None
    started_at, finished_at = (
        at if at and (cut_at is None or at < cut_at) else None
        for at in (run.started_at, run.finished_at)
    )
    # A run that never starts in either forecast still differs if it waits for something else.
    waiting = run.wait_reason if cut_at is None and started_at is None else None
    return started_at, finished_at, finished_at and run.status, waiting
