"""A forecast, cut down to what the console draws. Positions are percentages of its span."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ...events.records import WaitReason
from ...events.times import EPOCH, HOUR, MINUTE
from ..simulator.forecast import Forecast, ForecastRun

_LANES = 14
_BARS = 96
# Nothing is drawn narrower than this, and closer marks are joined.
_FINEST = 0.2


class Span(NamedTuple):
    left: float
    right: float


class Lane(NamedTuple):
    job_id: str
    runs: int
    first_start: datetime | None
    # Why the first run that fails or is held up does so.
    trouble: str | None
    # By the class that they are drawn in, the lowest layer first.
    spans: dict[str, list[Span]]


class Timeline(NamedTuple):
    start: datetime
    end: datetime
    cut_short: bool
    capacity_exhausted_at: datetime | None
    exhausted: list[Span]
    ticks: list[tuple[float, datetime]]
    # How many runs start in each equal part of it.
    starts: list[int]
    jobs: int
    guessed_jobs: int
    waits: list[tuple[WaitReason, int]]
    lanes: list[Lane]


def timeline_of(forecast: Forecast) -> Timeline:
    by_job: dict[str, list[ForecastRun]] = {}
    starts = [0] * _BARS
    for run in forecast.runs:
        by_job.setdefault(run.job_id, []).append(run)
        if run.started_at and run.started_at >= forecast.start:
            starts[min(_BARS - 1, int(_place(forecast, run.started_at) / 100 * _BARS))] += 1
    # Jobs in trouble come first; the sort is stable, so the rest are in order of their first run.
    shown = sorted(by_job.values(), key=lambda runs: not _trouble(runs))[:_LANES]
    return Timeline(
        start=forecast.start,
        end=forecast.end,
        cut_short=forecast.cut_short,
        capacity_exhausted_at=forecast.capacity_exhausted_at,
        exhausted=_spans(
            forecast, [(each.since, each.until) for each in forecast.capacity_exhausted]
        ),
        ticks=_ticks(forecast),
        starts=starts,
        jobs=len(by_job),
        guessed_jobs=len(by_job.keys() & set(forecast.guessed_jobs)),
        waits=Counter(run.wait_reason for run in forecast.runs if run.wait_reason).most_common(),
        lanes=[_lane(forecast, runs) for runs in shown],
    )


def _trouble(runs: list[ForecastRun]) -> str | None:
    """A wait of under a minute for a slot, or for the previous run, does not count."""
    for run in runs:
        if run.error:
            return run.error
        if any(wait.until is None or wait.until - wait.since >= MINUTE for wait in run.waits):
            return run.wait_message
    return None


def _lane(forecast: Forecast, runs: list[ForecastRun]) -> Lane:
    started = [(run.started_at, run.finished_at) for run in runs if run.started_at]
    times: dict[str, Sequence[tuple[datetime, datetime | None]]] = {
        "waiting": [(wait.since, wait.until) for run in runs for wait in run.waits],
        "running": started,
        "failed": [(at, at) for run in runs if run.status == "failed" and (at := run.finished_at)],
    }
    return Lane(
        job_id=runs[0].job_id,
        runs=len(runs),
        first_start=min((at for at, _ in started), default=None),
        trouble=_trouble(runs),
        spans={name: _spans(forecast, each) for name, each in times.items()},
    )


def _spans(forecast: Forecast, times: Sequence[tuple[datetime, datetime | None]]) -> list[Span]:
    joined: list[Span] = []
    for since, until in sorted(times, key=lambda pair: pair[0]):
        left = min(_place(forecast, since), 100 - _FINEST)
        right = max(_place(forecast, until or forecast.end), left + _FINEST)
        if joined and left <= joined[-1].right + _FINEST / 2:
            joined[-1] = Span(joined[-1].left, max(right, joined[-1].right))
        else:
            joined.append(Span(left, right))
    return joined


def _place(forecast: Forecast, at: datetime) -> float:
    return min(
        100, max(0, (at - forecast.start) / max(MINUTE, forecast.end - forecast.start) * 100)
    )


def _ticks(forecast: Forecast) -> list[tuple[float, datetime]]:
    steps = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 24 * HOUR)
    step = next((each for each in steps if forecast.end - forecast.start <= 9 * each), steps[-1])
    first = forecast.start + (EPOCH - forecast.start) % step
    times = (first + step * count for count in range(9))
    return [(_place(forecast, at), at) for at in times if at < forecast.end]
