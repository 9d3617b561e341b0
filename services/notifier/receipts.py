"""The receipts topic: what has been sent to whom.

A consumer's offset cannot say that everything but one dead webhook's share has been sent. So the
offset stays at the oldest notification that is still owed, and receipts cover what lies beyond.
"""

import asyncio
import logging
from datetime import datetime
from typing import Literal

import msgspec
from aiokafka import AIOKafkaProducer, TopicPartition

from ...infra import kafka
from ...infra.errors import Unreachable
from ...infra.settings import Settings
from ...infra.topics import Topics
from .targets import Channel, Target

log = logging.getLogger(__name__)

Outcome = Literal["sent", "refused", "expired"]


class Receipt(msgspec.Struct, kw_only=True):
    v: int = 1
    org: str
    notification_id: str
    # The notification's, on the same partition of its topic.
    offset: int
    channel: Channel
    address: str
    outcome: Outcome
    reason: str | None
    at: datetime


_RECEIPT = msgspec.json.Decoder(Receipt)


class Receipts:
    def __init__(self, settings: Settings, topics: Topics, producer: AIOKafkaProducer) -> None:
        self._settings, self._topic, self._producer = settings, topics.name("receipts"), producer

    async def write(self, partition: int, receipt: Receipt) -> None:
        """Waits for as long as Kafka is away. Writing one twice does no harm."""
        value, key = msgspec.json.encode(receipt), receipt.org.encode()
        while True:
            try:
                async with kafka.time_limit(self._settings, 15):
                    await self._producer.send_and_wait(self._topic, value, key, partition)
                return
            except Unreachable as error:
                log.warning("cannot write a receipt yet", extra={"reason": str(error)})
                await asyncio.sleep(1)

    async def read(self, partition: int, from_offset: int) -> set[tuple[str, Target]]:
        """What is settled, of the notifications from that offset on. Raises Unreachable."""
        place, settled = TopicPartition(self._topic, partition), set()
        async with kafka.consumer(self._settings) as consumer, kafka.time_limit(self._settings, 50):
            consumer.assign([place])
            end = (await consumer.end_offsets([place]))[place]
            while await consumer.position(place) < end:
                for record in (await consumer.getmany(timeout_ms=500)).get(place, ()):
                    try:
                        receipt = _RECEIPT.decode(record.value or b"")
                    except ValueError:
                        log.error("skipped an unreadable receipt", extra={"offset": record.offset})
                        continue
                    if receipt.offset >= from_offset:
                        target = Target(receipt.channel, receipt.address)
                        settled.add((receipt.notification_id, target))
        return settled
