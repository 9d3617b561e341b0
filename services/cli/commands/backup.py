"""`ontick backup`: copies the log, and what else cannot be made again, to a folder."""

import time
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ..options import folder, settings_of
from ..output import counted, progress_printer, say

if TYPE_CHECKING:
    from ...backup.folder import BackupManifest


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=folder, metavar="DIR", help="a new folder, or an earlier backup to add to"
    )
    parser.add_argument(
        "--no-tokens",
        action="store_true",
        help="leave out the API tokens, and PostgreSQL with them",
    )


def run(args: Namespace) -> int:
    from ...backup.backup import back_up

    began = time.monotonic()
    manifest, new_records = back_up(
        settings_of(args), args.folder, tokens=not args.no_tokens, on_progress=progress_printer()
    )
    seconds = time.monotonic() - began
    say(f"Copied {counted(new_records, 'new record')} to {args.folder} in {seconds:.1f} s.")
    say(described(manifest))
    return 0


def described(manifest: "BackupManifest") -> str:
    events = sum(file.records for file in manifest.event_files())
    commands, notifications, tokens = (
        file.records if file else 0
        for file in (manifest.commands, manifest.notifications, manifest.tokens)
    )
    megabytes = sum(file.size for file in manifest.files()) / 1e6
    return (
        f"The backup of {manifest.taken_at:%Y-%m-%d %H:%M:%S} UTC ({megabytes:,.1f} MB) holds "
        f"{counted(events, 'record')} of the log, {counted(commands, 'undecided command')}, "
        f"{counted(notifications, 'open notification')} and {counted(tokens, 'token')}."
    )
