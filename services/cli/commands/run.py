"""`ontick run`: runs a job now."""

import asyncio
from argparse import ArgumentParser, Namespace

from ....infra.errors import OntickError
from ..options import add_starting, moment, settings_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help="the job's id")
    parser.add_argument(
        "--full-refresh", action="store_true", help="rebuild an incremental table in full"
    )
    parser.add_argument("--run-date", type=moment, metavar="TIME", help="the date to run it for")
    parser.add_argument(
        "--run-date-end", type=moment, metavar="TIME", help="default: one slice after --run-date"
    )
    parser.add_argument(
        "--steps",
        action="extend",
        nargs="+",
        metavar="STEP",
        help="run only these of a pipeline's steps; spaces or commas separate them",
    )
    add_starting(parser)


def run(args: Namespace) -> int:
    from ..sending import start_runs

    command = {
        "type": "job.run",
        "job_id": args.job,
        "full_refresh": args.full_refresh,
        "run_date": args.run_date,
        "run_date_end": args.run_date_end,
    }
    if args.steps is not None:
        command["steps"] = [*dict.fromkeys(" ".join(args.steps).replace(",", " ").split())]
        # An unset shell variable must not be taken to mean every step.
        if not command["steps"]:
            raise OntickError("--steps names no step")
    return asyncio.run(start_runs(args, settings_of(args), command))
