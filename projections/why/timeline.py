"""A job's standing and schedules over time."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from ...events.cron import schedule_of


@dataclass(frozen=True)
class Change:
    """Who changed the job, and how it stood from then on."""

    index: int
    at: datetime
    actor: str
    deleted: bool
    active: bool
    draft: bool
    cron: str
    full_cron: str

    @property
    def live(self) -> bool:
        return self.active and not (self.draft or self.deleted)

    def expression(self, full: bool) -> str:
        return self.full_cron if full else self.cron

    def occurrence(self, at: datetime) -> "Occurrence | None":
        """The last one no later than `at`, of either schedule."""
        found = {
            full: latest
            for full in (True, False)
            if (schedule := schedule_of(self.expression(full))) and (latest := schedule.latest(at))
        }
        if not found:
            return None
        last = max(found.values())
        return Occurrence(last, tuple(full for full in found if found[full] == last))


def expression_of(full: bool) -> Callable[[Change], str]:
    return lambda change: change.expression(full)


class Occurrence(NamedTuple):
    at: datetime
    # Of which schedules: True is `full_cron`, and comes first.
    schedules: tuple[bool, ...]


@dataclass(frozen=True)
class Timeline:
    changes: list[Change]

    @property
    def last(self) -> Change:
        return self.changes[-1]

    def at(self, at: datetime) -> Change | None:
        return next((each for each in reversed(self.changes) if each.at <= at), None)

    def before(self, change: Change) -> Change | None:
        """None if `change` created the job."""
        earlier = self.changes[change.index - 1] if change.index else None
        return None if earlier is None or earlier.deleted else earlier

    def start_of(self, change: Change, aspect: Callable[[Change], object]) -> Change:
        """The change since which the job has been as it is at `change`, in that aspect."""
        while (earlier := self.before(change)) and aspect(earlier) == aspect(change):
            change = earlier
        return change

    def end_of(self, change: Change, aspect: Callable[[Change], object]) -> Change | None:
        """The first later change to that aspect, or the job's deletion."""
        later = self.changes[change.index + 1 :]
        return next((x for x in later if x.deleted or aspect(x) != aspect(change)), None)
