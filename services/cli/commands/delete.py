"""`ontick delete`: deletes jobs and cancels their unfinished runs. Their history stays."""

from argparse import ArgumentParser, Namespace

from ..options import add_jobs


def add_arguments(parser: ArgumentParser) -> None:
    add_jobs(parser)


def run(args: Namespace) -> int:
    from ..sending import send_to_jobs

    return send_to_jobs(args, {"type": "job.delete"}, "Deleted")
