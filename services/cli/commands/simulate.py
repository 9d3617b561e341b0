"""`ontick simulate`: plays a scenario against the scheduler's real decisions."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

from msgspec import json

from ....events.times import format_time
from ...simulator.play import jobs_of, outcome, play
from ...simulator.scenario import read_scenario
from ...simulator.timeline import timeline
from ...simulator.world import World
from ..options import add_json
from ..output import counted, json_text, plain, print_table, warn

SUBJECT_WIDTH = 40
RECORDS_AT_ONCE = 200


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a scenario in JSON or YAML; - reads stdin")
    add_json(parser)


def run(args: Namespace) -> int:
    scenario = read_scenario(args.file)
    world = play(scenario, Path(args.file).parent)
    if late := sum(1 for step in scenario.steps if step.at and step.at > scenario.end):
        warn(f"Left out: {counted(late, 'step')} after the end.")
    for at, reason in world.dead_letters:
        warn(f"The command at {format_time(at)} was dead-lettered: {reason}")
    known = {result.job_id for result in world.journal.results}
    for job_id in sorted({step.behave.job_id for step in scenario.steps if step.behave} - known):
        warn(f"A behave step names {job_id!r}, and no command does.")
    if args.json:
        _print_json(outcome(world))
    else:
        _print_timeline(world)
        _print_summary(world)
    return 0


def _print_json(lists: dict[str, list[Any]]) -> None:
    """A record to a line, a few at a time: a month's are hundreds of megabytes."""
    for index, (name, records) in enumerate(lists.items()):
        print(f'{"," if index else "{"}\n"{name}": [', end="")
        for start in range(0, len(records), RECORDS_AT_ONCE):
            lines = b",\n".join(map(json.encode, records[start : start + RECORDS_AT_ONCE]))
            print("," if start else "", json_text(lines), sep="\n", end="")
        print("]", end="")
    print("\n}")


def _print_timeline(world: World) -> None:
    many_orgs = len(world.core.orgs) > 1
    lines = list(timeline(world.journal))
    names = {
        (org, subject): plain(f"{org}/{subject}" if many_orgs and org else subject)
        for org, subject in {(line.org, line.subject) for line in lines}
    }
    width = min(SUBJECT_WIDTH, max(map(len, names.values()), default=0))
    day = None
    for at, together in groupby(lines, attrgetter("at")):
        if at.date() != day:
            day = at.date()
            print(f"{day:%A %Y-%m-%d} (UTC)")
        clock = at.time().isoformat("seconds")
        print(
            "\n".join(
                f"  {clock}  {names[org, subject]:{width}}  {plain(text)}"
                for _, org, subject, text in together
            )
        )


def _print_summary(world: World) -> None:
    journal, many_orgs = world.journal, len(world.core.orgs) > 1
    runs = journal.runs
    tally: Counter[tuple[str, str, str]] = Counter(
        (run.org, run.job_id, run.status if run.finished_at else "unfinished") for run in runs
    )
    tally.update((skip.org, skip.job_id, "skips") for skip in journal.skips)
    columns = ("succeeded", "failed", "canceled", "unfinished", "skips")
    if jobs := jobs_of(world):
        print()
        print_table(
            ["job", *columns, "next run"],
            (
                [
                    f"{job['org']}/{job['job_id']}" if many_orgs else job["job_id"],
                    *(tally[job["org"], job["job_id"], column] for column in columns),
                    job["next_run_text"],
                ]
                for job in jobs
            ),
        )
    totals = (
        counted(len(runs), "run"),
        counted(len(journal.skips), "skip"),
        counted(len(journal.notifications), "notification"),
        counted(sum(not result.ok for result in journal.results), "rejected command"),
    )
    print(f"\n{', '.join(totals)}.")
