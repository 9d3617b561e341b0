"""Sends attempts' logs to the logs topic. No run ever waits for it, or fails because of it."""

import asyncio
import logging
from collections import deque
from time import monotonic
from typing import Any

from aiokafka.errors import TopicAuthorizationFailedError
from msgspec import json
from prometheus_client import Counter

from ...events.run_logs import LogChunk, visible
from ...events.work import Attempt
from ...infra.kafka import producer, time_limit
from ...infra.settings import Settings
from ...infra.topics import Topics
from .attempt_log import AttemptLog
from .secret_values import Secrets

log = logging.getLogger(__name__)

UNSENT = Counter("ontick_worker_unsent_log_bytes", "Runs' output that never reached the logs topic")

COLLECT_SECONDS = 0.2
# While Kafka is away, the oldest chunks beyond this are dropped.
_MAX_WAITING_BYTES = 64 * 1024 * 1024
_CHUNKS_AT_ONCE = 500
_SEND_SECONDS = 30
_ASK_AGAIN_SECONDS = 60


class _Refused(Exception):
    """Trying again will not help until the operator acts."""


class LogWriter:
    """It has a producer of its own, so that logs never stand in line with workers' reports."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        # Only the logs that have been written to.
        self._logs: dict[AttemptLog, tuple[str, Attempt]] = {}
        self._written = asyncio.Event()
        self._waiting: deque[LogChunk] = deque()
        self._sending: list[LogChunk] = []
        self._waiting_bytes = 0
        self._collected = asyncio.Event()
        self._refused_until = 0.0

    @property
    def empty(self) -> bool:
        return not (self._logs or self._waiting or self._sending)

    def open(self, secrets: Secrets, attempt: Attempt) -> AttemptLog:
        def follow(written: AttemptLog) -> None:
            self._logs[written] = (secrets.org, attempt)
            self._loop.call_soon_threadsafe(self._written.set)

        return AttemptLog(secrets, follow)

    async def run(self, topics: Topics) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_collecting())
            tasks.create_task(self._keep_sending(topics))

    async def _keep_collecting(self) -> None:
        while await self._written.wait():
            self._written.clear()
            while self._logs:
                await asyncio.sleep(COLLECT_SECONDS)
                self._collect()

    def _collect(self) -> None:
        for source, (org, (run_id, attempt)) in self._logs.copy().items():
            texts, ended = source.take()
            for position, text in texts:
                chunk = LogChunk(
                    org=org, run_id=run_id, attempt=attempt, position=position, text=text
                )
                chunk.last = ended and position == texts[-1][0]
                self._waiting.append(chunk)
                self._waiting_bytes += _size(chunk)
            if ended:
                del self._logs[source]
        while self._waiting_bytes > _MAX_WAITING_BYTES:
            UNSENT.inc(len(self._next().text))
        if self._waiting:
            self._collected.set()

    def _next(self) -> LogChunk:
        self._waiting_bytes -= _size(self._waiting[0])
        return self._waiting.popleft()

    async def _keep_sending(self, topics: Topics) -> None:
        said = ""
        while self._sending or await self._collected.wait():
            if monotonic() < self._refused_until:
                self._print_waiting()
                continue
            try:
                async with producer(self._settings) as client:
                    await self._send_all(client, topics)
            except _Refused as refusal:
                self._refused_until = monotonic() + _ASK_AGAIN_SECONDS
                trouble = f"{refusal}. Jobs still run, and what they write is shown here"
            except Exception as error:
                trouble = f"runs' logs are waiting: {str(error) or repr(error)}"
                await asyncio.sleep(1)
            if trouble != said:
                log.warning("%s", trouble)
            said = trouble

    async def _send_all(self, client: Any, topics: Topics) -> None:
        """Returns only by raising."""
        topic = topics.name("logs")
        async with time_limit(self._settings):
            # Asking for it by name could create it.
            if topic not in (await client.client.fetch_all_metadata()).topics():
                raise _Refused(f"there is no topic {topic} yet; the scheduler makes it")
        while self._sending or await self._collected.wait():
            if not self._sending:
                count = min(len(self._waiting), _CHUNKS_AT_ONCE)
                self._sending = [self._next() for _ in range(count)]
                if not self._waiting:
                    self._collected.clear()
            async with time_limit(self._settings, _SEND_SECONDS):
                try:
                    await _send(client, topics, self._sending)
                except TopicAuthorizationFailedError:
                    raise _Refused(f"this worker lacks the right to Write {topic}") from None
            self._sending = []

    def _print_waiting(self) -> None:
        self._collected.clear()
        chunks, self._sending = self._sending, []
        for chunk in (*chunks, *(self._next() for _ in range(len(self._waiting)))):
            UNSENT.inc(len(chunk.text))
            print_output(chunk.text, org=chunk.org, run_id=chunk.run_id)


def print_output(text: str, **details: str) -> None:
    """Puts lines in the worker's own log, if no attempt's log can have them."""
    if text:
        log.info("output: %s", visible(text.removesuffix("\n")), extra=details)


async def _send(client: Any, topics: Topics, chunks: list[LogChunk]) -> None:
    topic, sent = topics.name("logs"), []
    try:
        for chunk in chunks:
            key, partition = chunk.org.encode(), topics.partition_of(chunk.org)
            sent.append(await client.send(topic, json.encode(chunk), key, partition))
    finally:
        # Every outcome is read, even after an error, or asyncio would log those that are not.
        outcomes = asyncio.gather(*sent, return_exceptions=True)
    for outcome in await outcomes:
        if isinstance(outcome, Exception):
            raise outcome


def _size(chunk: LogChunk) -> int:
    """Roughly, with the memory that an empty chunk takes."""
    return len(chunk.text) + 256
