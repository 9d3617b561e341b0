"""Copies the logs topic to PostgreSQL, and deletes logs after `run_log_days`.

It runs beside the active projector with connections of its own, so neither holds the other up.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import asyncpg
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError
from msgspec import json

from ..events.run_logs import KEPT_BYTES, LogChunk, visible
from ..infra import kafka, postgres
from ..infra.errors import OntickError
from ..infra.postgres import Connection
from ..infra.settings import Settings
from ..infra.topics import Topics
from .sql import statements

logger = logging.getLogger(__name__)

_EXPIRE_EVERY_SECONDS = 3600
_RETRY_SECONDS = 3
_ROWS_AT_ONCE = 5000
_CHUNK = json.Decoder(LogChunk)
_SQL = statements("log_projector.sql")
_TROUBLES = (OntickError, KafkaError, asyncpg.PostgresError, OSError)


async def keep_projecting_logs(settings: Settings, topics: Topics) -> None:
    """Runs until it is canceled."""
    said = ""
    while True:
        try:
            await _project(settings, topics)
        except _TROUBLES as error:
            trouble = str(error) or repr(error)
            if isinstance(error, TopicAuthorizationFailedError):
                trouble = f"the projector lacks the right to Read {topics.name('logs')}"
            if trouble != said:
                logger.warning("runs' logs are not reaching the views: %s", trouble)
            said = trouble
        await asyncio.sleep(_RETRY_SECONDS)


async def keep_expiring_logs(settings: Settings) -> None:
    """Runs until it is canceled."""
    while True:
        try:
            async with postgres.connect(settings, name="ontick-retention") as connection:
                await expire_logs(connection, settings.run_log_days)
        except _TROUBLES as error:
            logger.warning("could not delete old logs, and will try again: %s", error)
        await asyncio.sleep(_EXPIRE_EVERY_SECONDS)


async def expire_logs(connection: Connection, days: int) -> None:
    while await connection.fetchval(_SQL["delete_old"], days, _ROWS_AT_ONCE) == _ROWS_AT_ONCE:
        pass
    await connection.execute(_SQL["delete_without_run"])


async def _project(settings: Settings, topics: Topics) -> None:
    async with (
        postgres.connect(settings, name="ontick-logs") as connection,
        kafka.consumer(settings) as consumer,
    ):
        await connection.execute(
            # The table may grow a thousandfold before its statistics follow.
            "SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan;"
            # A frozen projector must not keep the lock from the one that takes over.
            "SET idle_in_transaction_session_timeout = '10s'"
        )
        stored = {row[0]: (row[1], row[2]) for row in await connection.fetch(_SQL["progress"])}
        async with kafka.time_limit(settings, 30):
            await _resume(consumer, topics, stored)
        while True:
            fetched = await consumer.getmany(timeout_ms=1000, max_records=500)
            records = [
                record
                for place, found in fetched.items()
                for timestamp, offset in [stored.get(place.partition, (0, 0))]
                for record in found
                if record.timestamp != timestamp or record.offset > offset
            ]
            if records:
                async with asyncio.timeout(60):
                    await store_records(connection, records, settings.run_log_days)


async def _resume(
    consumer: AIOKafkaConsumer, topics: Topics, stored: dict[int, tuple[int, int]]
) -> None:
    """Finds its place by time, since offsets start again when a restore makes the topic anew."""
    name = topics.name("logs")
    # Asking for it by name could create it.
    if name not in await consumer.topics():
        raise OntickError(f"there is no topic {name} yet; the scheduler makes it when it starts")
    places = [TopicPartition(name, number) for number in range(topics.partitions)]
    consumer.assign(places)
    ends = await consumer.end_offsets(places)
    times = {place: stored.get(place.partition, (0, 0))[0] for place in places}
    for place, found in (await consumer.offsets_for_times(times)).items():
        consumer.seek(place, found.offset if found else ends[place])


async def store_records(
    connection: Connection, records: Sequence[ConsumerRecord], days: int
) -> None:
    oldest_ms = (time.time() - days * 86_400) * 1000
    # A character that the database's encoding lacks would hold up every org's logs.
    encoding = "utf-8" if connection.get_settings().server_encoding == "UTF8" else "ascii"
    recent = (record for record in records if record.timestamp >= oldest_ms)
    rows = [row for record in recent if (row := _row(record, encoding))]
    last = {each.partition: (each.partition, each.timestamp, each.offset) for each in records}
    # There is no rollback on an error: it could hang, and the session is about to end.
    await connection.execute(f"BEGIN; {_SQL['lock']}")
    await connection.executemany(_SQL["add_chunk"], rows)
    await connection.executemany(_SQL["advance"], last.values())
    await connection.execute("COMMIT")


def _row(record: ConsumerRecord, encoding: str) -> tuple[Any, ...] | None:
    try:
        chunk = _CHUNK.decode(record.value or b"")
    except (ValueError, RecursionError) as error:
        details = {"partition": record.partition, "offset": record.offset}
        logger.warning("left out a record of the logs topic: %s", error, extra=details)
        return None
    span = (chunk.position, chunk.position + len(chunk.text.encode()))
    at = datetime.fromtimestamp(record.timestamp / 1000, UTC)
    text = visible(chunk.text).encode(encoding, "backslashreplace").decode()
    return (chunk.org, chunk.run_id, chunk.attempt, *span, text, chunk.last, at, KEPT_BYTES)
