"""Sends commands and reports their results."""

import asyncio
from argparse import Namespace
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from ...events.records import Result, RunStatus
from ...infra.errors import Unreachable
from ...infra.settings import Settings
from ...infra.topics import admin_client
from ..client import Client
from .options import settings_of
from .output import counted, print_json, say, warn
from .run_text import run_dates
from .waiting import wait_for_runs

_PROBE_SECONDS = 3


def send_to_jobs(args: Namespace, command: dict[str, Any], done: str) -> int:
    """Sends the command for each job named, and prints `done` for those that accept it."""
    commands = [command | {"job_id": job_id} for job_id in dict.fromkeys(args.jobs)]

    async def send() -> list[Result]:
        async with Client(settings_of(args)) as client:
            return await client.send_all(commands, timeout=args.timeout)

    results = asyncio.run(send())
    return max(report(args, each, lambda result: f"{done} {result.job_id}.") for each in results)


def report(args: Namespace, result: Result, success: Callable[[Result], str]) -> int:
    if args.json:
        print_json(result, indent=False)
    elif result.ok:
        say(success(result))
    if not result.ok:
        warn(f"Rejected ({result.code}): {result.message}")
    return 0 if result.ok else 1


async def start_runs(args: Namespace, settings: Settings, command: dict[str, Any]) -> int:
    backfill = command["type"] == "job.backfill"
    async with Client(settings) as client:
        if not args.wait and (args.json or not backfill):
            return report(args, await client.send(command, timeout=args.timeout), _created)
        # Statuses are followed first, because a quick run can end before the result is read.
        # They are the whole org's, because a pipeline's steps are runs of other jobs.
        async with client.statuses() as statuses:
            result = await client.send(command, timeout=args.timeout)
            if not result.ok:
                return report(args, result, _created)
            tell = warn if args.wait else say
            tell(_created(result))
            run_ids, seen = set(result.run_ids), []
            async with noting_outages(settings):
                if backfill:
                    seen = await _until_each_is_seen(statuses, run_ids)
                    tell(_dates_covered([run for run in seen if run.run_id in run_ids]))
                if not args.wait:
                    return 0
                replayed = _chain(seen, statuses)
                return await wait_for_runs(args, replayed, run_ids, backfill=backfill)


def _created(result: Result) -> str:
    runs = result.run_ids
    what = f"run {runs[0]}" if len(runs) == 1 else counted(len(runs), "run")
    return f"Created {what} of {result.job_id}."


async def _until_each_is_seen(
    statuses: AsyncIterator[RunStatus], run_ids: set[str]
) -> list[RunStatus]:
    """A run's first status is committed with the result, and has the dates that it was given."""
    seen, unseen = [], set(run_ids)
    while unseen:
        run = await anext(statuses)
        unseen.discard(run.run_id)
        if run.run_id in run_ids or run.pipeline_run_id in run_ids:
            seen.append(run)
    return seen


def _dates_covered(runs: list[RunStatus]) -> str:
    first, last = min(run.run_date for run in runs), max(run.run_date for run in runs)
    zone = runs[0].timezone
    if end := max((run.run_date_end for run in runs if run.run_date_end), default=None):
        start_text, end_text = run_dates(zone, first), run_dates(zone, end)
        return f"The slices cover {start_text} up to, but not including, {end_text}."
    if first == last:
        return f"The run date is {run_dates(zone, first)}."
    return f"The run dates are {run_dates(zone, first, last)}."


async def _chain(
    seen: list[RunStatus], statuses: AsyncIterator[RunStatus]
) -> AsyncIterator[RunStatus]:
    for run in seen:
        yield run
    async for run in statuses:
        yield run


@asynccontextmanager
async def noting_outages(settings: Settings) -> AsyncIterator[None]:
    """Warns while Kafka is down, because a stream of statuses then just goes quiet."""

    async def probe() -> None:
        down = False
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            try:
                async with admin_client(settings):
                    if down:
                        warn("Kafka is back.")
                    down = False
            except Unreachable as error:
                if not down:
                    warn(f"warning: {error}; still waiting")
                down = True

    task = asyncio.create_task(probe())
    try:
        yield
    finally:
        task.cancel()
