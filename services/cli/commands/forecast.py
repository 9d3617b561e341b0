"""`ontick forecast`: what will start when, what will wait and why, and when capacity runs out."""

import asyncio
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from typing import Any, TypeVar

from ....infra.errors import OntickError
from ....infra.settings import Settings
from ...manifest.dependencies import link
from ...manifest.items import refuse
from ...manifest.project import read_project
from ...simulator.forecast import MAX_HOURS, Forecast, ForecastRun, forecast_org
from ...simulator.forecast.records import Change, Difference
from ...simulator.workers import Behaviour
from ..applying import stored_if_known
from ..options import add_limit, add_reading, settings_of
from ..output import cell, counted, print_json, print_table, say, shorten, warn
from ..project_options import add_variables
from ..run_text import duration

Row = TypeVar("Row")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--hours", type=hours, default=24, metavar="N", help="how far to look (default: 24)"
    )
    parser.add_argument(
        "--with",
        dest="file",
        metavar="PATH",
        help="show what applying a file or folder would change",
    )
    add_variables(parser)
    parser.add_argument("--actor", help="who would apply it (default: ONTICK_ACTOR, else 'admin')")
    add_limit(parser, 100)
    add_reading(parser)


def hours(text: str) -> float:
    if not 0 < float(text) <= MAX_HOURS:
        raise ArgumentTypeError(f"must be above 0 and at most {MAX_HOURS}")
    return float(text)


def run(args: Namespace) -> int:
    settings = settings_of(args)
    proposed = None if args.file is None else _proposed(args, settings)
    forecast = asyncio.run(forecast_org(settings, settings.org, args.hours, proposed))
    limit = None if args.all else args.limit
    if args.json:
        print_json(forecast)
    else:
        say(f"Org {forecast.org}, from {cell(forecast.start)} to {cell(forecast.end)} UTC.\n")
        if forecast.difference:
            _print_difference(forecast.difference, limit)
        else:
            _print_runs(forecast, limit)
        _print_summary(forecast)
    return 1 if forecast.difference and forecast.difference.rejected else 0


def _proposed(args: Namespace, settings: Settings) -> list[dict[str, Any]]:
    file, org = args.file, settings.org
    project = read_project([file], org=org, var_files=args.var_file, variables=dict(args.var))
    stored = asyncio.run(stored_if_known(settings, project))
    linked = link(project.items, stored or {})
    refuse(linked.mistakes)
    commands = [item.command for item in linked.items]
    ours = [command for command in commands if command["org"] == org]
    if others := ", ".join(sorted({command["org"] for command in commands} - {org})):
        if not ours:
            raise OntickError(f"{file} has nothing for org {org}; use --org with one of {others}")
        warn(f"Only the part of {file} for org {org} is used, not that for {others}.")
    return ours


def _print_runs(forecast: Forecast, limit: int | None) -> None:
    runs = sorted(forecast.runs, key=lambda run: run.started_at or run.finished_at or forecast.end)
    if runs:
        print_table(
            ("starts (UTC)", "ends", "job", "trigger", "due", "detail"),
            (
                (
                    run.started_at,
                    run.finished_at,
                    run.job_id,
                    (f"step of {run.pipeline}" if run.pipeline else run.trigger)
                    + (", full" if run.full_refresh else ""),
                    run.scheduled_for or run.created_at,
                    _detail(run),
                )
                for run in _first(runs, limit)
            ),
        )
        say("")


def _print_difference(difference: Difference, limit: int | None) -> None:
    for each in difference.rejected:
        what = " ".join(filter(None, (each.type, each.job_id)))
        say(f"Would be rejected: {what} ({each.code}): {each.message}")
    changes = difference.changes
    if changes:
        print_table(
            ("change", "job", "due (UTC)", "would have started", "starts", "detail"),
            map(_change, _first(changes, limit)),
        )
    added, gone = sum(not each.before for each in changes), sum(not each.after for each in changes)
    counts = f"{added:,} added, {gone:,} removed, {len(changes) - added - gone:,} changed"
    say(f"\nRuns: {counts}." if changes else "The file changes no run in that time.")


def _change(change: Change) -> Sequence[object]:
    before, after = change.before, change.after
    run = after or before
    return (
        "changed" if before and after else "added" if after else "removed",
        change.job_id,
        run and (run.scheduled_for or run.created_at),
        before and before.started_at,
        after and after.started_at,
        after and _detail(after),
    )


def _detail(run: ForecastRun) -> str:
    parts = [
        f"waits {duration((wait.until - wait.since).total_seconds())}: {wait.message}"
        if wait.until
        else f"still waiting at the end: {wait.message}"
        for wait in run.waits[-3:]
    ]
    if run.finished_at and run.status != "succeeded":
        parts.append(f"{run.status}: {shorten(run.error)}" if run.error else run.status)
    return "; ".join(parts)


def _print_summary(forecast: Forecast) -> None:
    waiting = sum(bool(run.waits) for run in forecast.runs)
    failing = sum(run.status == "failed" for run in forecast.runs)
    say(f"{counted(len(forecast.runs), 'run')}: {waiting:,} will wait, and {failing:,} will fail.")
    for job_id, words in list(forecast.calendars.items())[:10]:
        say(f"{job_id}: {words}.")
    for skips in sorted(forecast.skips, key=lambda skips: -skips.count)[:10]:
        say(f"{skips.job_id} will be skipped {counted(skips.count, 'time')}: {skips.reason}.")
    if len(forecast.skips) > 10:
        say(f"--json lists {len(forecast.skips) - 10:,} more like these.")
    for span in forecast.capacity_exhausted[:3]:
        back = f", and is back at {cell(span.until)}" if span.until else ""
        say(f"Capacity runs out at {cell(span.since)}{back}.")
    if not forecast.capacity_exhausted:
        say("Capacity does not run out.")
    difference = forecast.difference
    if difference and difference.capacity_exhausted_at_before != forecast.capacity_exhausted_at:
        at = difference.capacity_exhausted_at_before
        say(f"Without the file, it {f'runs out at {cell(at)}' if at else 'does not run out'}.")
    if guessed := forecast.guessed_jobs:
        names = shorten(", ".join(guessed[:50]))
        say(f"With no success to go by, {Behaviour().seconds} s is assumed for: {names}")
    if forecast.cut_short or (difference and difference.end < forecast.end):
        end = difference.end if difference else forecast.end
        say(f"This forecast was cut short at {cell(end)}: there is too much to work out.")


def _first(rows: list[Row], limit: int | None) -> list[Row]:
    if limit is not None and len(rows) > limit:
        warn(f"These are the first {limit:,} of {len(rows):,}; --limit N or --all shows more.")
    return rows[:limit]
