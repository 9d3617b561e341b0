"""Writes the worker's messages to one partition of the commands topic: all of them, in order."""

import asyncio
import logging
from collections import Counter as Tally
from collections import deque
from collections.abc import Iterator
from typing import Any

from aiokafka.errors import KafkaError
from msgspec import json, structs
from prometheus_client import Counter

from ...events.work import AnyWorkerMessage, PoolHeartbeat, Report
from ...infra.errors import Unreachable
from ...infra.health import Health
from ...infra.kafka import producer, time_limit
from ...infra.settings import Settings
from .session import OrgSession

log = logging.getLogger(__name__)

UPDATES = Counter("ontick_worker_updates", "Updates of attempts, by status", ["status"])

MAX_REPORT_BYTES = 512 * 1024
# The producer's own retries make no duplicates, but a send repeated by a new producer can. So the
# producer is given a long time before it is replaced.
_SEND_SECONDS = 30


class MessageWriter:
    """Sends as soon as there is something to send. Messages made meanwhile form the next batch.

    Each partition has its own writer, so that a partition with no leader does not hold up the
    heartbeats of orgs on other partitions.
    """

    def __init__(self, settings: Settings, topic: str, partition: int, health: Health) -> None:
        self._settings = settings
        self._topic = topic
        self._partition = partition
        self._health = health
        self._duty = f"worker reports {partition}"
        self._sessions: dict[OrgSession, None] = {}
        self._woken = asyncio.Event()
        self._unsent: deque[tuple[bytes | None, bytes]] = deque()
        self._pool_heartbeat: PoolHeartbeat | None = None
        self._sending_updates = False
        health.unready(self._duty, "joining")

    @property
    def empty(self) -> bool:
        return not (self._sessions or self._unsent or self._pool_heartbeat)

    @property
    def has_unsent_outcomes(self) -> bool:
        return self._sending_updates or any(session.has_updates for session in self._sessions)

    def wake(self, session: OrgSession) -> None:
        self._sessions[session] = None
        self._woken.set()

    def announce(self, heartbeat: PoolHeartbeat) -> None:
        """It replaces any earlier one that is still waiting to be sent."""
        self._pool_heartbeat = heartbeat
        self._woken.set()

    async def run(self) -> None:
        while True:
            try:
                async with producer(self._settings) as client:
                    while True:
                        await self._send(client)
                        await self._woken.wait()
                        self._collect()
            except (Unreachable, KafkaError) as error:
                self._health.unready(self._duty, str(error))
                log.warning("reports are waiting: %s", error, extra={"partition": self._partition})
                await asyncio.sleep(1)

    def _collect(self) -> None:
        self._woken.clear()
        if self._pool_heartbeat:
            self._unsent.append((None, json.encode(self._pool_heartbeat)))
            self._pool_heartbeat = None
        sessions, self._sessions = self._sessions, {}
        for session in sessions:
            key = session.org.encode()
            for message in session.take_messages():
                self._unsent.extend((key, value) for value in encode(message))
                if isinstance(message, Report) and message.updates:
                    self._sending_updates = True
                    for status, count in Tally([each.status for each in message.updates]).items():
                        UPDATES.labels(status).inc(count)

    async def _send(self, client: Any) -> None:
        # Only one batch is in flight. If a later heartbeat overtook the report of a success, the
        # scheduler would find the run missing from `holding`, and fail it as lost.
        while self._unsent:
            batch = client.create_batch()
            for key, value in self._unsent:
                if batch.append(key=key, value=value, timestamp=None) is None:
                    break
            size = batch.record_count()
            async with time_limit(self._settings, _SEND_SECONDS):
                await (await client.send_batch(batch, self._topic, partition=self._partition))
            for _ in range(size):
                self._unsent.popleft()
            self._health.ready(self._duty)
        self._sending_updates = False


def encode(message: AnyWorkerMessage) -> Iterator[bytes]:
    """Encodes the message as one record, or as several if it is a report too long for one."""
    value = json.encode(message)
    if len(value) > MAX_REPORT_BYTES and isinstance(message, Report) and len(message.updates) > 1:
        half = len(message.updates) // 2
        yield from encode(structs.replace(message, updates=message.updates[:half], claims=[]))
        yield from encode(structs.replace(message, updates=message.updates[half:]))
    else:
        yield value
