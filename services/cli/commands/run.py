"""`ontick run`: runs a job now."""

import asyncio
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from ....events.parameters import parameter_value
from ....infra.errors import OntickError
from ..options import add_starting, moment_as_written, settings_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help="the job's id")
    parser.add_argument(
        "--full-refresh", action="store_true", help="rebuild an incremental, merged or loaded table"
    )
    parser.add_argument(
        "--run-date", type=moment_as_written, metavar="TIME", help="the date to run it for"
    )
    parser.add_argument(
        "--run-date-end",
        type=moment_as_written,
        metavar="TIME",
        help="default: one slice after --run-date",
    )
    parser.add_argument(
        "--steps",
        action="extend",
        nargs="+",
        metavar="STEP",
        help="run only these of a pipeline's steps; spaces or commas separate them",
    )
    parser.add_argument(
        "--param",
        action="append",
        type=_parameter,
        metavar="NAME=VALUE",
        help="a parameter for this run, as JSON or else as text; may be repeated",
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
    if args.param:
        command["params"] = dict(args.param)
    if args.steps is not None:
        command["steps"] = [*dict.fromkeys(" ".join(args.steps).replace(",", " ").split())]
        # An unset shell variable must not be taken to mean every step.
        if not command["steps"]:
            raise OntickError("--steps names no step")
    return asyncio.run(start_runs(args, settings_of(args), command))


def _parameter(argument: str) -> tuple[str, Any]:
    name, equals, text = argument.partition("=")
    name = name.strip()
    if not (equals and name):
        raise ArgumentTypeError(f"{argument[:40]!r} is not NAME=VALUE")
    try:
        return name, parameter_value(text, lambda value: f"'{name}={value}'")
    except ValueError as error:
        raise ArgumentTypeError(f"{name}: {error}") from None
