"""Turns commands into records, and writes each to its org's partition."""

import asyncio
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from typing import Any

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from ...events import intake
from ...events.commands import COMMAND_TYPES
from ...events.fields import ID
from ...events.intake import Rejection
from ...events.json_limits import MAX_DEPTH
from ...events.mistakes import nearest
from ...events.records import Result
from ...infra import kafka
from ...infra.errors import Unreachable
from ...infra.settings import Settings
from ...infra.topics import Topics

ACKNOWLEDGE_SECONDS = 10


class Writer:
    """A producer that is started on first use, and replaced after an error that ends it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._resources = AsyncExitStack()
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()

    async def write(self, topics: Topics, records: list[tuple[str, bytes]]) -> None:
        """Returns once the broker has them all."""
        producer, topic = await self._started(), topics.name("commands")
        deliveries: list[asyncio.Future[object]] = []
        try:
            async with kafka.time_limit(self._settings, ACKNOWLEDGE_SECONDS):
                for org, value in records:
                    partition = topics.partition_of(org)
                    deliveries.append(await producer.send(topic, value, org.encode(), partition))
                for delivery in deliveries:
                    await delivery
        except Unreachable as error:
            if isinstance(error.__cause__, KafkaError) and producer is self._producer:
                await self.close()
            raise Unreachable(f"{error}; what was being sent may still take effect") from error
        finally:
            # asyncio logs the failure of each future that was neither awaited nor canceled.
            for delivery in deliveries:
                delivery.cancel()

    async def close(self) -> None:
        self._producer = None
        await self._resources.pop_all().aclose()

    async def _started(self) -> AIOKafkaProducer:
        # The time limit includes the wait for the lock. Otherwise, with Kafka down, each caller
        # would first sit through the limits of all the callers ahead of it.
        async with kafka.time_limit(self._settings, ACKNOWLEDGE_SECONDS), self._starting:
            if self._producer is None:
                opening = kafka.producer(self._settings)
                self._producer = await self._resources.enter_async_context(opening)
            return self._producer


def encode(body: dict[str, Any]) -> bytes:
    """The command's record.

    Raises Rejection only where the scheduler's result could not be matched to the command, such
    as for a bad org or id. The scheduler checks everything else.
    """
    kind, org, command_id = body.get("type"), body["org"], body["command_id"]
    try:
        value = msgspec.json.encode(body)
    except RecursionError:
        raise Rejection("too_large", f"JSON is limited to {MAX_DEPTH} levels deep") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise Rejection("invalid", f"the command cannot be written as JSON: {error}") from None
    if not (isinstance(kind, str) and kind in COMMAND_TYPES):
        hint = nearest(str(kind), [*COMMAND_TYPES])
        raise Rejection("invalid", f"type: {str(kind)[:60]!r} is unknown; {hint}", "type")
    if not (isinstance(org, str) and ID.fullmatch(org)):
        raise Rejection("invalid", "org: use 1 to 128 of A-Z a-z 0-9 _ . -", "org")
    if not (isinstance(command_id, str) and 0 < len(command_id) <= 256) or "\0" in command_id:
        raise Rejection("invalid", "command_id: must be text of 1 to 256 characters", "command_id")
    if rejection := over_limit(value):
        raise rejection
    return value


def over_limit(value: bytes) -> Rejection | None:
    """Why a command is too big or too deep, if it is. Costs next to nothing for a usual one."""
    nesting = value.count(b"{") + value.count(b"[")
    if len(value) <= intake.MAX_COMMAND_BYTES and nesting <= MAX_DEPTH:
        return None
    match intake.read(value):
        case intake.Unreadable(reason):
            return Rejection("too_large", reason)
        case intake.Request(command=Rejection(code="too_large") as rejection):
            return rejection
    return None


def refusal(body: dict[str, Any], rejection: Rejection) -> Result:
    job = body.get("job")
    job_id = job.get("id") if isinstance(job, dict) else body.get("job_id")
    return Result(
        org=str(body["org"]),
        command_id=str(body["command_id"]),
        type=str(body.get("type")),
        actor=str(body["actor"]),
        at=datetime.now(UTC),
        job_id=job_id if isinstance(job_id, str) else None,
        meta=body.get("meta"),
        ok=False,
        code=rejection.code,
        message=rejection.message,
        field=rejection.field,
    )
