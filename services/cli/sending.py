"""Sends commands and reports their results, or the end of the runs that they made."""

import asyncio
from argparse import Namespace
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import msgspec

from ...events.records import ENDED, Result, RunStatus
from ...infra.errors import Unreachable
from ...infra.settings import Settings
from ...infra.topics import admin_client
from ..client import Client
from .options import settings_of
from .output import counted, print_json, say, warn
from .run_text import detail, duration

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
    async with Client(settings) as client:
        if not args.wait:
            return report(args, await client.send(command, timeout=args.timeout), _created)
        # Followed first, because a quick run can end before the command's result is read.
        async with client.statuses(job_id=command["job_id"]) as statuses:
            result = await client.send(command, timeout=args.timeout)
            if not result.ok:
                return report(args, result, _created)
            warn(_created(result))
            async with noting_outages(settings):
                return await _wait(args, statuses, set(result.run_ids))


def _created(result: Result) -> str:
    runs = result.run_ids
    what = f"run {runs[0]}" if len(runs) == 1 else counted(len(runs), "run")
    return f"Created {what} of {result.job_id}."


async def _wait(args: Namespace, statuses: AsyncIterator[RunStatus], unfinished: set[str]) -> int:
    status = 0
    while unfinished:
        run = await anext(statuses)
        if run.run_id not in unfinished:
            continue
        if run.status not in ENDED:
            # A backfill's runs all wait for one another, which is not news.
            waits = run.wait_reason and (len(unfinished) == 1 or run.wait_reason != "overlap")
            if waits or run.status == "running":
                warn(f"Run {run.run_id} is {run.status}{_after_colon(run)}")
            continue
        unfinished.remove(run.run_id)
        status |= run.status in ("failed", "canceled")
        if args.json:
            print_json(run, indent=False)
        else:
            took = "" if run.duration_seconds is None else f" in {duration(run.duration_seconds)}"
            outcome = f": {run.error}" if run.error else _after_colon(run)
            say(f"Run {run.run_id} of {run.job_id} {run.status}{took}{outcome}")
    return status


def _after_colon(run: RunStatus) -> str:
    text = detail(msgspec.structs.asdict(run))
    return f": {text}" if text else "."


@asynccontextmanager
async def noting_outages(settings: Settings) -> AsyncIterator[None]:
    """A stream of statuses rides out Kafka's absence in silence, which looks like idleness."""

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
