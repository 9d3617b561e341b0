"""Reads this worker's orders from the work topic: each once, in order, through any outage."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError
from msgspec import DecodeError

from ...events.work import ORDERS, Orders
from ...infra.errors import Unreachable
from ...infra.kafka import consumer, follow, time_limit
from ...infra.settings import Settings

log = logging.getLogger(__name__)


class OrderReader:
    def __init__(
        self,
        settings: Settings,
        topic: str,
        partitions: Iterable[int],
        name: str,
        *,
        on_start: Callable[[], None],
        on_orders: Callable[[list[Orders]], None],
    ) -> None:
        """`name` begins each of the worker's ids.

        `on_start` is called when no later order can be missed, and again if some were.
        """
        self._settings = settings
        self._partitions = [TopicPartition(topic, number) for number in partitions]
        self._name = name.encode()
        self._on_start = on_start
        self._on_orders = on_orders
        self._positions: dict[TopicPartition, int] = {}

    async def run(self) -> None:
        while True:
            try:
                # Going back to the topic's start would replay grants, and so run them again.
                async with consumer(self._settings, auto_offset_reset="none") as client:
                    await self._seek(client)
                    while True:
                        self._take(await client.getmany(timeout_ms=60_000))
            except OffsetOutOfRangeError:
                log.error("the work topic no longer has this worker's place; joining afresh")
                self._positions.clear()
            except (Unreachable, KafkaError) as error:
                log.warning("cannot read orders: %s", error)
                await asyncio.sleep(1)

    async def _seek(self, client: Any) -> None:
        if self._positions:
            client.assign(self._partitions)
            for partition, offset in self._positions.items():
                client.seek(partition, offset)
            return
        async with time_limit(self._settings, 15):
            await follow(client, self._partitions)
            self._positions = {each: await client.position(each) for each in self._partitions}
        self._on_start()

    def _take(self, batches: dict[TopicPartition, list[Any]]) -> None:
        found = []
        for partition, records in batches.items():
            for record in records:
                self._positions[partition] = record.offset + 1
                # Other workers' orders are not worth decoding.
                if record.value and self._name in record.value:
                    try:
                        found.append(ORDERS.decode(record.value))
                    except DecodeError as error:
                        log.error("unreadable orders at offset %d: %s", record.offset, error)
        self._on_orders(found)
