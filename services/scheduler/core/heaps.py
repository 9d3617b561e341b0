"""Heaps whose entries can be moved or removed in constant time."""

from datetime import datetime
from heapq import heapify, heappop, heappush
from typing import Generic, TypeVar

from ....events.times import FOREVER
from .state import Run

Key = TypeVar("Key")
# Removing from the middle of a heap is slow, so a removed entry stays until it reaches the top. The
# heap is rebuilt when such entries outnumber the others by this many.
_SLACK = 64


class Line:
    """A set of runs in line order."""

    __slots__ = ("_ranks", "runs")

    def __init__(self) -> None:
        self.runs: dict[int, Run] = {}
        self._ranks: list[int] = []

    def add(self, run: Run) -> None:
        if run.rank not in self.runs:
            self.runs[run.rank] = run
            heappush(self._ranks, run.rank)

    def discard(self, run: Run) -> None:
        if self.runs.pop(run.rank, None) and len(self._ranks) > 2 * len(self.runs) + _SLACK:
            self._ranks = sorted(self.runs)

    def first(self) -> Run | None:
        ranks = self._ranks
        while ranks:
            if run := self.runs.get(ranks[0]):
                return run
            heappop(ranks)
        return None

    def in_order(self) -> list[Run]:
        return [self.runs[rank] for rank in sorted(self.runs)]


class Timers(Generic[Key]):
    """At most one time for each key. Equal times come due in the order that they were set."""

    __slots__ = ("_count", "_entries", "_heap")

    def __init__(self) -> None:
        self._entries: dict[Key, tuple[datetime, int, Key]] = {}
        self._heap: list[tuple[datetime, int, Key]] = []
        self._count = 0

    def __contains__(self, key: Key) -> bool:
        return key in self._entries

    def set(self, key: Key, at: datetime) -> None:
        """Setting a timer to FOREVER removes it."""
        entry = self._entries.get(key)
        if at >= FOREVER:
            self._entries.pop(key, None)
        elif entry is None or entry[0] != at:
            self._count += 1
            entry = self._entries[key] = (at, self._count, key)
            heappush(self._heap, entry)
            if len(self._heap) > 2 * len(self._entries) + _SLACK:
                self._heap = list(self._entries.values())
                heapify(self._heap)

    def first(self) -> datetime:
        heap = self._heap
        while heap:
            if self._entries.get(heap[0][2]) is heap[0]:
                return heap[0][0]
            heappop(heap)
        return FOREVER

    def pop_due(self, now: datetime) -> Key | None:
        if self.first() > now:
            return None
        key = heappop(self._heap)[2]
        del self._entries[key]
        return key
