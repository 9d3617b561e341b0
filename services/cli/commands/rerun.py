"""`ontick rerun`: a new manual run with an earlier run's dates."""

import asyncio
from argparse import ArgumentParser, Namespace
from typing import Any

from ....events.records import ENDED
from ....infra.errors import OntickError
from ..options import add_starting, settings_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_id", metavar="RUN", help="the run's id, as `ontick runs` shows it")
    parser.add_argument(
        "--failed", action="store_true", help="run only the pipeline's steps that did not succeed"
    )
    add_starting(parser)


def run(args: Namespace) -> int:
    return asyncio.run(_rerun(args))


async def _rerun(args: Namespace) -> int:
    from ....events.commands import rerun_command
    from ....projections import reads
    from ..reading import fresh_database
    from ..sending import start_runs

    settings = settings_of(args)
    async with fresh_database(settings) as connection:
        earlier = await reads.run(connection, settings.org, args.run_id)
        if earlier is None:
            raise OntickError(
                f"there is no run {args.run_id!r} in org {settings.org}; "
                "`ontick runs` lists their ids"
            )
        command = rerun_command(earlier)
        if args.failed:
            steps = await reads.steps(connection, settings.org, args.run_id)
            command |= _unsuccessful_part(earlier, steps)
    return await start_runs(args, settings, command)


def _unsuccessful_part(run: dict[str, Any], steps: list[dict[str, Any]]) -> dict[str, Any]:
    name = f"run {run['run_id']}"
    if pipeline_run := run["pipeline_run_id"]:
        raise OntickError(
            f"{name} is a step; for its pipeline: ontick rerun {pipeline_run} --failed"
        )
    if run["status"] not in ENDED:
        raise OntickError(f"{name} has not ended: it is {run['status']}")
    left = [step["job_id"] for step in steps if not _is_done(step)]
    if _is_done(run) or (steps and not left):
        raise OntickError(f"nothing in {name} failed; without --failed, all of it runs again")
    # A run with no steps is not a pipeline's, or ended before it started. It is repeated whole.
    return {"steps": left} if left else {}


def _is_done(run: dict[str, Any]) -> bool:
    return run["status"] == "succeeded" or run["duplicate_of"] is not None
