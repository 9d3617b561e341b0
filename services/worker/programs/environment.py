"""The variables that a program gets. It inherits only a few of the worker's."""

import json
import os
import re
from typing import Any

from ....events.jobs import BaseJob
from ....events.zones import local_text
from ....infra.program_settings import ProgramSettings
from ..execution import Execution, RunFailed

# The worker's other variables may hold its own passwords, or another org's secrets.
_INHERITED = re.compile(r"PATH|HOME|USER|LOGNAME|LANG|LC_[A-Z]+|TZ|TMPDIR|SSL_CERT_(FILE|DIR)")


def environment(execution: Execution[BaseJob], program: ProgramSettings) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if _INHERITED.fullmatch(name) or name in program.inherit_env
    }
    configured = {
        name: value if isinstance(value, str) else execution.secrets.get(value.secret)
        for name, value in program.env.items()
    }
    # Python holds back what it prints to a pipe, so a log would lag, and lose its end in a kill.
    return {"PYTHONUNBUFFERED": "1"} | inherited | configured | _about_the_run(execution)


def parameter_variables(params: dict[str, Any]) -> dict[str, str]:
    """A null parameter sets none."""
    names: dict[str, str] = {}
    for name in params:
        variable = "ONTICK_PARAM_" + re.sub(r"[^A-Za-z0-9]", "_", name).upper()
        if names.setdefault(variable, name) != name:
            raise RunFailed(
                f"The parameters {names[variable]!r} and {name!r} would both be {variable}: "
                "rename one"
            )
    return {
        variable: as_text(params[name])
        for variable, name in names.items()
        if params[name] is not None
    }


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _about_the_run(execution: Execution[BaseJob]) -> dict[str, str]:
    run = execution.assignment
    times = {
        "ONTICK_RUN_DATE": run.run_date,
        "ONTICK_RUN_DATE_END": run.run_date_end,
        "ONTICK_SCHEDULED_FOR": run.scheduled_for,
    }
    return {
        "ONTICK_ORG": execution.org,
        "ONTICK_JOB_ID": run.job_id,
        "ONTICK_RUN_ID": run.run_id,
        "ONTICK_ATTEMPT": str(run.attempt),
        "ONTICK_TIMEZONE": run.run_timezone or "UTC",
        "ONTICK_FULL_REFRESH": as_text(run.full_refresh),
        **{name: local_text(at, run.run_timezone) for name, at in times.items() if at},
    }
