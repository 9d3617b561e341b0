"""`ontick logs`: prints what a run wrote, or a job's latest run."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ....infra.errors import OntickError
from ..options import add_reading, settings_of
from ..output import print_json, warn

if TYPE_CHECKING:
    from ....infra.postgres import Connection
    from ....projections.reads import Row
    from ....projections.run_logs import LogLine

_POLL_SECONDS = 0.2


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "id", metavar="RUN_OR_JOB", help="a run's id, or a job's for its latest run"
    )
    parser.add_argument("-f", "--follow", action="store_true", help="go on until the run ends")
    parser.add_argument("--attempt", type=int, metavar="N", help="only this attempt (default: all)")
    parser.add_argument(
        "--times", action="store_true", help="begin each line with its time, in UTC"
    )
    add_reading(parser)


def run(args: Namespace) -> int:
    if args.attempt is not None and not 1 <= args.attempt < 2**31:
        raise OntickError("--attempt counts from 1")
    asyncio.run(_print_logs(args))
    return 0


async def _print_logs(args: Namespace) -> None:
    from ....projections.run_logs import read_logs
    from ..reading import fresh_database

    settings = settings_of(args)
    async with fresh_database(settings) as connection:
        found = await _find_run(connection, settings.org, args.id, args.follow)
        run_id, cursor, printed = found["run_id"], 0, False
        # A run can end just before its last lines arrive, so those are waited for too.
        to_the_end = args.follow or found["finished_at"] is not None
        while page := await read_logs(connection, settings.org, run_id, args.attempt, cursor):
            for line in page.lines:
                if args.json:
                    print_json(line, indent=False)
                else:
                    print(_labelled(line, found, args))
            sys.stdout.flush()
            cursor, printed = page.cursor, printed or bool(page.lines)
            if page.ended or not (page.more or to_the_end):
                break
            await asyncio.sleep(0 if page.more else _POLL_SECONDS)
    if not printed:
        why = (
            "wrote nothing, or its log is no longer kept"
            if to_the_end
            else "has written nothing yet"
        )
        attempt = f"attempt {args.attempt} of " if args.attempt else ""
        warn(f"{attempt}run {run_id} {why}")


async def _find_run(connection: "Connection", org: str, name: str, follow: bool) -> "Row":
    from ....events.fields import ID
    from ....projections import reads, run_logs
    from ..reading import no_such_job

    if not ID.fullmatch(name):
        raise OntickError(f"{name[:40]!r} is not an id: use 1 to 128 of A-Z a-z 0-9 _ . -")
    if found := await reads.run(connection, org, name):
        return found
    if found := await run_logs.latest_run(connection, org, name, to_follow=follow):
        warn(f"run {found['run_id']}: {found['status']}")
        return found
    if await reads.job(connection, org, name):
        raise OntickError(f"{name} has not run yet; `ontick why {name}` says when it will")
    missing = str(await no_such_job(connection, org, name))
    raise OntickError(missing.replace("no job", "no run or job", 1))


def _labelled(line: "LogLine", run: "Row", args: Namespace) -> str:
    labels = [line.job_id] if line.run_id != run["run_id"] else []
    if args.attempt is None and line.attempt > 1:
        labels.append(f"attempt {line.attempt}")
    time = f"{line.at:%Y-%m-%d %H:%M:%S} " if args.times else ""
    return f"{time}[{', '.join(labels)}] {line.text}" if labels else time + line.text
