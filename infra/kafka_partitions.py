"""Asks partitions' leaders about transactions, with requests that aiokafka has no call for."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import LeaderNotAvailableError, for_code
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)
from aiokafka.record.memory_records import MemoryRecords

_UNCOMMITTED, _COMMITTED = 0, 1
_LATEST = -1
_FETCH_BYTES = 1024 * 1024
_TEXT = CompactString("utf-8")


def _struct(**fields: Any) -> Any:
    return Schema(*fields.items(), ("tags", TaggedFields))


def _list(**fields: Any) -> Any:
    return CompactArray(_struct(**fields))


def _request(key: int, version: int, asks: Any, answers: Any) -> Callable[..., Any]:
    """Defines one version of a request. Call the result with the request's fields."""
    api = {"API_KEY": key, "API_VERSION": version}
    response = type("Answer", (Response,), api | {"SCHEMA": answers})
    fields = {"SCHEMA": asks, "RESPONSE_TYPE": response, "FLEXIBLE_VERSION": True}
    struct: Any = type("Question", (RequestStruct,), api | fields)

    class OneVersion(Request[struct]):  # type: ignore[misc]
        API_KEY = key

        def __init__(self, *values: Any) -> None:
            self._values = values

        def build(self, request_struct_class: Any) -> Any:
            return request_struct_class(*self._values, {})

    return OneVersion


_TOPICS = _list(name=_TEXT, partitions=CompactArray(Int32))
_PRODUCERS = _list(
    id=Int64, epoch=Int32, sequence=Int32, written_at=Int64, coordinator_epoch=Int32, start=Int64
)
_describe_producers = _request(
    61,
    0,
    _struct(topics=_TOPICS),
    _struct(
        throttle=Int32,
        topics=_list(
            name=_TEXT,
            partitions=_list(number=Int32, error=Int16, message=_TEXT, producers=_PRODUCERS),
        ),
    ),
)
_write_txn_markers = _request(
    27,
    1,
    _struct(
        markers=_list(
            id=Int64, epoch=Int16, commit=Boolean, topics=_TOPICS, coordinator_epoch=Int32
        )
    ),
    _struct(
        markers=_list(
            id=Int64, topics=_list(name=_TEXT, partitions=_list(number=Int32, error=Int16))
        )
    ),
)
_list_transactions = _request(
    66,
    0,
    _struct(states=CompactArray(_TEXT), producer_ids=CompactArray(Int64)),
    _struct(
        throttle=Int32,
        error=Int16,
        unknown_states=CompactArray(_TEXT),
        transactions=_list(name=_TEXT, producer_id=Int64, state=_TEXT),
    ),
)


@dataclass(frozen=True)
class OpenTransaction:
    """Records on one partition that no marker has yet committed or aborted."""

    partition: TopicPartition
    start_offset: int
    producer_id: int
    producer_epoch: int
    coordinator_epoch: int
    written_at_ms: int


class PartitionLeaders:
    """Works through a started AIOKafkaClient. Every method raises KafkaError."""

    def __init__(self, client: Any) -> None:
        self._client = client

    async def blocked(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        """Those with an open transaction, and the offset at which it stops their readers.

        Unlike the other methods, this needs only the right to describe the topics.
        """
        ends = await self._offsets(partitions, _LATEST, _UNCOMMITTED)
        stable = await self._offsets(ends, _LATEST, _COMMITTED)
        return {each: offset for each, offset in stable.items() if offset < ends[each]}

    async def open_transactions(self, partition: TopicPartition) -> list[OpenTransaction]:
        request = _describe_producers([(partition.topic, [partition.partition], {})])
        answer = await self._ask(partition, request)
        _, error, _, producers, _ = answer.topics[0][1][0]
        _check(error, partition)
        return [
            OpenTransaction(partition, start, producer, epoch, coordinator_epoch, written_at)
            for producer, epoch, _, written_at, coordinator_epoch, start, _ in producers
            if start >= 0
        ]

    async def in_progress(self, producer_id: int) -> bool:
        """Whether any coordinator has yet to finish a transaction of this producer."""
        for broker in self._client.cluster.brokers():
            answer = await self._client.send(broker.nodeId, _list_transactions([], [producer_id]))
            _check(answer.error, f"broker {broker.nodeId}")
            if any(each[2].startswith(("Ongoing", "Prepare")) for each in answer.transactions):
                return True
        return False

    async def write_marker(self, transaction: OpenTransaction, *, commit: bool) -> None:
        """The leader refuses it if the producer has since written with a later epoch."""
        partition = transaction.partition
        marker: tuple[Any, ...] = (
            transaction.producer_id,
            transaction.producer_epoch,
            commit,
            [(partition.topic, [partition.partition], {})],
            max(transaction.coordinator_epoch, 0),
            {},
        )
        answer = await self._ask(partition, _write_txn_markers([marker]))
        _check(answer.markers[0][1][0][1][0][1], partition)

    async def batches(self, partition: TopicPartition, since_ms: int) -> AsyncIterator[Any]:
        """Every batch from that time to the end, with the markers that a consumer would hide."""
        offset = (await self._offsets([partition], since_ms, _UNCOMMITTED))[partition]
        end = (await self._offsets([partition], _LATEST, _UNCOMMITTED))[partition]
        while 0 <= offset < end:
            wanted = [(partition.topic, [(partition.partition, offset, _FETCH_BYTES)])]
            request = FetchRequest(100, 1, _FETCH_BYTES, _UNCOMMITTED, wanted)
            _, error, *_, data = (await self._ask(partition, request)).topics[0][1][0]
            _check(error, partition)
            records = MemoryRecords(data)
            while batch := records.next_batch():
                offset = batch.next_offset
                yield batch

    async def _offsets(
        self, partitions: Iterable[TopicPartition], at_ms: int, isolation: int
    ) -> dict[TopicPartition, int]:
        wanted: dict[int, dict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
        for each in partitions:
            wanted[self._leader(each)][each.topic].append((each.partition, at_ms))
        found = {}
        for leader, topics in wanted.items():
            request = OffsetRequest(-1, isolation, list(topics.items()))
            for topic, answers in (await self._client.send(leader, request)).topics:
                for number, error, _, offset in answers:
                    _check(error, TopicPartition(topic, number))
                    found[TopicPartition(topic, number)] = offset
        return found

    async def _ask(self, partition: TopicPartition, request: Any) -> Any:
        return await self._client.send(self._leader(partition), request)

    def _leader(self, partition: TopicPartition) -> int:
        leader: int | None = self._client.cluster.leader_for_partition(partition)
        if leader is None or leader < 0:
            raise LeaderNotAvailableError(partition)
        return leader


def _check(error_code: int, subject: object) -> None:
    if error_code:
        raise for_code(error_code)(subject)
