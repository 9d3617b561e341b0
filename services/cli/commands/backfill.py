"""`ontick backfill`: a run for each of a job's occurrences in a past range."""

import asyncio
from argparse import ArgumentParser, Namespace

from ....events.times import FOREVER
from ..options import add_starting, count, moment, settings_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help="the job's id")
    parser.add_argument(
        "--from", dest="start", type=moment, required=True, metavar="TIME", help="the first time"
    )
    parser.add_argument(
        "--to",
        type=_as_written,
        default=FOREVER,
        metavar="TIME",
        help="the last time; a bare date includes that day (default: now)",
    )
    parser.add_argument(
        "--parallel", type=count, metavar="N", help="how many dates run at once (default: 1)"
    )
    add_starting(parser)


def run(args: Namespace) -> int:
    from ..sending import start_runs

    command = {"type": "job.backfill", "job_id": args.job, "from": args.start, "to": args.to}
    if args.parallel:
        command["parallel"] = args.parallel
    return asyncio.run(start_runs(args, settings_of(args), command))


def _as_written(text: str) -> str:
    """Checked, but left as text: here a bare date means that whole day, not its midnight."""
    moment(text)
    return text
