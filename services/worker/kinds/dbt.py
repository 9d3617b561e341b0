"""A dbt job runs dbt, from an environment of its own, on a project that the settings name."""

import os
import re
import signal
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from ....events.jobs import DbtJob
from ....events.zones import local_text
from ....infra.program_settings import DbtProject
from ..execution import Execution, Outcome, RunFailed
from ..programs import dbt_results
from ..programs.environment import environment
from ..programs.launch import describe_failure, run_program

_JINJA = re.compile(r"\{[{%#]")
_VERBS_WITH_FULL_REFRESH = ("build", "run", "seed")


def execute(execution: Execution[DbtJob]) -> Outcome:
    job, org = execution.job, execution.org
    project = execution.settings.dbt_project(org, job.project)
    if project is None:
        raise RunFailed(
            f"This worker has no dbt project {job.project!r} for the org {org!r}: add it to its "
            f'ontick.toml, under [dbt], with orgs = ["{org}"]'
        )
    base_dir = execution.settings.base_dir
    folder = base_dir / project.folder.expanduser()
    program = os.path.expanduser(project.program)
    # Each attempt has its own target folder, so that runs of one project can overlap.
    with TemporaryDirectory(prefix="ontick-dbt-", ignore_cleanup_errors=True) as target:
        argv = [str(base_dir / program) if "/" in program else program, job.verb]
        argv += _options(execution, project, folder, target)
        # On SIGINT, and not on SIGTERM, dbt cancels its queries in the warehouse before it exits.
        status = run_program(
            execution, argv, folder, environment(execution, project), target, signal.SIGINT
        )
        report = dbt_results.read(Path(target), execution.secrets)
    if status:
        reason = report.failure or describe_failure(execution, "dbt", status)
        raise RunFailed(reason, dbt_results=report.kept)
    if not report.results:
        # dbt calls this a success, so a misspelt selector would go unnoticed night after night.
        reason = f"dbt {job.verb} gave no results: check the job's select and exclude"
        raise RunFailed("\n".join([reason, *report.unmatched]))
    return Outcome(note=report.summary, dbt_results=report.kept)


def _options(
    execution: Execution[DbtJob], project: DbtProject, folder: Path, target: str
) -> Iterator[str]:
    job = execution.job
    yield from ("--project-dir", str(folder), "--target-path", target, "--log-path", target)
    yield from ("--log-format-file", "json", "--log-level-file", "warn")
    yield from ("--write-json", "--no-use-colors", "--no-use-colors-file")
    if project.profiles:
        yield from (
            "--profiles-dir",
            str(execution.settings.base_dir / project.profiles.expanduser()),
        )
    if project.target:
        yield from ("--target", project.target)
    if execution.assignment.full_refresh and job.verb in _VERBS_WITH_FULL_REFRESH:
        yield "--full-refresh"
    # A job's definition refuses a selector that starts with a dash.
    for option, selectors in (("--select", job.select), ("--exclude", job.exclude)):
        if selectors:
            yield from (option, *selectors)
    # dbt reads this as YAML, which gives some JSON another meaning: 1e+22 would be text.
    yield from ("--vars", yaml.safe_dump(_vars(execution), default_flow_style=True))


def _vars(execution: Execution[DbtJob]) -> dict[str, Any]:
    run = execution.assignment
    dates = {"run_date": run.run_date, "run_date_end": run.run_date_end}
    for name, value in execution.params.items():
        if name in dates:
            raise RunFailed(f"The parameter {name!r} would hide the run's own date: rename it")
        if any(map(_JINJA.search, _texts(value))):
            raise RunFailed(
                f"The parameter {name!r} holds {{{{, {{% or {{#, which dbt would run as Jinja"
            )
    return execution.params | {
        name: local_text(at, run.run_timezone) for name, at in dates.items() if at
    }


def _texts(value: Any) -> Iterator[str]:
    """Every text in a JSON value, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(part)
