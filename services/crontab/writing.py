"""The text of the two files that an import makes."""

import re
from typing import Any

import tomli_w
import yaml

from .conversion import ConvertedCrontab

_JOBS_HEADING = """\
# Each job has `missed: skip` and `overlap: allow`, which is what cron does. Without them, a missed
# run is made up for, and a job waits for its own last run.
"""
# TOML allows no control character in a comment.
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class _JobsDumper(yaml.SafeDumper):
    """Quotes all text that starts with a digit. PyYAML leaves `1e3` bare, and that is a number."""


_JobsDumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"\d"), None)


def jobs_file(conversion: ConvertedCrontab, org: str) -> str:
    jobs = [imported.job for imported in conversion.jobs.values()]
    document: dict[str, Any] = {} if org == "default" else {"org": org}
    if any("timezone" in job for job in jobs):
        document["settings"] = {"local_schedules": True}
    if agents := agents_of(conversion):
        document["agents"] = [{"id": agent} for agent in agents]
    return _JOBS_HEADING + yaml.dump(document | {"jobs": jobs}, Dumper=_JobsDumper, sort_keys=False)


def settings_file(conversion: ConvertedCrontab) -> str:
    """The crontab's comments go here and not with the jobs, since they may hold old commands."""
    sections = []
    for name, imported in conversion.jobs.items():
        comments = "".join(_CONTROLS.sub(" ", line) + "\n" for line in imported.entry.comments)
        sections.append(comments + tomli_w.dumps({"commands": {name: imported.command}}))
    return "\n".join(sections)


def agents_of(conversion: ConvertedCrontab) -> list[str]:
    return sorted({each.entry.user for each in conversion.jobs.values() if each.entry.user})
