"""One partition of the notifications topic, for as long as this replica owns it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from msgspec import json

from ...events.records import Notification
from ...events.versions import RecordReader
from ...infra import kafka
from ...infra.errors import Unreachable
from ...infra.settings import Settings
from .progress import SendingProgress
from .queues import MessageQueues
from .receipts import ReceiptWriter
from .smtp_limits import SmtpLimits

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 10
_read_notification = RecordReader(json.Decoder(Notification)).read


class NotifierPartition:
    """Sends new notifications at once, and reads what an earlier owner left unsent meanwhile."""

    def __init__(
        self,
        settings: Settings,
        place: TopicPartition,
        start: SendingProgress,
        receipts: ReceiptWriter,
        smtp: SmtpLimits,
    ) -> None:
        self.queues = MessageQueues(settings, start, receipts, smtp)
        self._settings, self._place, self._receipts = settings, place, receipts
        self._checkpointed, self._checkpoint_due = SendingProgress(), 0.0
        self._backlog = asyncio.create_task(self._read_backlog(start))

    def take(self, records: list[ConsumerRecord]) -> None:
        """Raises NewerFormat, also for the backlog, and never moves past such a record."""
        if self._backlog.done():
            self._backlog.result()
        if records and records[0].offset < self.queues.next_offset:
            # After reconnecting, read_progress passes over what it knew of the earlier topic.
            raise Unreachable(f"{self._place.topic} has gone back to offset {records[0].offset}")
        for record in records:
            if notification := _decoded(record):
                self.queues.add(record.offset, notification)
            self.queues.next_offset = record.offset + 1

    async def checkpoint_if_due(self) -> None:
        if time.monotonic() >= self._checkpoint_due:
            await self._checkpoint()

    async def close(self, grace_seconds: float) -> None:
        self._backlog.cancel()
        await self.queues.close(grace_seconds)
        await asyncio.gather(self._backlog, return_exceptions=True)
        if grace_seconds:
            await self._checkpoint()

    async def _checkpoint(self) -> None:
        progress = self.queues.progress()
        if progress != self._checkpointed:
            self._checkpoint_due = time.monotonic() + CHECKPOINT_SECONDS
            if await self._receipts.write_checkpoint(progress):
                self._checkpointed = progress

    async def _read_backlog(self, start: SendingProgress) -> None:
        if not start.behind():
            return
        async with kafka.consumer(self._settings) as client:
            found = read_notifications(client, self._place, start.oldest_offset, start.next_offset)
            self.queues.add_backlog([each async for each in found if self.queues.is_owed(*each)])


async def read_notifications(
    client: AIOKafkaConsumer, place: TopicPartition, start: int, end: int
) -> AsyncIterator[tuple[int, Notification]]:
    """Those that Kafka still has between the two offsets, each with its own. Raises NewerFormat."""
    first = (await client.beginning_offsets([place]))[place]
    async for record in kafka.read_range(client, place, max(first, start), end):
        if notification := _decoded(record):
            yield record.offset, notification


def _decoded(record: ConsumerRecord) -> Notification | None:
    try:
        return _read_notification(record.value or b"")
    except ValueError as error:
        details = {"offset": record.offset, "reason": str(error)}
        log.error("skipped a record that is not a notification", extra=details)
        return None
