"""A run's parameters, as `${params.NAME}` gives them to SQL and to a report's subject."""

from typing import Any

from msgspec import json

from ...events.jobs import BaseJob
from ...events.mistakes import did_you_mean
from .execution import Execution, RunFailed


def parameter(execution: Execution[BaseJob], name: str) -> Any:
    params = execution.params
    if name not in params:
        advice = f"; add it to the job's params, or run the job with --param {name}=VALUE"
        raise RunFailed(f"There is no parameter {name!r}{did_you_mean(name, params) or advice}")
    return params[name]


def parameter_text(value: Any) -> str:
    """Text stays as it is, and any other value is written as JSON."""
    return value if isinstance(value, str) else json.encode(value).decode()
