"""`ontick watch`: prints each change to a run as it happens."""

import asyncio
from argparse import ArgumentParser, Namespace

from msgspec.structs import asdict

from ..options import add_reading, settings_of
from ..output import plain, print_json, say, warn
from ..run_text import detail


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job", nargs="?", metavar="JOB", help="only this job's runs")
    add_reading(parser)


def run(args: Namespace) -> int:
    asyncio.run(_watch(args))
    return 0


async def _watch(args: Namespace) -> None:
    from ...client import Client
    from ..sending import noting_outages

    settings = settings_of(args)
    async with (
        Client(settings) as client,
        client.statuses(job_id=args.job) as statuses,
        noting_outages(settings),
    ):
        warn(f"Watching {args.job or 'every job'} in org {client.org}. Times are UTC.")
        async for run in statuses:
            if args.json:
                print_json(run, indent=False)
            else:
                head = f"{run.updated_at:%H:%M:%S}  {run.run_id}  {run.job_id:<24}  {run.status:<9}"
                say(plain(f"{head}  {detail(asdict(run))}".rstrip()))
