"""`ontick cancel`: cancels one run, or every unfinished run of a job."""

import asyncio
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ..options import add_sending, settings_of
from ..output import counted

if TYPE_CHECKING:
    from ....events.records import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("target", metavar="RUN_OR_JOB", help="an unfinished run's id, or a job's")
    add_sending(parser)


def run(args: Namespace) -> int:
    from ..sending import report

    return report(args, asyncio.run(_cancel(args)), _canceled)


async def _cancel(args: Namespace) -> "Result":
    from ...client import Client

    # The scheduler is asked which it is, so that cancelling works with PostgreSQL down.
    async with Client(settings_of(args)) as client:
        for noun in ("run", "job"):
            command = {"type": f"{noun}.cancel", f"{noun}_id": args.target}
            result = await client.send(command, timeout=args.timeout)
            if result.code not in ("not_found", "invalid"):
                return result
    result.code = "not_found"
    result.message = f"{args.target!r} is neither an unfinished run nor a job of org {client.org}"
    return result


def _canceled(result: "Result") -> str:
    runs = result.run_ids
    if not runs:
        return f"{result.job_id} has no unfinished run."
    what = f"run {runs[0]}" if len(runs) == 1 else counted(len(runs), "run")
    return f"Canceling {what}. One that has started ends once its worker has stopped it."
