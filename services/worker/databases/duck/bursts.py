"""Keeps a file open across the gaps in a burst of plain queries, which cost less than opening it.

It is the run that ends last that waits for another, and that closes the file if none comes. So the
file is free by the time that anyone hears of that run's end.
"""

import threading
from contextlib import suppress
from itertools import chain
from time import monotonic

from duckdb import DuckDBPyConnection, Error

GAP_SECONDS = 0.05
# A long burst pauses this often, so that other workers and handlers get the file too. The pause is
# longer than the time between their tries.
PAUSE_EVERY_SECONDS = 10.0
_PAUSE_SECONDS = 0.3
_SESSIONS_IN_A_LONG_BURST = 20


class QueryBurst:
    """Every method is called with the file's lock held."""

    def __init__(self, lock: threading.Lock) -> None:
        self._arrival = threading.Condition(lock)
        self._arrivals = 0
        self._paused_until = 0.0
        # The sessions that plain queries have finished with, by their zone.
        self._spare: dict[str | None, list[DuckDBPyConnection]] = {}
        self.file_closed()

    def keep(self, session: DuckDBPyConnection, zone: str | None) -> bool:
        if self._may_hand_over:
            self._spare.setdefault(zone, []).append(session)
        return self._may_hand_over

    def take(self, zone: str | None) -> DuckDBPyConnection | None:
        return spare.pop() if (spare := self._spare.get(zone)) else None

    def file_closed(self) -> None:
        for session in chain.from_iterable(self._spare.values()):
            with suppress(Error):
                session.close()
        self._spare.clear()
        self._may_hand_over = True
        self._period_began, self._sessions_in_period = monotonic(), 0

    def is_paused(self) -> bool:
        now = monotonic()
        if now - self._period_began > PAUSE_EVERY_SECONDS:
            if self._sessions_in_period >= _SESSIONS_IN_A_LONG_BURST:
                self._paused_until = now + _PAUSE_SECONDS
            self._period_began, self._sessions_in_period = now, 0
        return now < self._paused_until

    def session_began(self, is_plain: bool) -> None:
        # Other SQL may attach a database or change a setting, which lasts until the file is closed.
        self._may_hand_over &= is_plain
        if not self._sessions_in_period:
            self._period_began = monotonic()
        self._sessions_in_period += 1
        self._arrivals += 1
        self._arrival.notify_all()

    def session_failed(self) -> None:
        # After some errors DuckDB refuses every statement until the file is opened again.
        self._may_hand_over = False

    def hand_over(self) -> bool:
        """Whether another session has taken the file. A run that had it alone waits for none."""
        arrivals = self._arrivals
        if not self._may_hand_over or self._sessions_in_period < 2:
            return False
        return self._arrival.wait_for(lambda: self._arrivals != arrivals, GAP_SECONDS)
