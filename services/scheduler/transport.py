"""Every private part of Faust that ontick overrides. Faust is pinned exactly because of these."""

import asyncio
import logging
from collections.abc import Callable
from itertools import count
from typing import Any

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError
from faust.app import base
from faust.tables.manager import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import ConsumerMessage

from ...infra.handover import HandoverAssignor
from ...infra.kafka import close
from .command_buffer import Cursor, Fetched

log = logging.getLogger(__name__)
# Faust narrates the start and stop of the classes below through this logger.
log.setLevel(logging.WARNING)

# The least that a broker allows by default. It is how long a killed replica keeps its partitions.
SESSION_SECONDS = 6


class App(faust.App):
    """Consumes committed records only, and hands over each partition's fetch as one message."""

    client_options: dict[str, Any]
    # Each owned partition's cursor, or None while it wants nothing.
    cursors: Callable[[], dict[int, Cursor | None]]
    # The partitions that the group must give to other replicas.
    declined: set[int]

    class BootStrategy(base.BootStrategy):
        # Faust's producer would write outside the transaction.
        enable_kafka_producer = False

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """There are no tables, so nothing belongs on disk."""


class Tables(TableManager):
    async def on_start(self) -> None:
        """As Faust's, without its second of sleep."""
        await self._update_channels()
        await self.recovery.start()


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        app: Any = self.app
        self._handover = HandoverAssignor()
        return AIOKafkaConsumer(
            **app.client_options,
            client_id="ontick-scheduler",
            group_id=app.conf.id,
            partition_assignment_strategy=[self._handover],
            isolation_level="read_committed",
            enable_auto_commit=False,
            # For a position that has been deleted. The owner notices the gap, and records it.
            auto_offset_reset="earliest",
            session_timeout_ms=SESSION_SECONDS * 1000,
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=10_000,
            request_timeout_ms=15_000,
            # A replica whose buffers are full is only busy. The watchdog ends one that is stuck.
            max_poll_interval_ms=2**31 - 1,
            max_partition_fetch_bytes=256 * 1024,
        )

    async def on_thread_stop(self) -> None:
        await close(super().on_thread_stop(), seconds=4)
        if self._consumer is not None:
            await close(self._consumer._client.close())

    async def decline(self, partition: int) -> None:
        self._handover.decline(self._ensure_consumer(), partition)

    async def fetch(self, cursors: dict[Any, Cursor], seconds: float) -> dict[Any, list[Fetched]]:
        consumer = self._ensure_consumer()
        for partition, cursor in cursors.items():
            if not cursor.sought:
                consumer.seek(partition, cursor.offset)
                cursor.sought = True
        found = await consumer.getmany(*cursors, timeout_ms=seconds * 1000)
        fetched = {}
        for partition, records in found.items():
            cursor = cursors[partition]
            end = consumer.highwater(partition) or 0
            fetched[partition] = [Fetched(cursor, cursor.offset, records, end)]
            cursor.offset = max(cursor.offset, records[-1].offset + 1)
        return fetched


class _Consumer(driver.Consumer):
    _serial = count(1)

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def perform_seek(self) -> None:
        """Positions come from the events topic, never from the group's offsets."""

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust's check for stalls is about acknowledgements, which are not used."""

    async def _getmany(self, active_partitions: Any, timeout: float) -> Any:
        app: Any = self.app
        thread: Any = self._thread
        owned = app.cursors()
        for partition in app.declined & owned.keys():
            await thread.call_thread(thread.decline, partition)
        cursors = {
            TopicPartition(*each): cursor
            for each in active_partitions
            if (cursor := owned.get(each.partition))
        }
        if len(cursors) < len(owned) or not cursors:
            # A partition that wants no input now may soon want some, so the fetch must be short.
            timeout = 0.05
        try:
            if cursors:
                return await thread.call_thread(thread.fetch, cursors, timeout)
        except (IllegalStateError, AssertionError):
            log.debug("a rebalance overtook a fetch")
        except KafkaError as error:
            log.warning("cannot fetch commands", extra={"error": repr(error)})
            timeout = 1
        await asyncio.sleep(timeout)
        return {}

    def _to_message(self, tp: Any, record: Any) -> ConsumerMessage:
        # Faust drops a message whose offset goes back, as a real one does after a failed commit.
        serial, generation = next(self._serial), self.app.consumer_generation_id
        return ConsumerMessage(
            tp.topic, tp.partition, serial, 0, 0, [], None, record, None, 0, 0, tp,
            generation_id=generation,
        )  # fmt: skip


class _Transport(driver.Transport):
    Consumer = _Consumer
