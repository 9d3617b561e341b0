"""Refreshes a dataset's table."""

from ....events.jobs import DatasetJob
from ..execution import Execution, Outcome
from ..tables.refresh import refresh


def execute(execution: Execution[DatasetJob]) -> Outcome:
    return refresh(execution)
