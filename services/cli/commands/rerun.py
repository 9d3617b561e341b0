"""`ontick rerun`: a new manual run with an earlier run's dates."""

import asyncio
from argparse import ArgumentParser, Namespace
from typing import Any

from ....events.records import ENDED
from ....events.reruns import finish_command, is_done, rerun_command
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
            _check_can_be_finished(earlier, steps)
            command = finish_command(earlier, steps)
    return await start_runs(args, settings, command)


def _check_can_be_finished(run: dict[str, Any], steps: list[dict[str, Any]]) -> None:
    name = f"run {run['run_id']}"
    if pipeline_run := run["pipeline_run_id"]:
        raise OntickError(
            f"{name} is a step; for its pipeline: ontick rerun {pipeline_run} --failed"
        )
    if run["status"] not in ENDED:
        raise OntickError(f"{name} has not ended: it is {run['status']}")
    if is_done(run) or (steps and all(map(is_done, steps))):
        raise OntickError(f"nothing in {name} failed; without --failed, all of it runs again")
