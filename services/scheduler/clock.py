"""A partition takes its time from Kafka's timestamps. This says which of them to believe."""

import asyncio
import time
from datetime import datetime

from ...events.times import EPOCH, from_millis

STALE_TICK_MILLIS = 30_000
FAR_MILLIS = 5 * 60_000


class LogClock:
    """One for each time that a replica takes a partition over."""

    def __init__(self) -> None:
        self.started = asyncio.Event()
        self._first_offset = 0
        self._newest_written = 0
        self._newest_read = 0
        self._wrote_at = time.monotonic()
        self._last: tuple[int, datetime] = (0, EPOCH)

    @property
    def ticking(self) -> bool:
        return self.started.is_set()

    def wrote_tick(self, offset: int, stamp: int) -> None:
        if not self.ticking:
            self._first_offset, self._newest_read = offset, stamp
            self.started.set()
        self._newest_written, self._wrote_at = stamp, time.monotonic()

    def counts(self, offset: int, stamp: int) -> bool:
        """Ticks from before the takeover, and stale ones, are dropped: that time is an outage."""
        if offset < self._first_offset:
            return False
        self._newest_read = stamp
        return stamp >= self._newest_written - STALE_TICK_MILLIS

    def time_of(self, stamp: int, previous: datetime) -> datetime:
        """The time of an input with this timestamp.

        A timestamp far ahead of this machine's clock would make every schedule skip the time
        between, so the input takes the previous time instead. It is believed if the previous time
        is as far ahead, as it is after a `clock.reset`.
        """
        if stamp != self._last[0]:
            at, own = from_millis(stamp), int(time.time() * 1000)
            if stamp > own + FAR_MILLIS and from_millis(stamp - FAR_MILLIS) > previous:
                return previous if previous > EPOCH else from_millis(own)
            self._last = stamp, at
        return self._last[1]

    @property
    def lag_seconds(self) -> float:
        """How far reading is behind this replica's own ticks."""
        return max(0, self._newest_written - self._newest_read) / 1000

    @property
    def silent_seconds(self) -> float:
        """How long it is since Kafka took one of this replica's ticks."""
        return time.monotonic() - self._wrote_at

    def skew_seconds(self, now: datetime) -> float:
        """How far the log's clock, or the partition's time, is from this machine's."""
        if not self.ticking:
            return 0
        own = time.time()
        return max(self._newest_written / 1000 - own, now.timestamp() - own, key=abs)
