"""The runs that a worker may start without asking again, as soon as it has a slot for them.

With them, a slot does not idle through a round trip to the scheduler between two quick runs.
"""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from math import ceil
from operator import attrgetter
from time import monotonic

from msgspec import Raw

from ...events.work import Attempt, Update

# A run that has found no slot in this long is handed back, so that another worker can have it.
HOLD_SECONDS = 0.5
# The reserve is as many runs as the slots get through in this long, which covers a round trip.
_COVER_SECONDS = 0.2
# For slower runs than this a round trip matters little, and none is reserved.
_QUICK_SECONDS = 0.25
_PRIORITY = attrgetter("priority")


@dataclass(slots=True)
class ReservedRun:
    attempt: Attempt
    assignment: Raw
    reservation: int
    priority: int
    received_at: float

    def started(self) -> Update:
        waited_ms = int((monotonic() - self.received_at) * 1000)
        return Update(*self.attempt, "running", waited_ms=waited_ms)

    def returned(self) -> Update:
        return Update(*self.attempt, "returned", reservation=self.reservation)


class Reserve:
    def __init__(self, most: int) -> None:
        self.runs: OrderedDict[Attempt, ReservedRun] = OrderedDict()
        # Those that its runs have had since it was last empty.
        self._priorities: set[int] = set()
        self._most = most
        # A moving average of how long a run keeps its slot. None until one has ended.
        self._run_seconds: float | None = None
        self._ended_at = 0.0

    def wanted(self, slots: int, starts: Iterable[float]) -> int:
        """How many runs to hold at the latest pace, given when each run in a slot started."""
        slow_before = monotonic() - _QUICK_SECONDS
        if self._run_seconds is None or self._run_seconds > _QUICK_SECONDS:
            return 0
        # A slot that holds a slow run will take none of the reserve.
        slots -= sum(1 for _ in takewhile(slow_before.__gt__, starts))
        if slots <= 0 or self._ended_at < slow_before:
            return 0
        return min(self._most, ceil(slots * _COVER_SECONDS / max(self._run_seconds, 1e-4)))

    def note_run(self, seconds: float) -> None:
        seconds = min(seconds, 4 * _QUICK_SECONDS)
        before = seconds if self._run_seconds is None else self._run_seconds
        self._run_seconds, self._ended_at = before + (seconds - before) / 4, monotonic()

    @property
    def seconds_left(self) -> float:
        """Until the run that has been held longest is due back. There must be one."""
        return next(iter(self.runs.values())).received_at + HOLD_SECONDS - monotonic()

    def add(self, run: ReservedRun) -> None:
        if not self.runs:
            self._priorities.clear()
        self.runs[run.attempt] = run
        self._priorities.add(run.priority)

    def take_next(self) -> ReservedRun:
        """The earliest of those with the highest priority."""
        if len(self._priorities) == 1:
            return self.runs.popitem(last=False)[1]
        return self.runs.pop(max(self.runs.values(), key=_PRIORITY).attempt)

    def hand_back(self) -> list[Update]:
        """Gives up every run, and wants no more until a quick one has ended."""
        updates = [run.returned() for run in self.runs.values()]
        self.runs.clear()
        self._run_seconds = None
        return updates
