"""The options of the commands that read a project's files."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ...infra.errors import OntickError

if TYPE_CHECKING:
    from ...infra.settings import Settings
    from ..manifest.project import Project


def add_project(parser: ArgumentParser, *, optional: bool = False) -> None:
    parser.add_argument(
        "paths",
        nargs="*" if optional else "+",
        default=["."],
        metavar="PATH",
        help="a folder, or a YAML, JSON or .sql file; - is standard input"
        + (" (default: this folder)" if optional else ""),
    )
    add_variables(parser)


def add_variables(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--var",
        action="append",
        default=[],
        type=_variable,
        metavar="NAME=VALUE",
        help="the value of ${vars.NAME}; may be repeated",
    )
    parser.add_argument(
        "--var-file",
        action="append",
        default=[],
        metavar="FILE",
        help="a YAML or JSON file of variables; may be repeated",
    )


def project_of(args: Namespace, settings: "Settings") -> "Project":
    """Raises OntickError with every mistake in the files."""
    from ..manifest.project import read_project

    project = read_project(
        args.paths, org=settings.org, var_files=args.var_file, variables=dict(args.var)
    )
    if args.org and args.org not in project.sections:
        names = "names its" if len(args.paths) == 1 else "name their"
        raise OntickError(
            f"--org is {args.org}, but {', '.join(args.paths)} {names} own: "
            f"{', '.join(project.sections)}"
        )
    return project


def worker_settings(args: Namespace, settings: "Settings") -> "Settings":
    """The settings in which to look for connections and destinations.

    A project's own ontick.toml is preferred, unless ONTICK_CONFIG names a file. It never decides
    where the command is sent.
    """
    from ...infra.settings import load_settings

    if not os.environ.get("ONTICK_CONFIG"):
        for path in map(Path, args.paths):
            if (file := (path if path.is_dir() else path.parent) / "ontick.toml").is_file():
                return load_settings(os.environ | {"ONTICK_CONFIG": str(file)})
    return settings


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.strip()):
        raise ArgumentTypeError(f"{text[:40]!r} is not NAME=VALUE")
    return name.strip(), value
