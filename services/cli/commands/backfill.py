"""`ontick backfill`: a run for each of a job's occurrences in a past range."""

import asyncio
from argparse import ArgumentParser, Namespace

from ....events.times import FOREVER, format_time
from ..options import add_starting, count, moment_as_written, settings_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help="the job's id")
    parser.add_argument(
        "--from",
        dest="start",
        type=moment_as_written,
        required=True,
        metavar="TIME",
        help="the first time",
    )
    parser.add_argument(
        "--to",
        type=moment_as_written,
        default=format_time(FOREVER),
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
