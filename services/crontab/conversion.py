"""Makes a job and a command of each entry, and says where they will differ from cron."""

import re
import shlex
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from zoneinfo import available_timezones

from pydantic import ValidationError

from ...events.fields import ID, is_address
from ...events.mistakes import mistakes
from ...infra.program_settings import NamedCommand
from .naming import name_for
from .parsing import Crontab, CrontabEntry, NotConvertible, Remark

# These speak to cron itself, not to the commands.
_FOR_CRON = ("MAILTO", "MAILFROM", "CRON_TZ", "RANDOM_DELAY", "CONTENT_TYPE")
_SECRET_NAME = re.compile(r"PASSW|PWD$|SECRET|TOKEN|_KEY$")


@dataclass(frozen=True)
class ImportedJob:
    entry: CrontabEntry
    job: dict[str, Any]
    command: dict[str, Any]


@dataclass
class ConvertedCrontab:
    jobs: dict[str, ImportedJob] = field(default_factory=dict)
    # The lines that made nothing, and those that need a look.
    left_out: list[Remark] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)


def convert(crontab: Crontab, org: str, timezone: str | None) -> ConvertedCrontab:
    """`timezone` is that of cron's machine. Without one, schedules are taken to be in UTC."""
    done = ConvertedCrontab(left_out=[*crontab.unreadable])
    zones = available_timezones()
    last_numbers: dict[str, int] = {}
    for line, name, value in crontab.assignments:
        done.warnings += (Remark(line, text) for text in _variable_warnings(name, value))
    for entry in crontab.entries:
        job_id = name = name_for(entry.command)
        while job_id in done.jobs:
            last_numbers[name] = last_numbers.get(name, 1) + 1
            job_id = f"{name}-{last_numbers[name]}"
        zone = entry.variables.get("CRON_TZ") or timezone
        try:
            if zone and zone not in zones:
                raise NotConvertible(f"CRON_TZ: {zone[:60]!r} is not a zone, such as Europe/Paris")
            done.jobs[job_id] = ImportedJob(entry, _job(entry, job_id, zone), _command(entry, org))
        except NotConvertible as error:
            done.left_out.append(Remark(entry.line, str(error)))
        else:
            done.warnings += (Remark(entry.line, text) for text in _command_warnings(entry))
    done.left_out.sort()
    done.warnings.sort()
    return done


def _job(entry: CrontabEntry, job_id: str, zone: str | None) -> dict[str, Any]:
    job: dict[str, Any] = {"id": job_id, "kind": "command", "command": job_id}
    job["cron"] = entry.schedule
    if zone not in (None, "UTC", "Etc/UTC"):
        job["timezone"] = zone
    job |= {"missed": "skip", "overlap": "allow"}
    if entry.user is not None:
        if not ID.fullmatch(entry.user):
            raise NotConvertible(f"{entry.user[:40]!r} is not a user, which a system crontab needs")
        # A worker cannot change its user, so each user's jobs wait for a worker of their own.
        job["agent"] = entry.user
    if addresses := [*filter(is_address, _recipients(entry.variables.get("MAILTO", "")))]:
        job["notify"] = addresses
    return job


def _command(entry: CrontabEntry, org: str) -> dict[str, Any]:
    script, variables = entry.command, entry.variables
    if entry.stdin is not None and (script.endswith("+") or not _is_whole(script)):
        raise NotConvertible(r"cron cuts this command short at its %; write \% for a percent sign")
    if entry.stdin:
        script = f"printf %s {shlex.quote(entry.stdin)} | {{ {script}\n}}"
    command: dict[str, Any] = {
        "argv": [variables.get("SHELL") or "/bin/sh", "-c", script],
        "cwd": variables.get("HOME") or "~",
    }
    if org != "default":
        command["orgs"] = [org]
    if env := {name: value for name, value in variables.items() if name not in _FOR_CRON}:
        command["env"] = env
    try:
        NamedCommand.model_validate(command)
    except ValidationError as error:
        raise NotConvertible(mistakes(error, NamedCommand)[0].reason) from None
    return command


def _is_whole(script: str) -> bool:
    """Whether every quote and bracket is closed. With -n, the shell reads but runs nothing."""
    checked = subprocess.run(["/bin/sh", "-n"], input=script.encode(), capture_output=True)
    return bool(script.strip()) and checked.returncode == 0


def _recipients(mailto: str) -> list[str]:
    return re.findall(r"[^\s,]+", mailto)


def _variable_warnings(name: str, value: str) -> Iterator[str]:
    if name == "MAILTO":
        for recipient in _recipients(value):
            if not is_address(recipient):
                yield f"{recipient[:60]!r} is not an email address, so it is not notified"
    elif name == "TZ":
        yield "TZ is passed to the commands, and moves no schedule; CRON_TZ or --timezone does"
    elif name == "RANDOM_DELAY":
        yield "RANDOM_DELAY is left out; a job's jitter_seconds does the same"
    elif _SECRET_NAME.search(name):
        yield f'if {name} is a secret, write {{ secret = "NAME" }} for it, so that logs mask it'
    elif re.search(r"\$[{\w]|^~|\s#", value):
        yield f"as in cron, $, ~ and # are plain text in the value of {name}"


def _command_warnings(entry: CrontabEntry) -> Iterator[str]:
    if entry.stdin:
        yield r"as in cron, the text after % is the command's input; \% is a percent sign"
    if entry.command.rstrip().endswith("&"):
        yield "a run lasts until what it puts in the background ends; start a daemon with setsid"
