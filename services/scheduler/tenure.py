"""An owner's time with one producer and one copy of the state: a transaction for each batch."""

import asyncio
import time
from zlib import crc32

from aiokafka import TopicPartition

from ...events.log import CommandsLost
from ...events.times import EPOCH
from ...infra.kafka import consumer, reaching
from ...infra.settings import Settings
from ...infra.topics import Topics
from . import metrics
from .batch import Batch, Troubles
from .clock import FAR_MILLIS, STALE_TICK_MILLIS, LogClock
from .inbox import Inbox
from .restore import Restored
from .snapshots import Anchor
from .snapshotter import Snapshotter
from .transaction import Writer

# An idle partition still records its position, so that a restart has few ticks to read past, and
# so that the projections can tell an idle scheduler from a dead one.
IDLE_POSITION_SECONDS = 120


class Tenure:
    def __init__(
        self,
        settings: Settings,
        topics: Topics,
        number: int,
        restored: Restored,
        inbox: Inbox,
        writer: Writer,
        snapshotter: Snapshotter,
        troubles: Troubles,
    ) -> None:
        self.core, self.inbox, self.clock = restored.core, inbox, LogClock()
        self.next_offset = restored.next_offset or 0
        self._settings, self._topics, self._number = settings, topics, number
        self._writer, self._snapshotter, self._troubles = writer, snapshotter, troubles
        self._position_due = 0.0
        # The commands topic is known to reach back to the position, up to this offset.
        self._checked_until = 0
        self._lost: tuple[int, int] | None = None

    async def begin(self) -> None:
        self.core.restart()
        for fault in self._troubles.settling:
            self.core.suspect(fault)
        await self._check_for_loss()
        async with reaching(self._settings, seconds=30):
            await self.clock.started.wait()
        self.inbox.open(self.next_offset)

    async def turn(self) -> None:
        """Waits a little for input, and deals with one batch of it."""
        if self.core.unsettled:
            await asyncio.sleep(0)
        else:
            await self.inbox.wait(5)
        records = self.inbox.records
        if records and self._skips_offsets(records[0].offset):
            await self._check_for_loss()
        batch = self._batch()
        while records and not batch.full and not self._skips_offsets(records[0].offset):
            record = self.inbox.take()
            batch.take(record)
            self.next_offset = record.offset + 1
        batch.settle()
        if self._lost and self.core.now > EPOCH:
            first, following = self._lost
            lost = CommandsLost(at=self.core.now, first_offset=first, next_offset=following)
            batch.out.entries.append(lost)
            self._lost = None
        position_due = not self.core.blind and time.monotonic() >= self._position_due
        if position_due or not batch.empty:
            await self._commit(batch)
        else:
            self._snapshotter.idled()

    async def finish(self) -> None:
        """Records the last tick, which is where the outage that follows begins."""
        if not self.core.blind:
            await self._commit(self._batch())

    def trouble(self) -> str | None:
        if self.clock.silent_seconds * 1000 > STALE_TICK_MILLIS:
            return "Kafka has taken no tick for 30 s, so nothing fires"
        if abs(self.clock.skew_seconds(self.core.now)) * 1000 > FAR_MILLIS:
            return "the log's clock is far from this machine's: fix it, then run ontick clock-reset"
        if self.clock.lag_seconds * 1000 > STALE_TICK_MILLIS:
            return "commands are read over 30 s late: overload, or a producer's open transaction"
        return None

    def _batch(self) -> Batch:
        return Batch(self._topics, self._number, self.core, self.clock, self._troubles)

    async def _commit(self, batch: Batch) -> None:
        records = batch.seal(self.next_offset, self.core.now)
        with metrics.COMMITS.time():
            offsets = await self._writer.commit(records)
        self._position_due = time.monotonic() + IDLE_POSITION_SECONDS
        troubles = self._troubles
        troubles.settling = self.core.suspects()
        troubles.inputs = {
            at: each for at, each in troubles.inputs.items() if at >= self.next_offset
        }
        events = "events", self._number
        anchor = Anchor(offsets[events], crc32(records[events][-1][1]))
        self._snapshotter.committed(batch.out.event_count + 1, anchor)
        metrics.note_commit(batch, self._number)

    def _skips_offsets(self, offset: int) -> bool:
        """Transactions leave small gaps too, so only a wide one is worth asking about."""
        return offset > max(self.next_offset + 8, self._checked_until)

    async def _check_for_loss(self) -> None:
        place = TopicPartition(self._topics.name("commands"), self._number)
        async with (
            consumer(self._settings, isolation_level="read_uncommitted") as client,
            reaching(self._settings, seconds=30),
        ):
            start = (await client.beginning_offsets([place]))[place]
            self._checked_until = (await client.end_offsets([place]))[place]
        # Beyond the end means that the topic was deleted and made again.
        if not start <= self.next_offset <= self._checked_until:
            self._lost, self.next_offset = (self.next_offset, start), start
