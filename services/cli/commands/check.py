"""`ontick check`: finds the mistakes in a project, with no server."""

from argparse import ArgumentParser, Namespace
from collections import Counter

from ....infra.errors import OntickError
from ..options import add_org, settings_of
from ..output import counted, say, warn
from ..project_options import add_project, project_of, worker_settings


def add_arguments(parser: ArgumentParser) -> None:
    add_project(parser, optional=True)
    add_org(parser)


def run(args: Namespace) -> int:
    from ...manifest.dependencies import link
    from ...manifest.items import messages
    from ...manifest.review import review

    settings = settings_of(args)
    project = project_of(args, settings)
    linked = link(project.items, {})
    found = review(project, linked, None, worker_settings(args, settings))
    for message in messages(found.warnings):
        warn(f"warning: {message}")
    if mistakes := messages([*linked.mistakes, *found.faults]):
        raise OntickError("\n".join(mistakes))
    nouns = Counter(item.noun for item in linked.items if item.noun != "settings")
    checked = ", ".join(counted(number, noun) for noun, number in nouns.items())
    warnings = f", {counted(len({*found.warnings}), 'warning')}" if found.warnings else ""
    say(f"Checked {checked or 'the files'}: no mistakes{warnings}.")
    return 0
