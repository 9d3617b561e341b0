"""`ontick rerun`: a new manual run with an earlier run's dates."""

import asyncio
from argparse import ArgumentParser, Namespace

from ....infra.errors import OntickError
from ..options import add_starting, settings_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_id", metavar="RUN", help="the run's id, as `ontick runs` shows it")
    add_starting(parser)


def run(args: Namespace) -> int:
    return asyncio.run(_rerun(args))


async def _rerun(args: Namespace) -> int:
    from ....events.jobs import DATED_KINDS
    from ....projections import reads
    from ..reading import fresh_database
    from ..sending import start_runs

    settings = settings_of(args)
    async with fresh_database(settings) as connection:
        earlier = await reads.run(connection, settings.org, args.run_id)
    if earlier is None:
        raise OntickError(
            f"there is no run {args.run_id!r} in org {settings.org}; `ontick runs` lists their ids"
        )
    dates = ("run_date", "run_date_end") if earlier["kind"] in DATED_KINDS else ()
    command = {field: earlier[field] for field in ("job_id", "full_refresh", *dates)}
    return await start_runs(args, settings, {"type": "job.run", **command})
