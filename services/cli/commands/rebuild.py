"""`ontick rebuild`: makes the projections again from the events."""

import asyncio
import time
from argparse import ArgumentParser, Namespace

from ..options import settings_of
from ..output import counted, say, warn

_REPORT_SECONDS = 3


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="replace the projections even of another prefix"
    )


def run(args: Namespace) -> int:
    from ....projections.rebuild import rebuild

    began = reported = time.monotonic()

    def report(progress: str) -> None:
        nonlocal reported
        if time.monotonic() - reported >= _REPORT_SECONDS:
            reported = time.monotonic()
            warn(progress)

    events = asyncio.run(rebuild(settings_of(args), force=args.force, report=report))
    say(f"Rebuilt the views from {counted(events, 'event')} in {time.monotonic() - began:.1f} s.")
    return 0
