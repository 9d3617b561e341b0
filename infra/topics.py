"""The topics: their names, their settings, and making sure that they exist."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    KafkaConnectionError,
    NodeNotReadyError,
    TopicAlreadyExistsError,
    for_code,
)
from aiokafka.partitioner import murmur2

from .errors import OntickError
from .kafka import MAX_RECORD_BYTES, client_options, close, time_limit
from .settings import Settings

# Days that each topic is kept; None is for ever. None is compacted: aiokafka cannot read the empty
# control batches that compaction leaves in a transactional topic.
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
}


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


async def open_topics(settings: Settings) -> Topics:
    """Makes the topics that are missing, and checks the rest. Raises OntickError."""
    names = {f"{settings.prefix}.{topic}": topic for topic in RETENTION_DAYS}
    async with admin_client(settings) as admin, time_limit(settings, seconds=60):
        while True:
            # Asking for all topics, unlike asking by name, cannot create one by accident.
            visible = await _from_any_broker(admin.describe_topics)
            found = {
                each["topic"]: each["partitions"] for each in visible if each["topic"] in names
            }
            missing = names.keys() - found.keys()
            events = found.get(f"{settings.prefix}.events")
            count = len(events) if events else settings.partitions
            if missing:
                await _create(admin, settings, {name: names[name] for name in missing}, count)
            elif all(part["leader"] >= 0 for parts in found.values() for part in parts):
                break
            await asyncio.sleep(0.1)
    for name, parts in found.items():
        if len(parts) != count:
            raise OntickError(
                f"{name} has {len(parts)} partitions and {settings.prefix}.events has {count}: "
                "the count is fixed at set-up, because it decides where each org lives"
            )
    return Topics(settings.prefix, count)


async def check_log_time(settings: Settings, topics: Topics) -> None:
    """The scheduler takes its time from the commands topic, so producers must not set it."""
    key, name = "message.timestamp.type", topics.name("commands")
    async with admin_client(settings) as admin, time_limit(settings):
        resource = ConfigResource(ConfigResourceType.TOPIC, name, {key: None})
        (response,) = await _from_any_broker(lambda: admin.describe_configs([resource]))
    code, message, _, _, entries = response.resources[0]
    if code:
        raise OntickError(f"cannot read the settings of {name}: {message}")
    if entries[0][1] != "LogAppendTime":
        raise OntickError(f"{name} must have {key}=LogAppendTime")


@asynccontextmanager
async def admin_client(settings: Settings) -> AsyncIterator[Any]:
    admin = AIOKafkaAdminClient(**client_options(settings))
    try:
        async with time_limit(settings):
            await admin.start()
        yield admin
    finally:
        await close(admin.close())


async def _from_any_broker(ask: Callable[[], Awaitable[Any]]) -> Any:
    """The admin client asks one broker at random, and gives up if that one has just died."""
    for _ in range(20):
        with suppress(NodeNotReadyError, KafkaConnectionError):
            return await ask()
        await asyncio.sleep(0.05)
    return await ask()


async def _create(admin: Any, settings: Settings, topics: dict[str, str], partitions: int) -> None:
    brokers = len((await _from_any_broker(admin.describe_cluster))["brokers"])
    replication = settings.replication or min(3, brokers)
    response = await admin.create_topics(
        [
            NewTopic(name, partitions, replication, topic_configs=_configs(topic, replication))
            for name, topic in topics.items()
        ]
    )
    # create_topics returns its errors rather than raising them.
    for name, code, *message in response.topic_errors:
        if code not in (0, TopicAlreadyExistsError.errno):
            raise OntickError(f"cannot create {name}: {for_code(code).__name__} {message[0] or ''}")


def _configs(topic: str, replication: int) -> dict[str, str]:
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
    if topic == "snapshots":
        # A snapshot that is lost costs only time.
        configs["flush.messages"] = str(2**63 - 1)
    elif replication == 1:
        # With no second copy, only the disk can keep what was acknowledged.
        configs["flush.messages"] = "1"
    return configs
