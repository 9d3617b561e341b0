"""`ontick import crontab`: writes the jobs and the worker's commands for a crontab."""

import os
import pwd
import re
import shlex
import shutil
import time
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import available_timezones

from ....infra.errors import OntickError
from ..options import add_org, folder, settings_of
from ..output import counted, print_table, say, shorten, warn

if TYPE_CHECKING:
    from ...crontab.conversion import ConvertedCrontab
    from ...crontab.parsing import Crontab

_MAX_BYTES = 1024 * 1024
_SHELL_WORDS = ("cd", "command", "eval", "exec", "if", "pushd", "source", "time", "until", "while")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("format", choices=["crontab"], help="what the file is")
    parser.add_argument("file", metavar="FILE", help="- is standard input")
    parser.add_argument(
        "--out",
        type=folder,
        default=Path("imported"),
        metavar="FOLDER",
        help="where to write jobs.yaml and ontick.toml (default: imported)",
    )
    parser.add_argument(
        "--timezone",
        metavar="ZONE",
        help="the zone of the machine that cron runs on (default: UTC)",
    )
    parser.add_argument(
        "--system",
        action=BooleanOptionalAction,
        help="a user follows each schedule (default: only in /etc/crontab and cron.d)",
    )
    add_org(parser)


def run(args: Namespace) -> int:
    from ...crontab.conversion import convert
    from ...crontab.parsing import parse_crontab
    from ...crontab.writing import jobs_file, settings_file
    from ...manifest.documents import read_text

    org, path = settings_of(args).org, Path(args.file).absolute()
    text = read_text(args.file, _MAX_BYTES)
    if args.timezone is not None and args.timezone not in available_timezones():
        raise OntickError(f"--timezone: {args.timezone[:60]!r} is not a zone, such as Europe/Paris")
    is_system = path.parts[-2:] == ("etc", "crontab") or path.parent.name == "cron.d"
    crontab = parse_crontab(text, has_users=is_system if args.system is None else args.system)
    if args.system is None and not is_system:
        _refuse_users(crontab, args.file)
    conversion = convert(crontab, org, args.timezone)
    if conversion.jobs:
        files = {"jobs.yaml": jobs_file(conversion, org), "ontick.toml": settings_file(conversion)}
        _write(args.out, files)
        _show(conversion, args)
    for line, reason in conversion.warnings:
        warn(f"warning: {args.file}:{line}: {reason}")
    lines = text.split("\n")
    for line, reason in conversion.left_out:
        warn(f"{args.file}:{line}: not converted: {reason}\n    {shorten(lines[line - 1])}")
    if not conversion.jobs:
        raise OntickError(f"{args.file} has no line that makes a job, so nothing was written")
    return int(bool(conversion.left_out))


def _refuse_users(crontab: "Crontab", file: str) -> None:
    """A copy of a system crontab would otherwise give jobs that run a program called root."""
    users = {user.pw_name for user in pwd.getpwall()}
    for entry in crontab.entries:
        found = re.match(r"([a-z_][\w-]*)\s+(\S+)", entry.command)
        if found is None or (first := found[1]) in _SHELL_WORDS:
            continue
        is_plausible = first in users or found[2] == "cd" or found[2].startswith("/")
        if is_plausible and not shutil.which(first, path=entry.variables.get("PATH")):
            raise OntickError(
                f"{file}:{entry.line}: {first!r} looks like a user. Give --system if a user "
                "follows each schedule, as in /etc/crontab, or else --no-system"
            )


def _write(out: Path, files: dict[str, str]) -> None:
    try:
        for name in files:
            if (out / name).exists():
                raise OntickError(f"{out / name} already exists: choose another folder with --out")
        out.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            # Commands may hold passwords, and a crontab is private for that reason.
            mode = 0o600 if name == "ontick.toml" else 0o666
            descriptor = os.open(out / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
            with open(descriptor, "w", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise OntickError(f"{error.filename or out}: {error.strerror}") from None


def _show(conversion: "ConvertedCrontab", args: Namespace) -> None:
    from ...crontab.writing import agents_of

    jobs = conversion.jobs.values()
    print_table(
        ("line", "job", "cron", "zone"),
        (
            (each.entry.line, each.job["id"], each.job["cron"], each.job.get("timezone", "UTC"))
            for each in jobs
        ),
    )
    say(f"\nWrote {counted(len(jobs), 'job')} to {args.out}. To move them from cron:")
    say(f"  1. Add {args.out / 'ontick.toml'} to the worker's settings, and restart the worker.")
    for agent in agents_of(conversion):
        say(f"     As the user {agent}, run: ontick worker --agent {agent}")
    say(f"  2. Run: ontick apply {shlex.quote(str(args.out))}")
    say("  3. Take these lines out of the crontab, or each will run twice.")
    if args.timezone is None and not all(each.entry.variables.get("CRON_TZ") for each in jobs):
        warn(
            "warning: cron keeps its machine's local time, and ontick keeps UTC. Unless that "
            f"machine is on UTC (this one is on {time.tzname[0]}), the jobs will run at other "
            "hours: import again with --timezone ZONE"
        )
