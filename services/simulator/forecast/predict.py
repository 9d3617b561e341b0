"""Makes a forecast from a state. It does no I/O, and can keep a core busy for some seconds."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from ....events.records import RunStatus, Skip
from ....events.schedule_words import cron_words
from ...scheduler.core.partition import Partition
from .difference import changes
from .future import Durations, Future, OutOfBudget
from .records import Difference, Forecast, ForecastRun, Rejected, Skips, Waiting

MAX_HOURS = 24 * 31
# A run that waits for nothing takes five events.
MAX_EVENTS = 150_000
MAX_RUNS = 25_000

Commands = Sequence[Mapping[str, Any]]


def predict(
    present: Partition,
    org: str,
    start: datetime,
    *,
    hours: float = 24,
    durations: Durations | None = None,
    proposed: Commands | None = None,
) -> Forecast:
    """`start` is a whole second. `proposed` commands go first. `present` is left as it is."""
    end = start + timedelta(hours=hours)
    plain, _ = _play(present, org, start, end, durations or {}, ())
    if proposed is None:
        return plain
    changed, rejected = _play(present, org, start, end, durations or {}, proposed)
    common_end = min(plain.end, changed.end)
    changed.difference = Difference(
        end=common_end,
        changes=changes(plain, changed, common_end if common_end < end else None),
        rejected=rejected,
        capacity_exhausted_at_before=plain.capacity_exhausted_at,
    )
    return changed


def _play(
    present: Partition,
    org: str,
    start: datetime,
    end: datetime,
    durations: Durations,
    commands: Commands,
) -> tuple[Forecast, list[Rejected]]:
    future = Future(present, org, start, durations, MAX_EVENTS + 3 * len(commands))
    forecast = Forecast(org=org, start=start, end=end)
    try:
        future.flush()
        for command in commands:
            future.send({**command, "org": org})
        future.run_until(end)
    except OutOfBudget:
        forecast.end, forecast.cut_short = future.now, True
    journal = future.journal
    existing = present.orgs[org].runs if org in present.orgs else {}
    histories = {run_id: [run.record] for run_id, run in existing.items()}
    for record in journal.statuses:
        histories.setdefault(record.run_id, []).append(record)
    if left_out := next(islice(histories.values(), MAX_RUNS, None), None):
        forecast.end, forecast.cut_short = max(start, left_out[0].created_at), True
    forecast.runs = [
        _run(history, histories, forecast.end, exists=run_id in existing)
        for run_id, history in islice(histories.items(), MAX_RUNS)
    ]
    forecast.skips = _counted(skip for skip in journal.skips if skip.at <= forecast.end)
    forecast.capacity_exhausted = [
        span for span in future.exhaustions if span.since <= forecast.end
    ]
    if forecast.capacity_exhausted:
        forecast.capacity_exhausted_at = forecast.capacity_exhausted[0].since
    forecast.guessed_jobs = sorted(future.guessed_jobs)
    jobs = future.core.orgs[org].jobs if org in future.core.orgs else {}
    for job_id in sorted({run.job_id for run in forecast.runs if run.scheduled_for} & jobs.keys()):
        if (policy := jobs[job_id].policy).calendar:
            forecast.calendars[job_id] = cron_words(
                policy.cron or policy.full_cron, policy.calendar
            )
    refused = (result for result in journal.results if not result.ok)
    return forecast, [Rejected(each.type, each.job_id, each.code, each.message) for each in refused]


def _run(
    history: list[RunStatus],
    histories: Mapping[str, list[RunStatus]],
    end: datetime,
    *,
    exists: bool,
) -> ForecastRun:
    history = [record for record in history if record.updated_at <= end] or history[:1]
    last, waits = history[-1], _waits(history)
    longest = max(waits, key=lambda wait: (wait.until or end) - wait.since, default=None)
    return ForecastRun(
        job_id=last.job_id,
        run_id=last.run_id if exists else None,
        trigger=last.trigger,
        full_refresh=last.full_refresh,
        scheduled_for=last.scheduled_for,
        created_at=last.created_at,
        started_at=last.started_at,
        finished_at=last.finished_at,
        status=last.status,
        error=last.error,
        wait_reason=longest.reason if longest else None,
        wait_message=longest.message if longest else None,
        waits=waits,
        pipeline=histories[last.pipeline_run_id][0].job_id if last.pipeline_run_id else None,
    )


def _waits(history: list[RunStatus]) -> list[Waiting]:
    waits: list[Waiting] = []
    for record in history:
        if waits and waits[-1].until is None:
            if waits[-1].reason == record.wait_reason:
                waits[-1].message = record.wait_message or ""
                continue
            waits[-1].until = record.updated_at
        if record.wait_reason:
            waits.append(Waiting(record.wait_reason, record.wait_message or "", record.updated_at))
    return [wait for wait in waits if wait.until != wait.since]


def _counted(skips: Iterable[Skip]) -> list[Skips]:
    groups: dict[tuple[str, str], Skips] = {}
    for skip in skips:
        key = skip.job_id, skip.reason
        groups.setdefault(key, Skips(skip.job_id, skip.reason, skip.at)).count += 1
    return list(groups.values())
