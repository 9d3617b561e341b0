"""`ontick queue`: the unfinished runs in line order, with what each waits for."""

import asyncio
from argparse import ArgumentParser, Namespace
from typing import Any

from ..options import add_limit, add_reading, settings_of
from ..output import print_json, print_table, say, warn
from ..run_text import detail

_FIELDS = ("position", "run_id", "job_id", "status", "agent", "created_at", "wait_reason")
_COLUMNS = ("#", "run", "job", "status", "agent", "created (UTC)", "waits for", "detail")


def add_arguments(parser: ArgumentParser) -> None:
    add_limit(parser, 100)
    add_reading(parser)


def run(args: Namespace) -> int:
    limit = None if args.all else args.limit
    org, runs, total = asyncio.run(_read(args, limit))
    if args.json:
        print_json(runs)
    elif runs:
        print_table(_COLUMNS, ([*(run[field] for field in _FIELDS), detail(run)] for run in runs))
    else:
        say(f"Nothing is waiting or running in org {org}.")
    if len(runs) == limit and total > limit:
        warn(f"These are the first {limit:,} of {total:,}; --limit N or --all shows more.")
    return 0


async def _read(args: Namespace, limit: int | None) -> tuple[str, list[dict[str, Any]], int]:
    from ....projections import reads
    from ..reading import fresh_database

    settings = settings_of(args)
    async with fresh_database(settings) as connection:
        runs = await reads.queue(connection, settings.org, limit=limit)
        counts = await reads.queue_counts(connection, settings.org)
    return settings.org, runs, sum(row["runs"] for row in counts)
