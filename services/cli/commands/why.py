"""`ontick why`: says what became of a job's occurrence or of a run, and what happens next."""

import asyncio
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ....infra.errors import OntickError
from ..options import add_reading, local_moment, settings_of
from ..output import print_json, say

if TYPE_CHECKING:
    from ....projections.why import Explanation


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB_OR_RUN", help="a job's id, or a run's")
    parser.add_argument(
        "--at",
        type=local_moment,
        metavar="TIME",
        help="explain the occurrence at or before this time (default: now; in the job's zone)",
    )
    add_reading(parser)


def run(args: Namespace) -> int:
    answer = asyncio.run(_ask(args))
    if args.json:
        print_json(answer)
    else:
        say(answer.text)
    return int(answer.cause == "no_such_job")


async def _ask(args: Namespace) -> "Explanation":
    from ....events.fields import ID
    from ....projections.why import explain
    from ..reading import fresh_database, no_such_job

    settings = settings_of(args)
    if not ID.fullmatch(args.job):
        raise OntickError(f"{args.job[:40]!r} is not an id: use 1 to 128 of A-Z a-z 0-9 _ . -")
    async with fresh_database(settings) as connection:
        answer = await explain(connection, settings.org, args.job, args.at)
        if answer.cause == "no_such_job" and not args.json:
            missing = await no_such_job(connection, settings.org, args.job)
            raise OntickError("\n".join([str(missing), *answer.details]))
    return answer
