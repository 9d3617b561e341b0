"""`ontick rebuild`: makes the projections again from the events."""

import asyncio
import time
from argparse import ArgumentParser, Namespace

from ..options import settings_of
from ..output import counted, progress_printer, say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="replace the projections even of another prefix"
    )


def run(args: Namespace) -> int:
    from ....projections.rebuild import rebuild

    began, report = time.monotonic(), progress_printer()
    events = asyncio.run(rebuild(settings_of(args), force=args.force, report=report))
    say(f"Rebuilt the views from {counted(events, 'event')} in {time.monotonic() - began:.1f} s.")
    return 0
