"""`ontick.Client`: sends commands and waits for their results, and follows runs."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Self

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from ...events.intake import Rejection
from ...events.records import Result, RunStatus
from ...events.versions import tolerant_decoder
from ...infra import kafka
from ...infra.errors import OntickError, Unreachable
from ...infra.settings import Settings, load_settings
from ...infra.topics import Topics, open_topics
from .writer import ACKNOWLEDGE_SECONDS, Writer, encode, refusal

_CHUNK_COMMANDS = 2000
# The scheduler may be of a newer release, with more kinds, triggers, reasons and codes.
_decode_result = tolerant_decoder(Result)
_decode_status = tolerant_decoder(RunStatus)

# An org and a command's id.
_Key = tuple[str, str]


class NoAnswer(OntickError):
    """Kafka has the commands, so each takes effect once a scheduler reads it.

    To learn their results without repeating them, send them again under `command_ids`.
    """

    def __init__(self, command_ids: list[str], seconds: float) -> None:
        what, it = (
            (f"the command ({command_ids[0]})", "It")
            if len(command_ids) == 1
            else (f"{len(command_ids):,} commands", "They")
        )
        super().__init__(
            f"Kafka took {what}, but no scheduler answered in {seconds:g} s. "
            f"{it} will take effect when one runs: is `ontick serve scheduler` up?"
        )
        self.command_ids = command_ids


class _PendingCall:
    """One `send_all` in progress."""

    def __init__(self) -> None:
        self.keys: list[_Key] = []
        self.results: dict[int, Result] = {}
        self.progress = asyncio.Event()

    def unanswered(self) -> list[_Key]:
        return [key for index, key in enumerate(self.keys) if index not in self.results]


class Client:
    """Use it as `async with Client() as client`. Any number of tasks may share one.

    `org` and `actor` are for commands that name none, and default to those in the settings.
    """

    def __init__(
        self, settings: Settings | None = None, *, org: str | None = None, actor: str | None = None
    ) -> None:
        self._settings = settings or load_settings()
        self.org = self._settings.org if org is None else org
        self.actor = self._settings.actor if actor is None else actor
        self._opened: Topics | None = None
        self._resources = AsyncExitStack()
        self._writer = Writer(self._settings)
        # Commands that share an id get their results in the order in which they were sent.
        self._waiting: dict[_Key, list[tuple[_PendingCall, int]]] = {}

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as resources:
            topics = await open_topics(self._settings)
            # Results are followed before anything is sent, so none can be missed.
            results = await resources.enter_async_context(
                self._following(topics.name("results"), range(topics.partitions))
            )
            resources.push_async_callback(self._writer.close)
            reader = asyncio.create_task(self._read_results(results))
            resources.callback(reader.cancel)
            self._opened, self._resources = topics, resources.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._opened = None
        await self._resources.aclose()

    async def send(self, command: Mapping[str, Any], *, timeout: float = 30) -> Result:
        """A rejection is a result too, with `ok` false. Raises Unreachable or NoAnswer."""
        (result,) = await self.send_all([command], timeout=timeout)
        return result

    async def send_all(
        self, commands: Iterable[Mapping[str, Any]], *, timeout: float = 30
    ) -> list[Result]:
        """Sends them without waiting for one another. Those of one org take effect in order.

        `timeout` is the longest wait for the next result, so a long list needs no longer one.
        """
        topics, call = self._topics, _PendingCall()
        try:
            chunk: list[tuple[str, bytes]] = []
            for command in commands:
                if record := self._register(call, command):
                    chunk.append(record)
                if len(chunk) == _CHUNK_COMMANDS:
                    await self._writer.write(topics, chunk)
                    chunk = []
            if chunk:
                await self._writer.write(topics, chunk)
            while len(call.results) < len(call.keys):
                call.progress.clear()
                async with asyncio.timeout(timeout):
                    await call.progress.wait()
        except TimeoutError:
            if unanswered := call.unanswered():
                raise NoAnswer([command_id for _, command_id in unanswered], timeout) from None
        finally:
            self._forget(call)
        return [call.results[index] for index in range(len(call.keys))]

    @asynccontextmanager
    async def statuses(
        self, org: str | None = None, job_id: str | None = None
    ) -> AsyncIterator[AsyncIterator[RunStatus]]:
        """Every change to the org's runs, or one job's, from the moment the block is entered."""
        topics, org = self._topics, self.org if org is None else org
        async with self._following(topics.name("run-status"), [topics.partition_of(org)]) as source:
            yield _Statuses(source, org, job_id)

    @property
    def _topics(self) -> Topics:
        if self._opened is None:
            raise RuntimeError("the client is not open: use `async with Client() as client`")
        return self._opened

    @asynccontextmanager
    async def _following(
        self, topic: str, partitions: Iterable[int]
    ) -> AsyncIterator[AIOKafkaConsumer]:
        async with kafka.consumer(self._settings) as consumer:
            async with kafka.time_limit(self._settings, ACKNOWLEDGE_SECONDS):
                await kafka.follow(consumer, [TopicPartition(topic, each) for each in partitions])
            yield consumer

    def _register(self, call: _PendingCall, command: Mapping[str, Any]) -> tuple[str, bytes] | None:
        """Notes that the command awaits a result. Returns its org and record, unless refused."""
        body = {"v": 1, "org": self.org, "actor": self.actor, **command}
        if body.get("command_id") is None:
            body["command_id"] = os.urandom(12).hex()
        index, key = len(call.keys), (str(body["org"]), str(body["command_id"]))
        call.keys.append(key)
        try:
            value = encode(body)
        except Rejection as rejection:
            call.results[index] = refusal(body, rejection)
            return None
        self._waiting.setdefault(key, []).append((call, index))
        return key[0], value

    def _forget(self, call: _PendingCall) -> None:
        for key in call.unanswered():
            if others := [each for each in self._waiting.pop(key, ()) if each[0] is not call]:
                self._waiting[key] = others

    async def _read_results(self, consumer: AIOKafkaConsumer) -> None:
        while True:
            try:
                batches = await consumer.getmany(timeout_ms=60_000)
            except KafkaError:
                # The consumer keeps its position and reconnects.
                await asyncio.sleep(0.2)
                continue
            for records in batches.values():
                for record in records:
                    if self._waiting and record.value:
                        with suppress(ValueError, RecursionError, msgspec.DecodeError):
                            self._answer(_decode_result(record.value))

    def _answer(self, result: Result) -> None:
        key = (result.org, result.command_id)
        if waiters := self._waiting.get(key):
            call, index = waiters.pop(0)
            if not waiters:
                del self._waiting[key]
            call.results[index] = result
            call.progress.set()


class _Statuses:
    """A class and not a generator, because a time-out around `anext` would close a generator."""

    def __init__(self, consumer: AIOKafkaConsumer, org: str, job_id: str | None) -> None:
        self._consumer = consumer
        self._whole_org = job_id is None
        self._key = f"{org}/{job_id or ''}".encode()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> RunStatus:
        try:
            async for record in self._consumer:
                key = record.key or b""
                if key.startswith(self._key) if self._whole_org else key == self._key:
                    return _decode_status(record.value)
        except KafkaError as error:
            raise Unreachable(f"cannot read run statuses from Kafka ({error!r})") from error
        raise StopAsyncIteration
