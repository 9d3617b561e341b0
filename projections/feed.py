"""Reads the events topic from where the database left off, after checking it is the same log."""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition

from ..infra import kafka
from ..infra.errors import OntickError
from ..infra.settings import Settings
from ..infra.topics import Topics
from .batch import EventBatch, Progress, checksum

# Bounds a transaction, and with it how long the lease goes without renewal.
_BATCH_BYTES = 16 * 1024 * 1024
_POLL_RECORDS = 500
# A batch stops lingering when no record has come for this long.
_QUIET_SECONDS = 0.2


class AnotherLog(OntickError):
    """The database was made from other events than the topic holds, as after a restore."""


class Feed:
    def __init__(self, settings: Settings, topics: Topics, consumer: AIOKafkaConsumer) -> None:
        self._settings = settings
        self._consumer = consumer
        self._topic = topics.name("events")
        self._partitions = [TopicPartition(self._topic, n) for n in range(topics.partitions)]
        self._ends: dict[int, int] = {}
        consumer.assign(self._partitions)

    async def resume(self, progress: Mapping[int, Progress]) -> None:
        """Raises AnotherLog if `progress` was not made on this log."""
        if len(progress) != len(self._partitions):
            raise self._another_log(
                f"it has {len(self._partitions)} partitions, not {len(progress)}"
            )
        async with kafka.time_limit(self._settings, 30):
            starts = await self._consumer.beginning_offsets(self._partitions)
            ends = await self.ends()
            for partition in self._partitions:
                done = progress[partition.partition]
                if done.next_offset > ends[done.partition]:
                    raise self._another_log(
                        f"partition {done.partition} ends at offset {ends[done.partition]}, "
                        f"and the projections are at {done.next_offset}"
                    )
                if done.next_offset < starts[partition]:
                    raise OntickError(
                        f"the events before offset {starts[partition]} of {self._topic}, partition "
                        f"{done.partition}, have been deleted, and the projections need them from "
                        f"{done.next_offset}: restore the topic, and keep it for ever"
                    )
                if done.next_offset > starts[partition]:
                    await self._check_last_record(partition, done)
                self._consumer.seek(partition, done.next_offset)

    async def fill(self, batch: EventBatch, wait_seconds: float, linger_seconds: float = 0) -> None:
        """Waits for the first records, then for up to `linger_seconds` while more keep coming."""
        size, deadline = 0, time.monotonic() + linger_seconds
        while size < _BATCH_BYTES:
            fetched = await self._consumer.getmany(
                timeout_ms=int(wait_seconds * 1000), max_records=_POLL_RECORDS
            )
            for partition, records in fetched.items():
                for record in records:
                    batch.add(partition.partition, record.offset, record.value)
                    size += record.serialized_value_size
            left = deadline - time.monotonic()
            if not fetched or left <= 0:
                break
            wait_seconds = min(left, _QUIET_SECONDS) if batch.has_unfinished_runs else 0

    async def ends(self) -> dict[int, int]:
        """The end of each partition's committed records. Raises Unreachable if Kafka is gone."""
        async with kafka.time_limit(self._settings):
            found = await self._consumer.end_offsets(self._partitions)
        self._ends = {partition.partition: offset for partition, offset in found.items()}
        return self._ends

    async def positions(self) -> dict[int, int]:
        """Unlike a store's offsets, these are past transaction markers and aborted records."""
        return {each.partition: await self._consumer.position(each) for each in self._partitions}

    async def lags(self) -> dict[int, int]:
        positions, lags = await self.positions(), {}
        for partition in self._partitions:
            number = partition.partition
            end = max(self._ends[number], self._consumer.last_stable_offset(partition) or 0)
            lags[number] = max(0, end - positions[number])
        return lags

    async def _check_last_record(self, partition: Any, done: Progress) -> None:
        offset = done.next_offset - 1
        self._consumer.seek(partition, offset)
        records: list[Any] = []
        while not records and await self._consumer.position(partition) == offset:
            fetched = await self._consumer.getmany(partition, timeout_ms=200, max_records=1)
            records = fetched.get(partition, [])
        if [(each.offset, checksum(each.value)) for each in records] != [(offset, done.checksum)]:
            raise self._another_log(f"partition {done.partition} differs at offset {offset}")

    def _another_log(self, evidence: str) -> AnotherLog:
        return AnotherLog(
            f"{self._topic} is not the log that this database was made from ({evidence})"
        )


@asynccontextmanager
async def open_feed(settings: Settings, topics: Topics) -> AsyncIterator[Feed]:
    # With "none", an offset out of range is an error, where a reset would silently apply twice.
    async with kafka.consumer(settings, auto_offset_reset="none") as consumer:
        yield Feed(settings, topics, consumer)
