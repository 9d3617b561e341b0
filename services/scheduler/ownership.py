"""One period of owning a partition, from its restore to the first error or the handover.

It has one producer and one copy of the state, and commits a transaction for each batch.
"""

import asyncio
import time
from zlib import crc32

from aiokafka import TopicPartition

from ...events.log import VERSION, CommandsLost, Upgraded
from ...events.times import EPOCH
from ...infra.kafka import consumer, time_limit
from ...infra.settings import Settings
from ...infra.topics import Topics
from . import metrics
from .batch import CommandBatch, KnownFaults
from .clock import FAR_MILLIS, STALE_TICK_MILLIS, LogClock
from .command_buffer import CommandBuffer
from .restore import Restored
from .snapshots import Anchor
from .snapshotter import Snapshotter
from .transaction import TransactionWriter
from .turns import Turns

# An idle partition still records its position, so that a restart has few ticks to read past, and
# so that the projections can tell an idle scheduler from a dead one.
IDLE_POSITION_SECONDS = 120


class Ownership:
    def __init__(
        self,
        settings: Settings,
        topics: Topics,
        number: int,
        restored: Restored,
        buffer: CommandBuffer,
        writer: TransactionWriter,
        snapshotter: Snapshotter,
        faults: KnownFaults,
    ) -> None:
        self.core, self.buffer, self.clock = restored.core, buffer, LogClock()
        self.turns = Turns(restored.next_offset or 0, restored.waiting)
        # The next record to read. Commands that were set aside are read again.
        self.next_offset = min([self.turns.read_before, *restored.waiting.values()])
        self._settings, self._topics, self._number = settings, topics, number
        self._writer, self._snapshotter, self._faults = writer, snapshotter, faults
        self._position_due = 0.0
        self._recorded_pools = self.core.pools.listed
        self._log_version = restored.log_version
        # Gaps in the commands before this offset have been checked, and are not deleted records.
        self._checked_until = 0
        # Deleted commands that have yet to be recorded: the first offset, and the one after.
        self._lost: tuple[int, int] | None = None

    async def begin(self) -> None:
        self.core.restart()
        for fault in self._faults.to_quarantine:
            self.core.quarantine_later(fault)
        await self._check_for_loss()
        async with time_limit(self._settings, seconds=30):
            await self.clock.started.wait()
        self.buffer.open(self.next_offset)

    async def process_batch(self) -> None:
        """Waits a little for input, and deals with one batch of it."""
        if self.core.unsettled or len(self.turns):
            await asyncio.sleep(0)
        else:
            await self.buffer.wait(5)
        records = self.buffer.records
        if records and self._skips_offsets(records[0].offset):
            await self._check_for_loss()
        batch = self._batch()
        while records and not self._skips_offsets(records[0].offset):
            if self.turns.blocks(records[0], batch, in_outage=self.core.heartbeats_unknown):
                break
            record = self.buffer.take()
            self.turns.take(record, batch)
            self.next_offset = record.offset + 1
        self.turns.finish(batch)
        batch.settle()
        if self._lost and self.core.now > EPOCH:
            first, following = self._lost
            lost = CommandsLost(at=self.core.now, first_offset=first, next_offset=following)
            batch.out.entries.append(lost)
            self._lost = None
        position_due = not self.core.heartbeats_unknown and time.monotonic() >= self._position_due
        if position_due or not batch.empty or self.core.pools.listed != self._recorded_pools:
            await self._commit(batch)
        else:
            self._snapshotter.idled()

    async def finish(self) -> None:
        """Records the last tick, so that the next owner knows when the outage began."""
        if not self.core.heartbeats_unknown:
            await self._commit(self._batch())

    def unready_reason(self) -> str | None:
        if self.clock.silent_seconds * 1000 > STALE_TICK_MILLIS:
            return "Kafka has taken no tick for 30 s, so nothing fires"
        if abs(self.clock.skew_seconds(self.core.now)) * 1000 > FAR_MILLIS:
            return "the log's clock is far from this machine's: fix it, then run ontick clock-reset"
        if self.clock.lag_seconds * 1000 > STALE_TICK_MILLIS:
            return "commands are read over 30 s late: overload, or a producer's open transaction"
        return None

    def _batch(self) -> CommandBatch:
        return CommandBatch(self._topics, self._number, self.core, self.clock, self._faults)

    async def _commit(self, batch: CommandBatch) -> None:
        if self._log_version != VERSION:
            entries, self._log_version = batch.out.entries, VERSION
            entries.insert(0, Upgraded(at=entries[0].at if entries else self.core.now))
        waiting = self.turns.waiting()
        records = batch.records_to_commit(max(self.next_offset, self.turns.read_before), waiting)
        with metrics.COMMITS.time():
            offsets = await self._writer.commit(records)
        self._position_due = time.monotonic() + IDLE_POSITION_SECONDS
        self._recorded_pools = self.core.pools.listed
        faults = self._faults
        faults.to_quarantine = self.core.pending_quarantines()
        undecided = min([self.next_offset, *waiting.values()])
        faults.by_offset = {at: each for at, each in faults.by_offset.items() if at >= undecided}
        events = "events", self._number
        anchor = Anchor(offsets[events], crc32(records[events][-1][1]))
        self._snapshotter.committed(batch.out.event_count + 1, anchor)
        metrics.note_commit(batch, self._number)

    def _skips_offsets(self, offset: int) -> bool:
        """Whether commands may have been deleted. Transaction markers leave small gaps too."""
        return offset > max(self.next_offset + 8, self._checked_until)

    async def _check_for_loss(self) -> None:
        place = TopicPartition(self._topics.name("commands"), self._number)
        async with (
            consumer(self._settings, isolation_level="read_uncommitted") as client,
            time_limit(self._settings, seconds=30),
        ):
            start = (await client.beginning_offsets([place]))[place]
            self._checked_until = (await client.end_offsets([place]))[place]
        # A position beyond the end means that the topic was deleted and made again.
        made_again = max(self.next_offset, self.turns.read_before) > self._checked_until
        if made_again or self.next_offset < start:
            self._lost, self.next_offset = (self.next_offset, start), start
        if made_again:
            self.turns = Turns(start, {})
