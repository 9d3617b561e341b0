"""Finds a scheduler's hung transactions, and ends each one the way that it really ended.

Kafka ends a transaction by writing a marker, commit or abort, to each partition that it wrote to.
A broker that crashes can lose some of those markers while the coordinator records the transaction
as complete. Such a partition is then closed to readers for good. Worse, the producer's next marker
there would end the old records too, and so could commit records that were aborted.

Starting a producer waits until the coordinator has completed every earlier transaction of the same
transactional id. So whatever is still open after that is hung, and is ended before anything new is
written. By then the coordinator has forgotten the outcome, so it is read from the markers that did
arrive. If none did, no reader has seen any part of the transaction, and it is safe to abort.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from math import inf
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import (
    ClusterAuthorizationFailedError,
    KafkaError,
    TopicAuthorizationFailedError,
)
from aiokafka.record.control_record import COMMIT_MARKER, ControlRecord
from prometheus_client import Counter

from .errors import OntickError
from .kafka_partitions import OpenTransaction, PartitionLeaders
from .topics import TRANSACTIONAL, Topics

log = logging.getLogger(__name__)

ENDED = Counter("ontick_hung_transactions", "Hung transactions that were ended", ["outcome"])

# Every batch of one transaction has the same value in this header of its first record.
HEADER = "ontick-transaction"
# Longer than a scheduler's transaction may take.
WATCH_SECONDS = 15
# Longer than a broker lets any transaction take, unless transaction.max.timeout.ms was raised.
ABANDONED_SECONDS = 16 * 60
# How far apart in time the parts of a transaction are looked for. It allows for brokers' clocks.
SEARCH_MILLIS = 120_000
MEND_SECONDS = 60
_GRANT = "kafka-acls.sh --bootstrap-server … --add --allow-principal User:… --operation"


def transaction_headers() -> list[tuple[str, bytes]]:
    """The headers for the batches of a new transaction."""
    return [(HEADER, secrets.token_hex(8).encode())]


@dataclass
class _BatchFate:
    """One batch of records, and the marker that followed it, if any did."""

    offset: int
    transaction: bytes | None
    written_at_ms: int
    previous_marker_ms: int
    marker_ms: float = inf
    committed: bool | None = None

    def belongs_with(self, events: "_BatchFate") -> bool:
        if self.transaction or events.transaction:
            return self.transaction == events.transaction
        # The first release wrote no header. Its transactions are told apart by the broker's clock.
        return events.previous_marker_ms <= self.written_at_ms < events.marker_ms


class HungTransactions:
    """Looks after all that the scheduler of one partition writes with one producer."""

    def __init__(self, producer: Any, topics: Topics, number: int) -> None:
        self._producer, self._leaders = producer, PartitionLeaders(producer.client)
        self._events = TopicPartition(topics.name("events"), number)
        # A command can be forwarded to any partition, and other producers write there too.
        self._commands = topics.name("commands")
        self._partitions = [
            *(TopicPartition(topics.name(topic), number) for topic in TRANSACTIONAL),
            *(TopicPartition(self._commands, other) for other in range(topics.partitions)),
        ]
        self._noticed: TopicPartition | None = None

    def check(self) -> None:
        """Raises OntickError once one has been noticed. The next producer will end it."""
        if self._noticed:
            raise OntickError(f"a transaction has hung on {_name(self._noticed)}")

    async def end_all(self) -> None:
        """Call this after the producer has started, and before it writes anything."""
        await self._producer.client.set_topics({each.topic for each in self._partitions})
        async with asyncio.timeout(MEND_SECONDS):
            while True:
                try:
                    if not await self._end_one():
                        return
                except TopicAuthorizationFailedError as error:
                    raise OntickError(_cannot_read(error.args[0].topic)) from None
                except KafkaError as error:
                    if not error.retriable:
                        raise
                    await self._producer.client.force_metadata_update()
                    await asyncio.sleep(0.2)

    async def watch(self) -> None:
        """A marker can also be lost while the producer lives on and sees no error."""
        before: dict[TopicPartition, int] = {}
        while not self._noticed:
            await asyncio.sleep(WATCH_SECONDS)
            try:
                now = await self._leaders.blocked(self._partitions)
                for partition, offset in now.items() & before.items():
                    await self._notice(partition, offset)
                before = now
            except (KafkaError, OSError):
                # The scheduler reports an outage itself, when its own writes fail.
                await self._producer.client.force_metadata_update()

    async def _notice(self, partition: TopicPartition, offset: int) -> None:
        try:
            for each in await self._leaders.open_transactions(partition):
                if each.start_offset == offset and (
                    self._same_producer(each) or await self._abandoned(each)
                ):
                    self._noticed = partition
        except TopicAuthorizationFailedError:
            self._noticed = partition

    async def _end_one(self) -> bool:
        """Returns whether there was one. The events come first, and the other topics follow."""
        blocked = await self._leaders.blocked(self._partitions)
        for partition in filter(blocked.__contains__, self._partitions):
            for each in await self._leaders.open_transactions(partition):
                if await self._is_over(each):
                    await self._end(each, commit=await self._was_committed(each))
                    return True
        return False

    def _same_producer(self, transaction: OpenTransaction) -> bool:
        return bool(transaction.producer_id == self._producer._txn_manager.producer_id)

    async def _is_over(self, transaction: OpenTransaction) -> bool:
        if self._same_producer(transaction):
            # A later epoch belongs to a replica that has taken the partition over from this one.
            return bool(transaction.producer_epoch < self._producer._txn_manager.producer_epoch)
        return await self._abandoned(transaction)

    async def _abandoned(self, transaction: OpenTransaction) -> bool:
        """Kafka gives a scheduler a new producer id after a week's absence, or 32,767 starts."""
        return (
            transaction.partition.topic != self._commands
            and time.time() - transaction.written_at_ms / 1000 >= ABANDONED_SECONDS
            and not await self._leaders.in_progress(transaction.producer_id)
        )

    async def _was_committed(self, hung: OpenTransaction) -> bool:
        """Every transaction writes to the events, so one that is not there did not commit."""
        own = await self._fates(hung.partition, hung)
        first = next((each for each in own if each.offset >= hung.start_offset), None)
        if first is None:
            # Retention has deleted the records, so the outcome makes no difference.
            return False
        if hung.partition != self._events:
            events = await self._fates(self._events, hung)
            return any(each.committed and first.belongs_with(each) for each in events)
        for partition in self._partitions[1:]:
            others = await self._fates(partition, hung)
            if any(each.committed and each.belongs_with(first) for each in others):
                return True
        return False

    async def _fates(self, partition: TopicPartition, hung: OpenTransaction) -> list[_BatchFate]:
        """What the same producer wrote to this partition at about the same time."""
        ended: list[_BatchFate] = []
        pending: list[_BatchFate] = []
        marker_ms = 0
        async for batch in self._leaders.batches(partition, hung.written_at_ms - SEARCH_MILLIS):
            if not pending and batch.max_timestamp > hung.written_at_ms + SEARCH_MILLIS:
                break
            if batch.producer_id != hung.producer_id:
                continue
            record = next(iter(batch))
            if not batch.is_control_batch:
                transaction = dict(record.headers).get(HEADER)
                pending.append(_BatchFate(record.offset, transaction, record.timestamp, marker_ms))
                continue
            marker_ms = record.timestamp
            for fate in pending:
                fate.marker_ms = marker_ms
                fate.committed = ControlRecord.parse(record.key) == COMMIT_MARKER
            ended += pending
            pending = []
        return ended + pending

    async def _end(self, hung: OpenTransaction, *, commit: bool) -> None:
        try:
            await self._leaders.write_marker(hung, commit=commit)
        except ClusterAuthorizationFailedError:
            if not self._same_producer(hung):
                raise OntickError(_cannot_write_marker(hung, commit)) from None
            await self._end_through_coordinator(hung, commit=commit)
        outcome = "committed" if commit else "aborted"
        ENDED.labels(outcome).inc()
        details = {"topic": hung.partition.topic, "partition": hung.partition.partition}
        details |= {"offset": hung.start_offset, "outcome": outcome}
        log.warning("ended a transaction that Kafka had left hanging", extra=details)

    async def _end_through_coordinator(self, hung: OpenTransaction, *, commit: bool) -> None:
        """An empty transaction's marker ends the same producer's records, and needs no more rights.

        It is the second choice, because a crash between its two steps turns a commit into an abort.
        """
        producer = self._producer
        await producer.begin_transaction()
        producer._txn_manager.maybe_add_partition_to_txn(hung.partition)
        await (producer.commit_transaction() if commit else producer.abort_transaction())
        # The coordinator answers before it has written the marker.
        while hung in await self._leaders.open_transactions(hung.partition):
            await asyncio.sleep(0.05)


@asynccontextmanager
async def guard(producer: Any, topics: Topics, number: int) -> AsyncIterator[HungTransactions]:
    """Ends what earlier producers left hanging, then watches for as long as the block lasts."""
    hung = HungTransactions(producer, topics, number)
    await hung.end_all()
    watching = asyncio.create_task(hung.watch())
    try:
        yield hung
    finally:
        watching.cancel()


def _name(partition: TopicPartition) -> str:
    return f"partition {partition.partition} of {partition.topic}"


def _cannot_read(topic: str) -> str:
    prefix = topic.rpartition(".")[0]
    return (
        "Kafka has left a transaction hanging, as a broker's crash can, and ending it safely "
        f"needs the right to read {topic}. The scheduler mends it once you run: "
        f"{_GRANT} Read --topic {prefix}. --resource-pattern-type prefixed"
    )


def _cannot_write_marker(hung: OpenTransaction, commit: bool) -> str:
    partition = hung.partition
    remedy = (
        f"It was committed, so do not abort it. Until it is mended, allow: {_GRANT} Alter --cluster"
        if commit
        else f"Run: kafka-transactions.sh --bootstrap-server … abort --topic {partition.topic} "
        f"--partition {partition.partition} --start-offset {hung.start_offset}"
    )
    return (
        f"Kafka has left a transaction hanging on {_name(partition)}, as a broker's crash can. "
        f"Its producer id has expired, so ending it needs a right on the cluster. {remedy}"
    )
