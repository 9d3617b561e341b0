"""`ontick restore`: fills an empty cluster from a backup."""

import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from ..options import count, folder, settings_of
from ..output import counted, progress_printer, say
from .backup import described


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=folder, metavar="DIR", help="a folder made by ontick backup")
    parser.add_argument(
        "--partitions",
        type=_partitions,
        metavar="N",
        help="of every topic (default: the partitions setting if it is given, else the backup's)",
    )
    parser.add_argument(
        "--no-tokens",
        action="store_true",
        help="leave out the API tokens, and PostgreSQL with them",
    )
    parser.add_argument(
        "--check", action="store_true", help="only check that the backup is whole; needs no server"
    )


def run(args: Namespace) -> int:
    from ...backup.restore import check_backup, restore_backup

    if args.check:
        say(f"{described(check_backup(args.folder, progress_printer()))} It is whole.")
        return 0
    began, settings = time.monotonic(), settings_of(args)
    configured = settings.partitions if "partitions" in settings.model_fields_set else None
    manifest, partitions = restore_backup(
        settings,
        args.folder,
        partitions=args.partitions or configured,
        tokens=not args.no_tokens,
        on_progress=progress_printer(),
    )
    say(described(manifest))
    say(
        f"Restored it to {counted(partitions, 'partition')} at {settings.kafka} in "
        f"{time.monotonic() - began:.1f} s. Start ontick: the projector makes the views again."
    )
    return 0


def _partitions(text: str) -> int:
    if count(text) > 1024:
        raise ArgumentTypeError("must be from 1 to 1024")
    return int(text)
