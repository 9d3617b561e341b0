"""`ontick resume`: lets paused jobs fire again."""

from argparse import ArgumentParser, Namespace

from ..options import add_jobs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--no-catch-up",
        action="store_true",
        help="forget what was missed during the pause, and cancel the runs that it held",
    )
    add_jobs(parser)


def run(args: Namespace) -> int:
    from ..sending import send_to_jobs

    return send_to_jobs(args, {"type": "job.resume", "catch_up": not args.no_catch_up}, "Resumed")
