"""Kafka clients, with the settings and deadlines that every role needs."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import KafkaConnectionError, KafkaError

from .errors import OntickError, Unreachable
from .settings import Settings

MAX_RECORD_BYTES = 8 * 1024 * 1024
CONNECT_SECONDS = 5


def client_options(settings: Settings) -> dict[str, Any]:
    """The address and credentials, as every aiokafka client takes them."""
    options: dict[str, Any] = {
        "bootstrap_servers": [server.strip() for server in settings.kafka.split(",")],
        "security_protocol": settings.kafka_security_protocol,
    }
    if settings.kafka_security_protocol.endswith("SSL"):
        options["ssl_context"] = _tls(settings)
    if settings.kafka_security_protocol.startswith("SASL"):
        if not (settings.kafka_username and settings.kafka_password):
            raise OntickError("SASL needs kafka_username and kafka_password")
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password.get_secret_value()
    return options


def _tls(settings: Settings) -> ssl.SSLContext:
    authority, certificate, key = (
        settings.base_dir / path if path else None
        for path in (settings.kafka_ca_file, settings.kafka_cert_file, settings.kafka_key_file)
    )
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            context.load_cert_chain(certificate, key)
    except OSError as error:
        raise OntickError(f"cannot load the TLS files for Kafka: {error}") from None
    return context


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
            isinstance(error, KafkaConnectionError)
            and settings.kafka_security_protocol != "PLAINTEXT"
        ):
            reason = await _handshake_failure(settings) or reason
        raise Unreachable(f"cannot reach Kafka at {settings.kafka} ({reason})") from error


reaching = time_limit


async def _handshake_failure(settings: Settings) -> str | None:
    """aiokafka says only "Unable to bootstrap" for a wrong password or an unknown certificate."""
    options = client_options(settings)
    host, port, _ = collect_hosts(options.pop("bootstrap_servers"))[0]
    try:
        connection = await create_conn(host, port, request_timeout_ms=2000, **options)
    except (KafkaError, OSError) as error:
        return str(error)
    connection.close()
    return None


async def close(closing: Awaitable[object], seconds: float = 2) -> None:
    """With the broker down, a client's stop() can hang for ever.

    It can also raise the CancelledError of one of its own tasks, which would end the caller's.
    """
    outcome = asyncio.gather(closing, return_exceptions=True)
    # Nobody else reads it if the caller is cancelled, and asyncio would log that as an error.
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
    client = AIOKafkaProducer(**client_options(settings), **defaults | options)
    try:
        async with time_limit(settings, 30 if "transactional_id" in options else CONNECT_SECONDS):
            await client.start()
        yield client
    finally:
        try:
            await close(client.stop())
        finally:
            # Cut short, stop() leaves the sender retrying: its stale batch would arrive some day.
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
    client = AIOKafkaConsumer(**client_options(settings), **defaults | options)
    try:
        async with time_limit(settings):
            await client.start()
        yield client
    finally:
        await close(client.stop())
        # Cut short, stop() leaves the connections open.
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
