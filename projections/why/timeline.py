"""How a job stood over time: whether it existed, was paused or a draft, and its schedules."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from ...events.calendars import Calendar
from ...events.schedule import Schedule, schedule_of


@dataclass(frozen=True)
class JobChange:
    """Who changed the job, and how it stood from then on."""

    index: int
    at: datetime
    actor: str
    deleted: bool
    active: bool
    draft: bool
    cron: str
    full_cron: str
    calendar: Calendar | None

    @property
    def live(self) -> bool:
        return self.active and not (self.draft or self.deleted)

    def expression(self, full: bool) -> str:
        return self.full_cron if full else self.cron

    def schedule(self, full: bool) -> Schedule | None:
        return schedule_of(self.expression(full), self.calendar)

    def occurrence(self, at: datetime) -> "Occurrence | None":
        """The last one no later than `at`, of either schedule."""
        found = {
            full: latest
            for full in (True, False)
            if (schedule := self.schedule(full)) and (latest := schedule.latest(at))
        }
        if not found:
            return None
        last = max(found.values())
        return Occurrence(last, tuple(full for full in found if found[full] == last))


def schedule_aspect(full: bool) -> Callable[[JobChange], object]:
    return lambda change: (change.expression(full), change.schedule(full))


class Occurrence(NamedTuple):
    at: datetime
    # Which schedules fire then: True stands for `full_cron`, and comes before False, for `cron`.
    schedules: tuple[bool, ...]


@dataclass(frozen=True)
class JobTimeline:
    changes: list[JobChange]

    @property
    def last(self) -> JobChange:
        return self.changes[-1]

    def at(self, at: datetime) -> JobChange | None:
        return next((each for each in reversed(self.changes) if each.at <= at), None)

    def before(self, change: JobChange) -> JobChange | None:
        """None if `change` created the job."""
        earlier = self.changes[change.index - 1] if change.index else None
        return None if earlier is None or earlier.deleted else earlier

    def start_of(self, change: JobChange, aspect: Callable[[JobChange], object]) -> JobChange:
        """The change since which the job has been as it is at `change`, in that aspect."""
        while (earlier := self.before(change)) and aspect(earlier) == aspect(change):
            change = earlier
        return change

    def end_of(self, change: JobChange, aspect: Callable[[JobChange], object]) -> JobChange | None:
        """The first later change to that aspect, or the job's deletion."""
        later = self.changes[change.index + 1 :]
        return next((x for x in later if x.deleted or aspect(x) != aspect(change)), None)
