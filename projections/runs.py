"""The rows of runs. Unfinished ones are kept in memory, so an event costs no read."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from ..events.records import RunStatus

# The record's first field is its version, which is not stored.
_STATUS_FIELDS = RunStatus.__struct_fields__[1:]


class RunRow(Struct, gc=False):
    record: RunStatus
    ordinal: int
    priority: int
    place: int
    # For a pipeline's step, the jobs of the steps that it directly waits for.
    waits_for: tuple[str, ...] | None
    # For a pipeline's run that was limited to some of its steps, those steps.
    steps: tuple[str, ...] | None
    # One word and one time for each record of the run: "pending queued:slot running".
    transitions: str
    transition_times: list[datetime]
    # Whether open_runs has a row for it, which must be deleted before the next is written.
    stored: bool = False

    def note_transition(self) -> None:
        record = self.record
        reason = record.wait_reason
        self.transitions += f" {record.status}:{reason}" if reason else f" {record.status}"
        self.transition_times.append(record.updated_at)

    def row(self) -> tuple[Any, ...]:
        return astuple(self.record)[1:] + astuple(self)[1:-1]


COLUMNS = (*_STATUS_FIELDS, *RunRow.__struct_fields__[1:-1])


def from_row(row: tuple[Any, ...]) -> RunRow:
    record = RunStatus(**dict(zip(_STATUS_FIELDS, row, strict=False)))
    run = RunRow(record, *row[len(_STATUS_FIELDS) :])
    run.stored = True
    return run


def table_for(status: str) -> str:
    if status == "succeeded":
        return "succeeded_runs"
    return "unsuccessful_runs" if status in ("failed", "canceled", "skipped") else "open_runs"
