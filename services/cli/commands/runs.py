"""`ontick runs`: lists runs, newest first."""

import asyncio
from argparse import ArgumentParser, Namespace
from typing import Any, get_args

from ....events.records import Status
from ..options import add_limit, add_reading, settings_of
from ..output import print_json, print_table, say, warn
from ..run_text import detail, duration

_COLUMNS = ("run", "job", "status", "trigger", "run date", "started (UTC)", "took", "detail")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job", nargs="?", metavar="JOB", help="only this job's")
    parser.add_argument(
        "--status", choices=get_args(Status), metavar="STATUS", help=", ".join(get_args(Status))
    )
    add_limit(parser, 50)
    add_reading(parser)


def run(args: Namespace) -> int:
    limit = None if args.all else args.limit
    org, runs = asyncio.run(_read(args, limit and limit + 1))
    if args.json:
        print_json(runs[:limit])
    elif runs:
        print_table(_COLUMNS, map(_row, runs[:limit]))
    else:
        which = f"{args.status} runs" if args.status else "runs"
        say(f"No {which} of {args.job}." if args.job else f"No {which} in org {org}.")
    if limit and len(runs) > limit:
        warn(f"These are the newest {limit:,}; --limit N or --all shows more.")
    return 0


async def _read(args: Namespace, limit: int | None) -> tuple[str, list[dict[str, Any]]]:
    from ....projections import reads
    from ..reading import fresh_database, no_such_job

    settings = settings_of(args)
    org, job = settings.org, args.job
    async with fresh_database(settings) as connection:
        runs = await reads.runs(connection, org, job_id=job, status=args.status, limit=limit)
        # A deleted job still has its changes, and its history.
        if job and not runs and not await reads.journal(connection, "job_changes", org, job_id=job):
            raise await no_such_job(connection, org, job)
    return org, runs


def _row(run: dict[str, Any]) -> list[object]:
    return [
        *(run[column] for column in ("run_id", "job_id", "status", "trigger")),
        f"{run['run_date']:%Y-%m-%d %H:%M}".removesuffix(" 00:00"),
        run["started_at"],
        duration(run["duration_seconds"]),
        detail(run),
    ]
