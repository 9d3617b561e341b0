"""`ontick graph`: the order of a project's jobs, as a table or as Mermaid, with no server."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ....infra.errors import OntickError
from ..options import add_org, settings_of
from ..output import print_json, print_table, say, warn
from ..project_options import add_project, project_of

if TYPE_CHECKING:
    from ...manifest.stages import StagedJob


def add_arguments(parser: ArgumentParser) -> None:
    add_project(parser, optional=True)
    parser.add_argument(
        "--job", metavar="JOB", help="only this pipeline's steps, or this job and all that it needs"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--mermaid", action="store_true", help="print a Mermaid flowchart")
    form.add_argument("--json", action="store_true", help="print JSON")
    add_org(parser)


def run(args: Namespace) -> int:
    from ....events.mistakes import did_you_mean
    from ...manifest.dependencies import link
    from ...manifest.items import messages, refuse
    from ...manifest.stages import stages

    settings = settings_of(args)
    project = project_of(args, settings)
    linked = link(project.items, {})
    refuse(linked.mistakes)
    for message in messages([*project.warnings, *linked.warnings]):
        warn(f"warning: {message}")
    orgs = [*project.sections]
    if len(orgs) > 1 and settings.org not in orgs:
        raise OntickError(f"the files have several orgs; use --org with one of {', '.join(orgs)}")
    jobs = linked.jobs.get(orgs[0] if len(orgs) == 1 else settings.org, {})
    if args.job is not None and args.job not in jobs:
        raise OntickError(f"the files have no job {args.job!r}{did_you_mean(args.job, jobs)}")
    rows = stages(jobs, args.job)
    if args.json:
        print_json(rows)
    elif args.mermaid:
        say("\n".join(_mermaid(rows)))
    elif rows:
        print_table(
            ("stage", "job", "kind", "after"),
            ((row.stage, row.job_id, row.kind, _after(row)) for row in rows),
        )
    else:
        say("The files have no jobs.")
    return 0


def _after(row: "StagedJob") -> str:
    parts = (", ".join(row.after), row.steps and f"steps: {', '.join(row.steps)}")
    return "; ".join(part for part in parts if part)


def _mermaid(rows: list["StagedJob"]) -> Iterator[str]:
    # Nodes are numbered, because an id such as `end` or `a--b` means something else to Mermaid.
    nodes = {row.job_id: f"n{number}" for number, row in enumerate(rows, 1)}
    yield "flowchart LR"
    for row in rows:
        label = f'"{row.job_id}"'
        yield f"  {nodes[row.job_id]}" + (f"[[{label}]]" if row.steps else f"[{label}]")
    by_id = {row.job_id: row for row in rows}
    for row in rows:
        steps = [by_id[name] for name in row.steps if name in by_id]
        inner = {name for step in steps for name in step.after}
        # A pipeline is drawn from its last steps, which lead back to the others.
        last = [step.job_id for step in steps if step.job_id not in inner]
        for names, arrow in ((row.after, "-->"), (last, "-.->")):
            for name in filter(nodes.__contains__, names):
                yield f"  {nodes[name]} {arrow} {nodes[row.job_id]}"
