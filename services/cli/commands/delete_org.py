"""`ontick delete-org`: deletes an org, with its jobs and its history."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ....infra.errors import OntickError
from ..options import add_json, add_sender, settings_of
from ..output import warn

if TYPE_CHECKING:
    from ....events.records import Result
    from ....infra.settings import Settings


def add_arguments(parser: ArgumentParser) -> None:
    # The org is never taken from ONTICK_ORG, which a shell may have kept from other work.
    parser.add_argument("org", metavar="ORG", help="the org's name")
    parser.add_argument(
        "--confirm", metavar="ORG", help="its name again; without this, you are asked to type it"
    )
    add_json(parser)
    add_sender(parser)


def run(args: Namespace) -> int:
    from ..sending import report

    settings = settings_of(args)
    confirmation = _ask(args.org, settings.kafka) if args.confirm is None else args.confirm
    if confirmation != args.org:
        raise OntickError(f"{confirmation[:140]!r} is not {args.org!r}. Nothing was deleted.")
    result = asyncio.run(_delete(settings, args.timeout))
    return report(args, result, lambda _: f"Deleted org {args.org}. Its events stay in Kafka.")


def _ask(org: str, kafka: str) -> str:
    # Piped input, such as that of `yes`, is not somebody's answer.
    if not sys.stdin.isatty():
        raise OntickError(
            f"This would delete org {org} for good. With no terminal to ask at, "
            f"add --confirm {org}. Nothing was deleted."
        )
    warn(
        f"This deletes org {org} at {kafka}: its jobs, runs and history. It cannot be undone.\n"
        "Type the org's name to go on:"
    )
    return sys.stdin.readline().strip()


async def _delete(settings: "Settings", timeout: float) -> "Result":
    from ...client import Client

    async with Client(settings) as client:
        return await client.send({"type": "org.delete", "org": settings.org}, timeout=timeout)
