"""Holds the topics' settings, whoever made them, to what ontick's promises need."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from aiokafka import TopicPartition
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAuthorizationFailedError, for_code

from .errors import OntickError, Unreachable
from .kafka import consumer, time_limit
from .settings import Settings
from .topics import (
    FULL_REPLICATION,
    RETENTION_DAYS,
    Topics,
    admin_client,
    from_any_broker,
    topic_configs,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WrongSetting:
    key: str
    found: str
    wanted: str
    consequence: str
    # Whether it does harm with no failure to help it, so that the scheduler must not start.
    fatal: bool


async def check_topics(settings: Settings, topics: Topics) -> None:
    """Raises OntickError for a setting that loses data, and logs those that only risk it."""
    # No promise rests on the logs topic, so it may have any settings, or be missing.
    names = {topics.name(topic): topic for topic in RETENTION_DAYS if topic != "logs"}
    async with admin_client(settings) as admin, time_limit(settings, 30):
        brokers = len((await from_any_broker(admin.describe_cluster))["brokers"])
        described = await from_any_broker(lambda: admin.describe_topics(list(names)))
        configs = await _readable_configs(admin, list(names))
    replicas = {
        each["topic"]: min(len(part["replicas"]) for part in each["partitions"])
        for each in described
    }
    affected: dict[WrongSetting, list[str]] = defaultdict(list)
    for name, found in configs.items():
        for wrong in _wrong_settings(names[name], found, replicas[name]):
            affected[wrong].append(name)
    refusals = [_describe(wrong, where) for wrong, where in affected.items() if wrong.fatal]
    if topics.name("commands") not in configs:
        refusals.append(_cannot_check([topics.name("commands")], topics))
    if refusals:
        raise OntickError("\n".join(refusals))
    for wrong, where in affected.items():
        log.warning(_describe(wrong, where))
    if hidden := [name for name in names if name not in configs]:
        log.warning(_cannot_check(hidden, topics))
    wanted = settings.replication or min(FULL_REPLICATION, brokers)
    if few := [name for name in names if replicas[name] < wanted]:
        log.warning(
            f"{', '.join(few)}: fewer than {wanted} replicas, so one broker's failure can stop "
            "or lose them. Add replicas with kafka-reassign-partitions.sh"
        )
    # A partition that is not ready yet is no reason to keep the others from starting.
    with suppress(Unreachable):
        await _check_history(settings, topics)


async def _readable_configs(admin: Any, names: list[str]) -> dict[str, dict[str, str]]:
    resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
    (response,) = await from_any_broker(lambda: admin.describe_configs(resources))
    configs = {}
    for code, message, _, name, entries in response.resources:
        if not code:
            configs[name] = {key: value for key, value, *_ in entries}
        elif code != TopicAuthorizationFailedError.errno:
            raise for_code(code)(f"the settings of {name}: {message}")
    return configs


def _wrong_settings(topic: str, found: Mapping[str, str], replicas: int) -> Iterator[WrongSetting]:
    """A setting that a hosted Kafka does not show is taken to be right."""
    wanted = topic_configs(topic, replicas) | {"unclean.leader.election.enable": "false"}
    actual = wanted | {key: value for key, value in found.items() if value is not None}

    def wrong(key: str, consequence: str, *, fatal: bool = False) -> WrongSetting:
        return WrongSetting(key, actual[key], wanted[key], consequence, fatal)

    def below(key: str) -> bool:
        """For these settings, a negative number means that there is no limit."""
        has, needs = int(actual[key]), int(wanted[key])
        return has >= 0 and (needs < 0 or has < needs)

    if "compact" in actual["cleanup.policy"]:
        yield wrong("cleanup.policy", "Kafka deletes records that share a key", fatal=True)
    for key in filter(below, ("retention.ms", "retention.bytes")):
        if topic == "events":
            yield wrong(key, "Kafka deletes history, of which this is the only copy", fatal=True)
        else:
            yield wrong(key, "records may be deleted while they are still needed")
    if actual["message.timestamp.type"] != "LogAppendTime":
        yield wrong(
            "message.timestamp.type",
            "producers' clocks decide the time of its records",
            fatal=topic == "commands",
        )
    if below("max.message.bytes"):
        yield wrong("max.message.bytes", "a large record cannot be written")
    if topic == "snapshots":
        # Losing a snapshot only makes the next start slower.
        return
    loss = "a broker's crash can lose records that were acknowledged"
    if below("min.insync.replicas"):
        yield wrong("min.insync.replicas", loss)
    if replicas > 1 and actual["unclean.leader.election.enable"] != "false":
        yield wrong("unclean.leader.election.enable", loss)
    if replicas == 1 and actual["flush.messages"] != "1":
        yield wrong("flush.messages", "a power cut can lose records that were acknowledged")


async def _check_history(settings: Settings, topics: Topics) -> None:
    """Snapshots would hide this loss until the day that one is needed and cannot be read."""
    events = [TopicPartition(topics.name("events"), number) for number in range(topics.partitions)]
    async with consumer(settings) as client, time_limit(settings, 30):
        client.assign(events)
        starts = await client.beginning_offsets(events)
    if lost := sum(starts.values()):
        log.warning(
            f"Kafka has deleted the first {lost:,} records of {topics.name('events')}, so the "
            "state rests on the snapshots alone. Check its retention, and restore a backup"
        )


def _describe(wrong: WrongSetting, names: list[str]) -> str:
    return (
        f"{', '.join(names)}: {wrong.key} is {wrong.found}, so {wrong.consequence}. "
        f"Run{' for each' if names[1:] else ''}: kafka-configs.sh --bootstrap-server … --alter "
        f"--topic {names[0]} --add-config {wrong.key}={wrong.wanted}"
    )


def _cannot_check(names: list[str], topics: Topics) -> str:
    return (
        f"cannot read the settings of {', '.join(names)}, so they are not checked. Run: "
        "kafka-acls.sh --bootstrap-server … --add --allow-principal User:… --operation "
        f"DescribeConfigs --topic {topics.prefix}. --resource-pattern-type prefixed"
    )
