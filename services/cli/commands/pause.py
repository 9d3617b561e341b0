"""`ontick pause`: stops jobs from firing, and holds their waiting scheduled runs."""

from argparse import ArgumentParser, Namespace

from ..options import add_jobs


def add_arguments(parser: ArgumentParser) -> None:
    add_jobs(parser)


def run(args: Namespace) -> int:
    from ..sending import send_to_jobs

    return send_to_jobs(args, {"type": "job.pause"}, "Paused")
