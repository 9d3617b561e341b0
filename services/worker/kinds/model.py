"""Refreshes a model's table."""

from ....events.jobs import ModelJob
from ..execution import Execution, Outcome
from ..tables.refresh import refresh


def execute(execution: Execution[ModelJob]) -> Outcome:
    return refresh(execution)
