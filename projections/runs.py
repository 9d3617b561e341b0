"""The rows of runs. Unfinished ones are kept in memory, so an event costs no read."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from ..events.records import RunStatus

_STATUS_FIELDS = RunStatus.__struct_fields__[1:]
COLUMNS = (*_STATUS_FIELDS, "ordinal", "priority", "place", "steps", "step_times")


class Run(Struct, gc=False):
    record: RunStatus
    ordinal: int
    priority: int
    place: int
    steps: str
    step_times: list[datetime]
    # Whether open_runs has a row for it, which must go before the next is written.
    stored: bool = False

    def note_step(self) -> None:
        record = self.record
        reason = record.wait_reason
        self.steps += f" {record.status}:{reason}" if reason else f" {record.status}"
        self.step_times.append(record.updated_at)

    def row(self) -> tuple[Any, ...]:
        own = (self.ordinal, self.priority, self.place, self.steps, self.step_times)
        return astuple(self.record)[1:] + own


def from_row(row: tuple[Any, ...]) -> Run:
    record = RunStatus(**dict(zip(_STATUS_FIELDS, row, strict=False)))
    ordinal, priority, place, steps, step_times = row[len(_STATUS_FIELDS) :]
    return Run(record, ordinal, priority, place, steps, step_times, stored=True)


def table_for(status: str) -> str:
    if status == "succeeded":
        return "succeeded_runs"
    return "unsuccessful_runs" if status in ("failed", "canceled", "skipped") else "open_runs"
