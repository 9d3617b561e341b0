"""`ontick jobs`: lists an org's jobs."""

import asyncio
from argparse import ArgumentParser, Namespace
from typing import Any, get_args

from ....events.records import Kind
from ..options import add_reading, settings_of
from ..output import print_json, print_table, say, shorten

_COLUMNS = ("job", "kind", "cron", "next run", "last run (UTC)", "last status", "owner", "note")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("search", nargs="?", metavar="TEXT", help="words of the id or the name")
    parser.add_argument("--kind", choices=get_args(Kind), metavar="KIND", help="only this kind")
    add_reading(parser)


def run(args: Namespace) -> int:
    org, jobs = asyncio.run(_read(args))
    if args.json:
        print_json(jobs)
    elif jobs:
        print_table(_COLUMNS, map(_row, jobs))
    elif args.search or args.kind:
        say(f"No job in org {org} matches.")
    else:
        say(f"No jobs in org {org}. `ontick apply FILE` saves some.")
    return 0


async def _read(args: Namespace) -> tuple[str, list[dict[str, Any]]]:
    from ....projections import reads
    from ..reading import fresh_database

    settings = settings_of(args)
    async with fresh_database(settings) as connection:
        jobs = await reads.jobs(connection, settings.org, kind=args.kind, search=args.search)
    return settings.org, jobs


def _row(job: dict[str, Any]) -> list[object]:
    notes = (
        # The expression alone would mislead.
        job["calendar"] and job["cron"] and job["schedule_text"],
        job["failing"] and "failing",
        job["validation_error"] and f"invalid: {shorten(job['validation_error'])}",
        job["next_full_run_at"] and f"next full run {job['next_full_run_text']}",
    )
    return [
        job["job_id"],
        job["kind"],
        shorten(job["cron"], 40),
        *(job[column] for column in ("next_run_text", "last_run_at", "last_status", "owner")),
        "; ".join(note for note in notes if note),
    ]
