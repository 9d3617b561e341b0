"""`ontick apply`: saves what a project's files define."""

import asyncio
import gc
from argparse import ArgumentParser, Namespace

from ..options import add_sending
from ..project_options import add_project


def add_arguments(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument(
        "--dry-run", action="store_true", help="check the files and say what would change"
    )
    parser.add_argument(
        "--prune",
        action="store_true",
        help="also delete the jobs, queries and agents that the files' lists leave out",
    )
    add_sending(parser)


def run(args: Namespace) -> int:
    from ..applying import apply, read

    # A big file makes millions of objects that all live to the end, so collecting is wasted time.
    gc.disable()
    try:
        # The files are read before the event loop starts, because it would delay a Ctrl-C.
        return asyncio.run(apply(args, *read(args)))
    finally:
        gc.enable()
