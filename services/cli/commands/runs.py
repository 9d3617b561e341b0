"""`ontick runs`: lists runs, newest first, with a pipeline's steps or dbt's results."""

import asyncio
from argparse import ArgumentParser, Namespace
from typing import Any, NamedTuple, get_args

from ....events.records import ENDED, Status
from ..options import add_limit, add_reading, settings_of
from ..output import print_json, print_table, say, shorten, warn
from ..run_text import detail, duration, run_dates, values

_COLUMNS = ("run", "job", "status", "trigger", "run date", "started (UTC)", "took", "detail")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "job", nargs="?", metavar="JOB_OR_RUN", help="only this job's, or this run and its steps"
    )
    parser.add_argument(
        "--status", choices=get_args(Status), metavar="STATUS", help=", ".join(get_args(Status))
    )
    add_limit(parser, 50)
    add_reading(parser)


class _Listing(NamedTuple):
    org: str
    runs: list[dict[str, Any]]
    # The steps of the run that was named, or of the named pipeline's newest run that has any.
    steps: list[dict[str, Any]]
    is_one_run: bool
    # Those of the run that was named, or of the named dbt job's newest run that has ended.
    dbt_results: list[dict[str, Any]]


def run(args: Namespace) -> int:
    limit = None if args.all else args.limit
    org, runs, steps, is_one_run, dbt_results = asyncio.run(_read(args, limit and limit + 1))
    if args.json:
        if is_one_run and runs[0]["kind"] == "dbt":
            runs[0]["dbt_results"] = dbt_results
        print_json([*runs, *steps] if is_one_run else runs[:limit])
    elif runs:
        print_table(_COLUMNS, (_row(run, with_values=not is_one_run) for run in runs[:limit]))
        for line in values(runs[0], ("params", "inputs", "output")) if is_one_run else ():
            say(f"  {line}")
        if steps:
            _print_steps(steps, None if is_one_run else limit)
        if dbt_results:
            _print_dbt_results(dbt_results, None if is_one_run else limit)
    else:
        which = f"{args.status} runs" if args.status else "runs"
        say(f"No {which} of {args.job}." if args.job else f"No {which} in org {org}.")
    if limit and len(runs) > limit:
        warn(f"These are the newest {limit:,}; --limit N or --all shows more.")
    return 0


async def _read(args: Namespace, limit: int | None) -> _Listing:
    from ....projections import reads
    from ..reading import fresh_database, no_such_job

    settings = settings_of(args)
    org, name, is_one_run = settings.org, args.job, False
    async with fresh_database(settings) as connection:
        runs = await reads.runs(connection, org, job_id=name, status=args.status, limit=limit)
        # A deleted job still has its changes, and its history.
        if name and not (runs or await reads.journal(connection, "job_changes", org, job_id=name)):
            if (named := await reads.run(connection, org, name)) is None:
                raise await no_such_job(connection, org, name)
            runs, is_one_run = [named], True
        started = (run for run in runs if name and run["kind"] == "pipeline" and run["started_at"])
        newest = next(started, None)
        steps = await reads.steps(connection, org, newest["run_id"]) if newest else []
        ended = (run for run in runs if name and run["kind"] == "dbt" and run["status"] in ENDED)
        newest = next(ended, None)
        dbt_results = await reads.dbt_results(connection, org, newest["run_id"]) if newest else []
    if is_one_run and args.status:
        steps = [step for step in steps if step["status"] == args.status]
    return _Listing(org, runs, steps, is_one_run, dbt_results)


def _print_steps(steps: list[dict[str, Any]], limit: int | None) -> None:
    run_id = steps[0]["pipeline_run_id"]
    say(f"\nThe steps of run {run_id}:")
    print_table(
        ("run", "step", "status", "started (UTC)", "took", "detail"),
        (
            [
                *(step[column] for column in ("run_id", "job_id", "status", "started_at")),
                duration(step["duration_seconds"]),
                # A step's parameters are its pipeline's, so they would only repeat.
                detail({**step, "params": None}, with_values=True),
            ]
            for step in steps[:limit]
        ),
    )
    if limit and len(steps) > limit:
        warn(f"These are the first {limit:,} of {len(steps):,}; `ontick runs {run_id}` shows all.")


def _print_dbt_results(results: list[dict[str, Any]], limit: int | None) -> None:
    run_id = results[0]["run_id"]
    say(f"\nThe results of run {run_id}, attempt {results[0]['attempt']}:")
    print_table(
        ("type", "name", "status", "took", "rows", "detail"),
        (
            [
                *(result[column] for column in ("resource_type", "name", "status")),
                duration(result["seconds"]),
                result["row_count"],
                shorten(result["message"]),
            ]
            for result in results[:limit]
        ),
    )
    if limit and len(results) > limit:
        warn(
            f"These are the first {limit:,} of {len(results):,}; `ontick runs {run_id}` shows all."
        )


def _row(run: dict[str, Any], *, with_values: bool) -> list[object]:
    origin = (
        f"step of {run['pipeline_run_id']}" if run["pipeline_run_id"] else None,
        f"rerun of {run['rerun_of']}" if run["rerun_of"] else None,
    )
    return [
        *(run[column] for column in ("run_id", "job_id", "status", "trigger")),
        run_dates(run["timezone"], run["run_date"]),
        run["started_at"],
        duration(run["duration_seconds"]),
        "; ".join(filter(None, (detail(run, with_values=with_values), *origin))),
    ]
