"""The notifier role: reads the notifications topic, and sends each to all its recipients."""

import asyncio
import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from aiokafka import (
    AIOKafkaConsumer,
    AIOKafkaProducer,
    ConsumerRebalanceListener,
    ConsumerRecord,
    TopicPartition,
)
from aiokafka.errors import KafkaError
from prometheus_client import Gauge

from ...events.versions import NewerFormat
from ...infra import kafka
from ...infra.errors import Unreachable
from ...infra.handover import HandoverAssignor
from ...infra.runtime import Lifecycle
from ...infra.settings import Settings
from ...infra.topics import Topics, open_topics
from .partition import NotifierPartition
from .receipts import ReceiptWriter, group_id, read_progress
from .smtp_limits import SmtpLimits

log = logging.getLogger(__name__)

DUTY = "notifier"
STALL_SECONDS = 180
# How long a message in flight may hold up a stop or a rebalance.
GRACE_SECONDS = 20

OWED = Gauge("ontick_notifier_owed", "Messages that this replica has yet to send")
OLDEST = Gauge("ontick_notifier_oldest_owed_seconds", "The age of the oldest of them")


async def run_notifier(settings: Settings, life: Lifecycle) -> None:
    life.health.unready(DUTY, "starting")
    topics = await open_topics(settings)
    if settings.smtp is None:
        log.info("there is no [smtp] section, so notifications are not emailed")
    session = asyncio.create_task(_stay_connected(settings, topics, life))
    hurry = asyncio.create_task(life.hurrying.wait())
    try:
        await asyncio.wait([session, hurry], return_when=asyncio.FIRST_COMPLETED)
    finally:
        hurry.cancel()
        session.cancel()
        with suppress(asyncio.CancelledError):
            await session


async def _stay_connected(settings: Settings, topics: Topics, life: Lifecycle) -> None:
    assignor = HandoverAssignor()
    while not life.stopping.is_set():
        life.health.beat(DUTY, STALL_SECONDS)
        try:
            async with (
                # An idempotent producer would never give up on a write, nor recover from an error.
                kafka.producer(settings, enable_idempotence=False) as producer,
                kafka.consumer(
                    settings,
                    group_id=group_id(settings),
                    partition_assignment_strategy=[assignor],
                    session_timeout_ms=10_000,
                    heartbeat_interval_ms=1000,
                    rebalance_timeout_ms=90_000,
                ) as consumer,
            ):
                notifier = _Notifier(settings, topics, life, consumer, producer, assignor)
                consumer.subscribe([topics.name("notifications")], listener=notifier)
                await notifier.run()
        except (Unreachable, KafkaError, TimeoutError) as error:
            life.health.unready(DUTY, str(error))
            log.warning("the notifier will reconnect", extra={"reason": str(error)})
            await life.pause(2)


class _Notifier(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        settings: Settings,
        topics: Topics,
        life: Lifecycle,
        consumer: AIOKafkaConsumer,
        producer: AIOKafkaProducer,
        assignor: HandoverAssignor,
    ) -> None:
        self._settings, self._topics, self._life = settings, topics, life
        self._consumer, self._producer, self._assignor = consumer, producer, assignor
        self._smtp = SmtpLimits()
        # Partitions that are assigned to this replica, and whose progress it has yet to read.
        self._to_open: set[TopicPartition] = set()
        self._open: dict[TopicPartition, NotifierPartition] = {}
        self._declined: set[TopicPartition] = set()
        self._committed: dict[TopicPartition, int] = {}
        # A stop during a rebalance must wait for the messages that the rebalance is waiting for.
        self._closing = asyncio.Lock()

    async def run(self) -> None:
        try:
            while not self._life.stopping.is_set():
                self._beat()
                await self._open_assigned()
                # Records of a partition that is not open are dropped: opening it seeks back.
                batches = await self._fetch()
                for place, partition in self._open.items():
                    if place not in self._declined:
                        with self._declining_if_newer(place):
                            partition.take(batches.get(place, []))
                self._measure()
                await asyncio.gather(*(each.checkpoint_if_due() for each in self._open.values()))
                await self._commit()
        finally:
            await self._close()

    async def on_partitions_revoked(self, revoked: Any) -> None:
        await self._close()

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._to_open = set(assigned)
        self._life.health.ready(DUTY)
        partitions = sorted(each.partition for each in self._to_open)
        log.info("the notifier is ready", extra={"partitions": partitions})

    async def _open_assigned(self) -> None:
        if not (places := self._to_open):
            return
        async with kafka.consumer(self._settings, fetch_max_wait_ms=20) as reader:
            # A rebalance replaces the set, and what was read before it may then be out of date.
            while places and places is self._to_open:
                place = places.pop()
                async with kafka.time_limit(self._settings, 30):
                    group_offset = await self._consumer.committed(place) or 0
                with self._declining_if_newer(place):
                    number = place.partition
                    start = await read_progress(
                        reader, self._topics, number, group_offset, self._beat
                    )
                    if places is self._to_open:
                        self._consumer.seek(place, start.next_offset)
                        writer = ReceiptWriter(self._settings, self._topics, number, self._producer)
                        self._open[place] = NotifierPartition(
                            self._settings, place, start, writer, self._smtp
                        )

    @contextmanager
    def _declining_if_newer(self, place: TopicPartition) -> Iterator[None]:
        try:
            yield
        except NewerFormat as error:
            reason = f"left to a newer notifier, because of a record that it cannot read: {error}"
            log.error("a partition is %s", reason, extra={"partition": place.partition})
            self._life.health.unready(f"{DUTY} partition {place.partition}", reason)
            self._declined.add(place)
            self._assignor.decline(self._consumer, place.partition)

    async def _fetch(self) -> dict[TopicPartition, list[ConsumerRecord]]:
        # While there is no assignment, as when Kafka is away, getmany ignores its own time-out.
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                return dict(await self._consumer.getmany(timeout_ms=500))
        return {}

    async def _commit(self) -> None:
        """The group's offset stays at the oldest notification that is owed.

        The first release knows no checkpoints and starts from there, so it would lose nothing.
        """
        offsets = {
            place: partition.queues.progress().oldest_offset
            for place, partition in self._open.items()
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
        queues = [partition.queues for partition in self._open.values()]
        times = [oldest.timestamp() for each in queues if (oldest := each.oldest_time())]
        OWED.set(sum(each.owed() for each in queues))
        OLDEST.set(time.time() - min(times) if times else 0)

    def _beat(self) -> None:
        self._life.health.beat(DUTY, STALL_SECONDS)

    async def _close(self) -> None:
        partitions = self._open.values()
        self._to_open, self._open, self._committed = set(), {}, {}
        grace_seconds = 0 if self._life.hurrying.is_set() else GRACE_SECONDS
        async with self._closing:
            await asyncio.gather(*(each.close(grace_seconds) for each in partitions))
