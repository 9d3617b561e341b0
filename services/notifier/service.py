"""The notifier role: reads the notifications topic, and sends each to all its targets."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError
from prometheus_client import Gauge

from ...events.records import Notification
from ...infra import kafka
from ...infra.errors import Unreachable
from ...infra.runtime import Lifecycle
from ...infra.settings import Settings
from ...infra.topics import Topics, open_topics
from .outbox import Outbox, SmtpConnections
from .receipts import Receipts

log = logging.getLogger(__name__)

DUTY = "notifier"
# How long a message in flight may hold up a stop or a rebalance.
GRACE_SECONDS = 20

OWED = Gauge("ontick_notifier_owed", "Messages that this replica has yet to send")
OLDEST = Gauge("ontick_notifier_oldest_owed_seconds", "The age of the oldest of them")
_NOTIFICATION = msgspec.json.Decoder(Notification)


async def run_notifier(settings: Settings, life: Lifecycle) -> None:
    life.health.unready(DUTY, "starting")
    topics = await open_topics(settings)
    if settings.smtp is None:
        log.info("there is no [smtp] section, so notifications are not emailed")
    session = asyncio.create_task(_persist(settings, topics, life))
    hurry = asyncio.create_task(life.hurrying.wait())
    try:
        await asyncio.wait([session, hurry], return_when=asyncio.FIRST_COMPLETED)
    finally:
        hurry.cancel()
        session.cancel()
        with suppress(asyncio.CancelledError):
            await session


async def _persist(settings: Settings, topics: Topics, life: Lifecycle) -> None:
    while not life.stopping.is_set():
        life.health.beat(DUTY, 180)
        try:
            async with (
                # An idempotent producer would never give up on a write, nor recover from an error.
                kafka.producer(settings, enable_idempotence=False) as producer,
                kafka.consumer(
                    settings,
                    group_id=f"{settings.prefix}.notifier",
                    session_timeout_ms=10_000,
                    heartbeat_interval_ms=1000,
                    rebalance_timeout_ms=90_000,
                ) as consumer,
            ):
                replica = _Replica(settings, consumer, Receipts(settings, topics, producer), life)
                consumer.subscribe([topics.name("notifications")], listener=replica)
                await replica.run()
        except (Unreachable, KafkaError) as error:
            life.health.unready(DUTY, str(error))
            log.warning("the notifier will reconnect", extra={"reason": str(error)})
            await life.pause(2)


class _Replica(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self, settings: Settings, consumer: AIOKafkaConsumer, receipts: Receipts, life: Lifecycle
    ) -> None:
        self._settings, self._consumer, self._receipts = settings, consumer, receipts
        self._life, self._smtp = life, SmtpConnections()
        self._outboxes: dict[TopicPartition, Outbox] = {}
        self._read_to: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        # Keeps a rebalance from falling between the fetching of records and their taking in.
        self._lock = asyncio.Lock()

    async def run(self) -> None:
        try:
            while not self._life.stopping.is_set():
                self._life.health.beat(DUTY, 180)
                batches = await self._fetch()
                async with self._lock:
                    for partition, records in batches.items():
                        await self._take(partition, records)
                self._measure()
                await self._commit()
        finally:
            await self._close()

    async def on_partitions_revoked(self, revoked: Any) -> None:
        await self._close()

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._life.health.ready(DUTY)
        partitions = sorted(each.partition for each in assigned)
        log.info("the notifier is ready", extra={"partitions": partitions})

    async def _fetch(self) -> dict[TopicPartition, list[ConsumerRecord]]:
        # While there is no assignment, as when Kafka is away, getmany ignores its own time-out.
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                return dict(await self._consumer.getmany(timeout_ms=500))
        return {}

    async def _take(self, partition: TopicPartition, records: list[ConsumerRecord]) -> None:
        if partition not in self._outboxes:
            settled = await self._receipts.read(partition.partition, records[0].offset)
            self._outboxes[partition] = Outbox(
                self._settings, partition.partition, self._receipts, settled, self._smtp
            )
        for record in records:
            try:
                notification = _NOTIFICATION.decode(record.value or b"")
            except ValueError as error:
                details = {"offset": record.offset, "reason": str(error)}
                log.error("skipped a record that is not a notification", extra=details)
            else:
                self._outboxes[partition].add(record.offset, notification)
        self._read_to[partition] = records[-1].offset + 1

    async def _commit(self) -> None:
        """Only spares the next owner some reading: the receipts are what prevent a repeat."""
        offsets = {
            partition: oldest[0] if (oldest := outbox.oldest()) else self._read_to[partition]
            for partition, outbox in self._outboxes.items()
        }
        if not offsets or offsets == self._committed:
            return
        try:
            async with kafka.time_limit(self._settings):
                await self._consumer.commit(offsets)
            self._committed = offsets
        except Unreachable as error:
            log.debug("could not commit", extra={"reason": str(error)})

    def _measure(self) -> None:
        outboxes = self._outboxes.values()
        times = [oldest[1].at.timestamp() for each in outboxes if (oldest := each.oldest())]
        OWED.set(sum(each.owed() for each in outboxes))
        OLDEST.set(time.time() - min(times) if times else 0)

    async def _close(self) -> None:
        async with self._lock:
            outboxes, self._outboxes, self._committed = self._outboxes.values(), {}, {}
            grace_seconds = 0 if self._life.hurrying.is_set() else GRACE_SECONDS
            await asyncio.gather(*(each.close(grace_seconds) for each in outboxes))
