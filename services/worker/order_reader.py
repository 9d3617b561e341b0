"""Reads this worker's orders from the work topic: each once, in order, through any outage.

Whenever orders cannot reach the worker, it is not ready, and says why.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from time import monotonic
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError
from msgspec import Raw, Struct, json

from ...events.versions import NewerFormat, RecordReader
from ...events.work import Orders
from ...infra.errors import Unreachable
from ...infra.health import Health
from ...infra.kafka import consumer, follow, time_limit
from ...infra.settings import Settings

log = logging.getLogger(__name__)

# Kafka answers a fetch twice a second even when there is nothing new, and the scheduler's
# transactions last milliseconds. A partition that does neither for this long is in trouble.
STALL_SECONDS = 10
_CHECK_SECONDS = 1
_FETCHING, _DECODING = "worker orders", "worker order records"


class ReceivedOrders(Orders, kw_only=True):
    """Orders whose assignments are still JSON, so that a bad one cannot spoil the others."""

    assign: list[Raw] = []  # type: ignore[assignment]  # noqa: RUF012


class Addressee(Struct):
    """The fields that orders have in every version of the protocol."""

    org: str
    worker: str


_ORDERS = RecordReader(json.Decoder(ReceivedOrders))


class OrderReader:
    def __init__(
        self,
        settings: Settings,
        topic: str,
        partitions: Iterable[int],
        name: str,
        health: Health,
        *,
        on_start: Callable[[], None],
        on_orders: Callable[[list[ReceivedOrders]], None],
        on_newer_orders: Callable[[Addressee, NewerFormat], None],
    ) -> None:
        """`name` is the prefix of each id under which the worker joins.

        `on_start` is called when no later order can be missed, and again if some were.
        """
        self._settings = settings
        self._topic = topic
        self._partitions = [TopicPartition(topic, number) for number in partitions]
        self._name = name.encode()
        self._health = health
        self._on_start = on_start
        self._on_orders = on_orders
        self._on_newer_orders = on_newer_orders
        self._positions: dict[TopicPartition, int] = {}
        self._trouble: str | None = None
        health.unready(_FETCHING, "connecting")

    async def run(self) -> None:
        while True:
            try:
                # Going back to the topic's start would replay grants, and so run them again.
                async with consumer(self._settings, auto_offset_reset="none") as client:
                    await self._seek(client)
                    await self._read(client)
            except OffsetOutOfRangeError:
                log.error("the work topic no longer has this worker's place; joining afresh")
                self._positions.clear()
            except (Unreachable, KafkaError) as error:
                self._set_trouble(str(error))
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
        self._set_trouble(None)
        self._on_start()

    async def _read(self, client: Any) -> None:
        watches = [_StallWatch(client, partition) for partition in self._partitions]
        check_at = monotonic() + _CHECK_SECONDS
        while True:
            self._take(await client.getmany(timeout_ms=1000 * _CHECK_SECONDS))
            if monotonic() < check_at:
                continue
            check_at = monotonic() + _CHECK_SECONDS
            if stalls := [stall for watch in watches if (stall := watch.check())]:
                self._set_trouble("; ".join(stalls))
            # A new consumer has no stall yet, but that does not show that the trouble is over.
            elif all(client.last_poll_timestamp(each) for each in self._partitions):
                self._set_trouble(None)

    def _set_trouble(self, cause: str | None) -> None:
        if cause is None:
            self._health.ready(_FETCHING)
        elif cause != self._trouble:
            self._health.unready(_FETCHING, f"cannot read {self._topic}: {cause}")
            log.warning("cannot read orders from %s: %s", self._topic, cause)
        self._trouble = cause

    def _take(self, batches: dict[TopicPartition, list[Any]]) -> None:
        found = []
        for partition, records in batches.items():
            for record in records:
                self._positions[partition] = record.offset + 1
                # Other workers' orders are not worth decoding.
                if not record.value or self._name not in record.value:
                    continue
                try:
                    try:
                        found.append(_ORDERS.read(record.value))
                    except NewerFormat as error:
                        self._on_newer_orders(json.decode(record.value, type=Addressee), error)
                    self._health.ready(_DECODING)
                except (ValueError, RecursionError) as error:
                    place = f"offset {record.offset} of {self._topic}, partition {record.partition}"
                    self._health.unready(_DECODING, f"unreadable orders at {place}: {error}")
                    log.error("unreadable orders at %s: %s", place, error)
        self._on_orders(found)


class _StallWatch:
    """Notices the two faults in which a consumer raises nothing, and just gets no records."""

    def __init__(self, client: Any, partition: TopicPartition) -> None:
        self._client, self._partition = client, partition
        self._last_fetch: int | None = None
        self._open_at: int | None = None
        self._fetched_at = self._opened_at = monotonic()

    def check(self) -> str | None:
        client, partition, now = self._client, self._partition, monotonic()
        if (fetch := client.last_poll_timestamp(partition)) != self._last_fetch:
            self._last_fetch, self._fetched_at = fetch, now
        if now - self._fetched_at > STALL_SECONDS:
            return f"no broker answers for partition {partition.partition}"
        # A reader of committed records gets nothing past the start of an open transaction.
        stable = client.last_stable_offset(partition)
        open_at = None if stable == client.highwater(partition) else stable
        if open_at is None or open_at != self._open_at:
            self._open_at, self._opened_at = open_at, now
        if now - self._opened_at > STALL_SECONDS:
            return f"an open transaction blocks partition {partition.partition} at offset {open_at}"
        return None
