"""`ontick apply`: saves what a file defines."""

import asyncio
import gc
from argparse import ArgumentParser, Namespace

from ..options import add_sending


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="JSON or YAML; - is standard input")
    parser.add_argument(
        "--dry-run", action="store_true", help="check the file and say what would change"
    )
    parser.add_argument(
        "--prune",
        action="store_true",
        help="also delete the jobs, queries and agents that the file's lists leave out",
    )
    add_sending(parser)


def run(args: Namespace) -> int:
    from ..applying import apply, read

    # A big file makes millions of objects that live to the end, and looking them over is wasted.
    gc.disable()
    try:
        # Read outside the event loop, which would hold up a Ctrl-C until the file was done.
        return asyncio.run(apply(args, *read(args)))
    finally:
        gc.enable()
