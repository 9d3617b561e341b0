"""The receipts topic: what has been sent to whom.

A consumer's offset cannot say that everything has been sent but one dead webhook's share. So each
message gets a receipt, and every few seconds a checkpoint sums up all the receipts before it. The
next owner of the partition reads only as far back as a checkpoint.
"""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime
from typing import Literal

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from msgspec import Struct, json

from ...events.versions import RecordReader
from ...infra import kafka
from ...infra.errors import Unreachable
from ...infra.settings import Settings
from ...infra.topics import Topics
from .progress import SendingProgress
from .recipients import Channel, Recipient

log = logging.getLogger(__name__)

Outcome = Literal["sent", "refused", "expired"]
# A receipt's key is its org, and no org's id has this character.
CHECKPOINT_KEY = b"#checkpoint"
_FIRST_READ_RECORDS = 500


class Receipt(Struct, kw_only=True):
    v: int = 1
    org: str
    notification_id: str
    # Where the notification is, on the same partition of the notifications topic.
    offset: int
    channel: Channel
    address: str
    outcome: Outcome
    reason: str | None
    at: datetime


class Checkpoint(Struct, kw_only=True):
    """A SendingProgress as it is stored."""

    v: int = 1
    next_offset: int
    # The org, channel, address and offset of each queue that is not at `next_offset`.
    queues: list[tuple[str, Channel, str, int]]

    @classmethod
    def of(cls, progress: SendingProgress) -> "Checkpoint":
        queues = [(org, *recipient, at) for (org, recipient), at in progress.offsets.items()]
        return cls(next_offset=progress.next_offset, queues=queues)

    def progress(self) -> SendingProgress:
        offsets = {(org, Recipient(channel, to)): at for org, channel, to, at in self.queues}
        return SendingProgress(self.next_offset, offsets)


_read_receipt = RecordReader(json.Decoder(Receipt)).read
_read_checkpoint = RecordReader(json.Decoder(Checkpoint)).read


def group_id(settings: Settings) -> str:
    return f"{settings.prefix}.notifier"


class ReceiptWriter:
    """Writes to one partition. A record that is written twice does no harm."""

    def __init__(
        self, settings: Settings, topics: Topics, partition: int, producer: AIOKafkaProducer
    ) -> None:
        self._settings, self._producer = settings, producer
        self._topic, self._partition = topics.name("receipts"), partition

    async def write_receipt(self, receipt: Receipt) -> None:
        """Keeps trying for as long as Kafka is away."""
        while True:
            try:
                await self._write(receipt.org.encode(), receipt, 15)
                return
            except Unreachable as error:
                log.warning("cannot write a receipt yet", extra={"reason": str(error)})
                await asyncio.sleep(1)

    async def write_checkpoint(self, progress: SendingProgress) -> bool:
        """Tries once, since without it the next owner only has more receipts to read."""
        try:
            await self._write(CHECKPOINT_KEY, Checkpoint.of(progress), 3)
        except Unreachable as error:
            log.warning("cannot write a checkpoint", extra={"reason": str(error)})
            return False
        return True

    async def _write(self, key: bytes, record: Receipt | Checkpoint, seconds: float) -> None:
        async with kafka.time_limit(self._settings, seconds):
            await self._producer.send_and_wait(
                self._topic, json.encode(record), key, self._partition
            )


async def read_progress(
    client: AIOKafkaConsumer,
    topics: Topics,
    partition: int,
    group_offset: int,
    on_record: Callable[[], None] = lambda: None,
) -> SendingProgress:
    """Raises NewerFormat, KafkaError or TimeoutError.

    The first release wrote no checkpoints. Its progress is the group's offset and all its receipts.
    """
    receipts = TopicPartition(topics.name("receipts"), partition)
    notifications = TopicPartition(topics.name("notifications"), partition)
    first = (await client.beginning_offsets([receipts]))[receipts]
    end = (await client.end_offsets([receipts]))[receipts]
    limit = (await client.end_offsets([notifications]))[notifications]
    progress = SendingProgress(group_offset if group_offset <= limit else 0)
    # Kafka reads only forwards, so step back in ever longer stretches until one has a checkpoint.
    stretch, found = _FIRST_READ_RECORDS, False
    while end > first and not found:
        start = max(first, end - stretch)
        async for record in kafka.read_range(client, receipts, start, end):
            found |= _apply(progress, record, limit)
            on_record()
        end, stretch = start, stretch * 4
    return progress


def _apply(progress: SendingProgress, record: ConsumerRecord, limit: int) -> bool:
    """Returns whether the record is a checkpoint.

    One that points past `limit`, the end of the notifications, is of a topic that was deleted.
    """
    try:
        if record.key == CHECKPOINT_KEY:
            checkpoint = _read_checkpoint(record.value or b"")
            if checkpoint.next_offset <= limit:
                progress.merge(checkpoint.progress())
            return True
        receipt = _read_receipt(record.value or b"")
    except ValueError:
        log.error("skipped an unreadable receipt", extra={"offset": record.offset})
        return False
    if receipt.offset < limit:
        queue = receipt.org, Recipient(receipt.channel, receipt.address)
        progress.note_done(queue, receipt.offset)
    return False
