"""Kafka clients, with the settings and deadlines that every role needs."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import KafkaConnectionError, KafkaError, NodeNotReadyError
from aiokafka.protocol.metadata import MetadataRequest

from .errors import Unreachable
from .kafka_security import security_options
from .settings import Settings

MAX_RECORD_BYTES = 8 * 1024 * 1024
CONNECT_SECONDS = 5
# By this time every bootstrap address has been tried, if none has answered.
LAST_ADDRESS_SECONDS = 0.6


def client_options(settings: Settings) -> dict[str, Any]:
    """The addresses and credentials, as every aiokafka client takes them."""
    return {"bootstrap_servers": bootstrap_servers(settings), **security_options(settings)}


def bootstrap_servers(settings: Settings) -> list[str]:
    return [server.strip() for server in settings.kafka.split(",") if server.strip()]


async def with_answering_broker(settings: Settings) -> Settings:
    """The settings with only a bootstrap address that answers now. Raises Unreachable.

    aiokafka tries the addresses in turn, and waits a whole request time-out on one that accepts a
    connection and never answers. A client learns of the other brokers from the one that it asks.
    """
    servers = bootstrap_servers(settings)
    if len(servers) < 2:
        return settings

    async def answers(server: str, delay: float) -> str:
        await asyncio.sleep(delay)
        await _try_broker(settings, server)
        return server

    random.shuffle(servers)
    tries = [
        asyncio.create_task(answers(server, LAST_ADDRESS_SECONDS * place / len(servers)))
        for place, server in enumerate(servers)
    ]
    try:
        async with time_limit(settings):
            for outcome in asyncio.as_completed(tries):
                with suppress(KafkaError, OSError):
                    return settings.model_copy(update={"kafka": await outcome})
            raise KafkaConnectionError("none of the addresses answers")
    finally:
        for each in tries:
            each.cancel()
        await asyncio.gather(*tries, return_exceptions=True)


async def _try_broker(settings: Settings, server: str, seconds: float = CONNECT_SECONDS) -> None:
    ((host, port, _),) = collect_hosts([server])
    connection = await create_conn(
        host, port, request_timeout_ms=seconds * 1000, **security_options(settings)
    )
    try:
        # aiokafka takes the refusal of an OAuth token for success. It shows only in the answer to
        # the next request, which names no broker.
        if not (await connection.send(MetadataRequest([]))).brokers:
            raise KafkaConnectionError("the broker refused the credentials, or is still starting")
    finally:
        connection.close()


@asynccontextmanager
async def time_limit(settings: Settings, seconds: float = CONNECT_SECONDS) -> AsyncIterator[None]:
    """Raises Unreachable, with the cause, if Kafka fails in the block or takes too long."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except (KafkaError, OSError) as error:
        reason = str(error) or (
            f"no answer in {seconds:g} s" if isinstance(error, TimeoutError) else repr(error)
        )
        if (
            isinstance(error, KafkaConnectionError | NodeNotReadyError)
            and settings.kafka_security_protocol != "PLAINTEXT"
        ):
            reason = await _handshake_failure(settings) or reason
        raise Unreachable(f"cannot reach Kafka at {settings.kafka} ({reason})") from error


async def _handshake_failure(settings: Settings) -> str | None:
    """aiokafka says only "Unable to bootstrap" for a wrong password or an unknown certificate."""
    try:
        await _try_broker(settings, bootstrap_servers(settings)[0], seconds=2)
    except (KafkaError, OSError) as error:
        return str(error)
    return None


async def close(closing: Awaitable[object], seconds: float = 2) -> None:
    """Waits a limited time for a client to stop, because with the broker down it may never do so.

    Stopping can also raise the CancelledError of one of the client's own tasks. That is swallowed
    here, or it would end the caller's task too.
    """
    outcome = asyncio.gather(closing, return_exceptions=True)
    # If the caller is cancelled nobody reads the outcome, and asyncio would log that as an error.
    outcome.add_done_callback(lambda _: outcome.exception())
    with suppress(TimeoutError):
        await asyncio.wait_for(outcome, seconds)


@asynccontextmanager
async def producer(settings: Settings, **options: Any) -> AsyncIterator[AIOKafkaProducer]:
    """A started, idempotent producer that waits for all replicas."""
    defaults = {
        "acks": "all",
        "enable_idempotence": True,
        # aiokafka's lz4 is fixed at a level that takes ten times as long, and packs less tightly.
        "compression_type": "zstd",
        "max_batch_size": 512 * 1024,
        "max_request_size": MAX_RECORD_BYTES,
        "request_timeout_ms": 10_000,
    }
    connection = client_options(await with_answering_broker(settings))
    client = AIOKafkaProducer(**connection, **defaults | options)
    try:
        async with time_limit(settings, 30 if "transactional_id" in options else CONNECT_SECONDS):
            await client.start()
        yield client
    finally:
        try:
            await close(client.stop())
        finally:
            # If stop() timed out, the sender is still retrying, and could deliver a stale batch.
            await close(client._sender.close(), seconds=0.1)
            await close(client.client.close())


@asynccontextmanager
async def consumer(settings: Settings, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
    """A started consumer of committed records, with no group unless one is given."""
    defaults = {
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "request_timeout_ms": 15_000,
    }
    connection = client_options(await with_answering_broker(settings))
    client = AIOKafkaConsumer(**connection, **defaults | options)
    try:
        async with time_limit(settings):
            await client.start()
        yield client
    finally:
        await close(client.stop())
        # If stop() timed out, the connections are still open.
        await close(client._client.close())


async def follow(client: AIOKafkaConsumer, partitions: list[TopicPartition]) -> None:
    """Reads from now on. On return, nothing that is committed later can be missed."""
    client.assign(partitions)
    for partition, offset in (await client.end_offsets(partitions)).items():
        client.seek(partition, offset)


async def read_range(
    client: AIOKafkaConsumer, partition: TopicPartition, start: int, end: int
) -> AsyncIterator[ConsumerRecord]:
    """The records from `start` up to `end`. Raises TimeoutError if they stop coming."""
    if start >= end:
        return
    client.assign([partition])
    client.seek(partition, start)
    moved_at = time.monotonic()
    while start < end:
        for record in (await client.getmany(timeout_ms=50)).get(partition, ()):
            if record.offset < end:
                yield record
        # A transaction's marker takes an offset too, and only the position shows it.
        if (position := await client.position(partition)) > start:
            start, moved_at = position, time.monotonic()
        elif time.monotonic() - moved_at > 30:
            raise TimeoutError(f"{partition.topic} gives nothing after offset {start}")
