"""Reads a crontab as cron does: each entry, with the variables that are set above it."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ...events.cron import CronError, parse
from ...infra.errors import OntickError

# Every command gets a copy of the variables above it.
MAX_VARIABLES = 200
_VARIABLE = re.compile(r"""(["']?)([^\s=*@"']+)\1\s*=\s*(.*)""")
# A leading dash tells cronie not to log the entry.
_ENTRY = re.compile(r"-?(@\S+|(?:\S+\s+){4}\S+)\s*(.*)")
_ESCAPE_OR_PERCENT = re.compile(r"\\.|%")
# Some crons take these before the command. They choose what is logged and mailed.
_CRON_OPTIONS = re.compile(r"^(-[nq]\s+)+")


class Remark(NamedTuple):
    line: int
    text: str


class NotConvertible(Exception):
    """The message says why the line makes no job."""


@dataclass(frozen=True)
class CrontabEntry:
    line: int
    schedule: str
    # Only a system crontab has one.
    user: str | None
    command: str
    # What follows the first bare %, which cron gives to the command as its input.
    stdin: str | None
    variables: dict[str, str]
    # The comment lines directly above it.
    comments: list[str]


@dataclass
class Crontab:
    entries: list[CrontabEntry] = field(default_factory=list)
    # Each line that sets a variable: its number, the name and the value.
    assignments: list[tuple[int, str, str]] = field(default_factory=list)
    unreadable: list[Remark] = field(default_factory=list)


def parse_crontab(text: str, *, has_users: bool) -> Crontab:
    crontab = Crontab()
    variables: dict[str, str] = {}
    comments: list[str] = []
    is_continued = False
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.startswith("#"):
            comments.append(line)
            continue
        try:
            if "\0" in line:
                raise NotConvertible("it holds a NUL character")
            if line.endswith("\\") or (is_continued and line[:1] not in "0123456789*@"):
                raise NotConvertible("cron does not join lines at a backslash; make them one line")
            if found := _VARIABLE.fullmatch(line):
                name, value = _variable(found[2], found[3])
                variables = variables | {name: value}
                if len(variables) > MAX_VARIABLES:
                    raise OntickError(f"a crontab is limited to {MAX_VARIABLES} variables")
                crontab.assignments.append((number, name, value))
            elif line:
                parts = _entry(line, has_users)
                crontab.entries.append(CrontabEntry(number, *parts, variables, comments))
        except NotConvertible as error:
            crontab.unreadable.append(Remark(number, str(error)))
        comments, is_continued = [], line.endswith("\\")
    return crontab


def _variable(name: str, value: str) -> tuple[str, str]:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise NotConvertible(f"{name[:40]!r} is not a variable's name")
    if value.startswith(("'", '"')):
        if len(value) < 2 or value[-1] != value[0]:
            raise NotConvertible("a value that starts with a quote must end with it")
        value = value[1:-1]
    return name, value


def _entry(line: str, has_users: bool) -> tuple[str, str | None, str, str | None]:
    found = _ENTRY.fullmatch(line)
    if found is None or line.startswith("export "):
        raise NotConvertible("it is neither NAME=VALUE nor five time fields and a command")
    schedule, rest = " ".join(found[1].split()), found[2]
    if schedule.lower() == "@reboot":
        raise NotConvertible("@reboot is not a schedule; leave it to cron, or to systemd")
    try:
        parse(schedule)
    except CronError as error:
        raise NotConvertible(f"its schedule: {error}") from None
    user = None
    if has_users:
        user, rest = [*rest.split(maxsplit=1), "", ""][:2]
    if not rest:
        raise NotConvertible("it has no command")
    if re.match(r"[*?]|[\d,-]+\s", rest):
        raise NotConvertible("it has more than five time fields")
    return schedule, user, *_split_at_percent(_CRON_OPTIONS.sub("", rest))


def _split_at_percent(text: str) -> tuple[str, str | None]:
    """To cron a bare % is a line break, and the command is the first line alone."""
    meanings = {"%": "\n", "\\%": "%"}
    lines = _ESCAPE_OR_PERCENT.sub(lambda found: meanings.get(found[0], found[0]), text)
    command, percent, stdin = lines.partition("\n")
    return command, (stdin and stdin.removesuffix("\n") + "\n") if percent else None
