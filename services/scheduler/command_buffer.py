"""One partition's unread commands. Faust may drop a fetch, so gaps are found and fetched again."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from aiokafka import ConsumerRecord

MAX_BUFFERED_BYTES = 8 * 1024 * 1024


class Cursor:
    """A run of fetches from one offset on. Only the consumer's thread advances it."""

    def __init__(self, offset: int) -> None:
        self.offset = offset
        self.sought = False


class Fetched(NamedTuple):
    """The records that follow `start`, which is where the cursor's last fetch ended."""

    cursor: Cursor
    start: int
    records: list[ConsumerRecord]
    # The offset that the partition's next record will get.
    end: int


class CommandBuffer:
    def __init__(self) -> None:
        self.records: deque[ConsumerRecord] = deque()
        self.end = 0
        self._cursor: Cursor | None = None
        self._expected = 0
        self._bytes = 0
        self._arrived = asyncio.Event()

    @property
    def wanted(self) -> Cursor | None:
        """Where to fetch from, if there is room."""
        return self._cursor if self._bytes < MAX_BUFFERED_BYTES else None

    def open(self, offset: int) -> None:
        self.close()
        self._cursor, self._expected = Cursor(offset), offset

    def close(self) -> None:
        self._cursor, self._bytes = None, 0
        self.records.clear()

    def refetch(self) -> None:
        """The consumer has lost its place, as it does in every rebalance."""
        if self._cursor is not None:
            self._cursor = Cursor(self._expected)

    def accept(self, fetched: Fetched) -> None:
        if fetched.cursor is not self._cursor:
            return
        if fetched.start != self._expected:
            self.refetch()
            return
        fresh = [record for record in fetched.records if record.offset >= self._expected]
        if fresh:
            self.records += fresh
            self._bytes += sum(map(weight, fresh))
            self._expected, self.end = fresh[-1].offset + 1, fetched.end
            self._arrived.set()

    def take(self) -> ConsumerRecord:
        record = self.records.popleft()
        self._bytes -= weight(record)
        return record

    async def wait(self, seconds: float) -> None:
        if not self.records:
            self._arrived.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._arrived.wait()

    def wake(self) -> None:
        self._arrived.set()


def weight(record: ConsumerRecord) -> int:
    return 200 + len(record.value or b"")
