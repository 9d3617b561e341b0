"""The options that many commands share."""

import math
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ...events.times import parse_time
from ...events.zones import UNZONED
from ...infra.errors import OntickError

if TYPE_CHECKING:
    from ...infra.settings import Settings


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_org(parser: ArgumentParser) -> None:
    parser.add_argument("--org", help="the org (default: ONTICK_ORG, else 'default')")


def add_reading(parser: ArgumentParser) -> None:
    add_org(parser)
    add_json(parser)


def add_sending(parser: ArgumentParser) -> None:
    add_reading(parser)
    add_sender(parser)


def add_sender(parser: ArgumentParser) -> None:
    parser.add_argument("--actor", help="who is asking (default: ONTICK_ACTOR, else 'admin')")
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=30,
        metavar="SECONDS",
        help="how long to wait for the scheduler's answer (default: 30)",
    )


def add_starting(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--wait", action="store_true", help="wait for the end; exit with 1 on a failure or a cancel"
    )
    add_sending(parser)


def add_jobs(parser: ArgumentParser) -> None:
    parser.add_argument("jobs", nargs="+", metavar="JOB", help="a job's id")
    add_sending(parser)


def add_limit(parser: ArgumentParser, default: int) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--limit", type=count, default=default, metavar="N", help=f"most rows (default: {default})"
    )
    choice.add_argument("--all", action="store_true", help="every row")


def settings_of(args: Namespace) -> "Settings":
    """The settings, with --org and --actor on top."""
    # Pydantic is slow to import, and --help does not need it.
    from ...events.fields import ID
    from ...infra.settings import load_settings

    org, actor = getattr(args, "org", None), getattr(args, "actor", None)
    # A blank is most likely an unset shell variable, and must not fall back on the default.
    if org is not None and not ID.fullmatch(org):
        raise OntickError(f"--org: {org[:40]!r} is not an id: use 1 to 128 of A-Z a-z 0-9 _ . -")
    if actor is not None and not (actor.strip() and len(actor) <= 256):
        raise OntickError("--actor: must be 1 to 256 characters, and not blank")
    given = {"ONTICK_ORG": org, "ONTICK_ACTOR": actor}
    return load_settings(os.environ | {name: value for name, value in given.items() if value})


def local_moment(text: str) -> datetime:
    try:
        return parse_time(text, UNZONED)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def moment_as_written(text: str) -> str:
    """Checked, but left as text, because a time with no offset is in its job's zone."""
    local_moment(text)
    return text


def count(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise ArgumentTypeError(f"{text[:40]!r} is not a whole number from 1 to 999999999")
    return int(text)


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError("must be a number of seconds above 0")
    return float(text)


def folder(text: str) -> Path:
    # A blank is most likely an unset shell variable, and must not mean the current folder.
    if not text.strip():
        raise ArgumentTypeError("must not be blank")
    return Path(text).expanduser()


def port(text: str) -> int:
    if not 0 <= int(text) < 65536:
        raise ArgumentTypeError("must be from 0 to 65535")
    return int(text)
