"""The topics: their names, their settings, and making sure that they exist."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import (
    InvalidReplicationFactorError,
    KafkaConnectionError,
    NodeNotReadyError,
    TopicAlreadyExistsError,
    for_code,
)
from aiokafka.partitioner import murmur2

from .errors import OntickError
from .kafka import (
    MAX_RECORD_BYTES,
    bootstrap_servers,
    client_options,
    close,
    time_limit,
    with_answering_broker,
)
from .settings import Settings

# Days that each topic is kept, where None is for ever. No topic may be compacted: aiokafka cannot
# read the empty control batches that compaction leaves in a transactional topic.
RETENTION_DAYS = {
    "commands": 7,
    "results": 7,
    "events": None,
    "run-status": 30,
    "notifications": 30,
    "work": 1,
    "provisioning": 30,
    "snapshots": 3,
    "dead-letters": 30,
    # What the notifier has sent. It must outlive the notifications themselves.
    "receipts": 35,
    # What runs wrote, until the projector has stored it.
    "logs": 7,
}
# Only the scheduler writes these, in transactions. The events must come first: hung transactions
# are ended in this order.
TRANSACTIONAL = (
    "events",
    "results",
    "run-status",
    "notifications",
    "work",
    "provisioning",
    "dead-letters",
)
# This topic exists only while `ontick restore` fills the cluster.
RESTORING = "restoring"
FULL_REPLICATION = 3
# Kafka deletes the oldest logs of a partition beyond this, however much runs print.
MAX_LOGS_BYTES = 1024**3


@dataclass(frozen=True)
class Topics:
    """All have the same partitions, and an org's records are on the same one in each."""

    prefix: str
    partitions: int

    def name(self, topic: str) -> str:
        return f"{self.prefix}.{topic}"

    def partition_of(self, org: str) -> int:
        return _hash(org) % self.partitions


@lru_cache(maxsize=1 << 16)
def _hash(org: str) -> int:
    """As Java's default partitioner hashes a key."""
    return int(murmur2(org.encode())) & 0x7FFFFFFF


async def open_topics(settings: Settings, *, restoring: bool = False) -> Topics:
    """Makes the topics that are missing, and waits for their leaders. Raises OntickError.

    Only `ontick restore` itself, which passes `restoring`, may use a cluster that it is filling.
    Jobs run without the logs topic, so a role that may not create it goes on while it is missing.
    """
    names = {f"{settings.prefix}.{topic}": topic for topic in RETENTION_DAYS}
    async with admin_client(settings) as admin, time_limit(settings, seconds=60):
        while True:
            # Asking for all topics, unlike asking by name, cannot create one by accident.
            visible = {
                each["topic"]: each["partitions"]
                for each in await from_any_broker(admin.describe_topics)
            }
            if f"{settings.prefix}.{RESTORING}" in visible and not restoring:
                raise OntickError(
                    "a restore of this cluster is under way or was interrupted: "
                    "let it end, or run `ontick restore` again"
                )
            found = {name: visible[name] for name in names if name in visible}
            missing = {name: names[name] for name in names if name not in found}
            events = found.get(f"{settings.prefix}.events")
            count = len(events) if events else settings.partitions
            if missing:
                # A topic that is added later gets as many replicas as the events have.
                like_events = len(events[0]["replicas"]) if events else None
                replicas = settings.replication or like_events
                # Another process may be making them at the same moment.
                try:
                    with suppress(TopicAlreadyExistsError):
                        await _create(admin, settings, missing, count, replicas)
                except OntickError:
                    if list(missing.values()) != ["logs"]:
                        raise
                    del names[f"{settings.prefix}.logs"]
            elif all(part["leader"] >= 0 for parts in found.values() for part in parts):
                break
            await asyncio.sleep(0.1)
    for name, parts in found.items():
        if len(parts) != count:
            raise OntickError(
                f"{name} has {len(parts)} partitions and {settings.prefix}.events has {count}: "
                "the count decides where each org lives, so only `ontick restore` can change it"
            )
    return Topics(settings.prefix, count)


@asynccontextmanager
async def admin_client(settings: Settings) -> AsyncIterator[Any]:
    admin = AIOKafkaAdminClient(**client_options(await with_answering_broker(settings)))
    try:
        async with time_limit(settings):
            await admin.start()
        yield admin
    finally:
        await close(admin.close())


async def from_any_broker(ask: Callable[[], Awaitable[Any]]) -> Any:
    """The admin client asks one broker at random, and gives up if that one has just died."""
    for _ in range(20):
        with suppress(NodeNotReadyError, KafkaConnectionError):
            return await ask()
        await asyncio.sleep(0.05)
    return await ask()


async def _default_replication(admin: Any, settings: Settings, name: str) -> int:
    """Three, or one if the cluster is a single broker. Anything between must be asked for."""

    async def possible(replicas: int) -> bool:
        # Kafka's answer counts the brokers that are stopped, which its metadata leaves out.
        response = await admin.create_topics([NewTopic(name, 1, replicas)], validate_only=True)
        code = response.topic_errors[0][1]
        if code == TopicAlreadyExistsError.errno:
            raise TopicAlreadyExistsError
        return bool(code != InvalidReplicationFactorError.errno)

    if await possible(FULL_REPLICATION):
        return FULL_REPLICATION
    brokers = 2 if await possible(2) else 1
    if brokers == len(bootstrap_servers(settings)) == 1:
        return 1
    raise OntickError(
        f"Kafka at {settings.kafka} has {brokers} of the {FULL_REPLICATION} brokers that ontick's "
        "topics need, and a topic keeps the replicas that it is made with. Start the other "
        f"brokers, or set replication = {brokers} if there are no more"
    )


async def _create(
    admin: Any, settings: Settings, topics: dict[str, str], partitions: int, replicas: int | None
) -> None:
    replicas = replicas or await _default_replication(admin, settings, next(iter(topics)))
    response = await admin.create_topics(
        [
            NewTopic(name, partitions, replicas, topic_configs=topic_configs(topic, replicas))
            for name, topic in topics.items()
        ]
    )
    # create_topics returns its errors rather than raising them.
    for name, code, *message in response.topic_errors:
        if code not in (0, TopicAlreadyExistsError.errno):
            raise OntickError(f"cannot create {name}: {for_code(code).__name__} {message[0] or ''}")


def topic_configs(topic: str, replication: int) -> dict[str, str]:
    days = RETENTION_DAYS[topic]
    configs = {
        "cleanup.policy": "delete",
        "retention.ms": str(days * 86_400_000 if days else -1),
        "retention.bytes": "-1",
        "max.message.bytes": str(MAX_RECORD_BYTES),
        "min.insync.replicas": str(min(2, replication)),
        "message.timestamp.type": "LogAppendTime",
    }
    if days:
        configs["segment.ms"] = "86400000"
    if topic == "logs":
        configs["retention.bytes"] = str(MAX_LOGS_BYTES)
        # Kafka deletes only whole segments.
        configs["segment.bytes"] = str(MAX_LOGS_BYTES // 8)
    if topic in ("snapshots", "logs"):
        # A snapshot that is lost costs only time, and logs are not worth a wait for the disk.
        configs["flush.messages"] = str(2**63 - 1)
    elif replication == 1:
        # With no second copy, only the disk can keep what was acknowledged.
        configs["flush.messages"] = "1"
    return configs
