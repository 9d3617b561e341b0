"""What a backup and a restore ask of Kafka, besides reading and writing records."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.errors import GroupAuthorizationFailedError, KafkaError, for_code

from ...infra import kafka
from ...infra.errors import OntickError, Unreachable
from ...infra.settings import Settings
from ...infra.topics import (
    RESTORING,
    RETENTION_DAYS,
    Topics,
    admin_client,
    from_any_broker,
    open_topics,
)

# Kafka lists a new topic before it has made its files, which can take a while.
NEW_TOPIC_SECONDS = 180


@contextmanager
def explaining_kafka_errors(settings: Settings) -> Iterator[None]:
    try:
        yield
    except (KafkaError, TimeoutError) as error:
        raise Unreachable(f"Kafka at {settings.kafka} failed: {error or repr(error)}") from error


async def existing_topics(settings: Settings) -> dict[str, list[Any]]:
    """The partitions of each of ontick's topics, by its short name. It creates none."""
    names = {f"{settings.prefix}.{topic}": topic for topic in (*RETENTION_DAYS, RESTORING)}
    async with admin_client(settings) as admin, kafka.time_limit(settings, 30):
        found = await from_any_broker(admin.describe_topics)
    partitions = {each["topic"]: each["partitions"] for each in found}
    return {topic: partitions[name] for name, topic in names.items() if name in partitions}


async def end_offsets(
    settings: Settings, client: AIOKafkaConsumer, topics: Topics, topic: str
) -> list[int]:
    places = [TopicPartition(topics.name(topic), number) for number in range(topics.partitions)]
    async with kafka.time_limit(settings, NEW_TOPIC_SECONDS):
        ends = await client.end_offsets(places)
    return [ends[place] for place in places]


async def record_counts(settings: Settings, partitions: dict[str, int]) -> dict[str, int]:
    """How many offsets each of these topics has used, given how many partitions it has."""
    async with kafka.consumer(settings, isolation_level="read_uncommitted") as client:
        return {
            topic: sum(await end_offsets(settings, client, Topics(settings.prefix, count), topic))
            for topic, count in partitions.items()
        }


async def check_restorable(settings: Settings, partitions: int | None) -> int | None:
    """Raises OntickError unless the cluster is empty, or holds only an unfinished restore.

    Returns `partitions`, or else the number that the empty topics have, if there are any.
    """
    found = {topic: len(parts) for topic, parts in (await existing_topics(settings)).items()}
    if RESTORING not in found:
        if used := [topic for topic, n in (await record_counts(settings, found)).items() if n]:
            raise OntickError(
                f"{settings.prefix}.{used[0]} at {settings.kafka} already has records, and a "
                "restore fills only an empty cluster. Use a new cluster or a new prefix. For the "
                "local stack, use a new data folder: ontick up --infra-only --data NEW"
            )
        for topic, count in found.items():
            if count != (partitions := partitions or count):
                raise OntickError(
                    f"{settings.prefix}.{topic} exists with {count} partitions, not {partitions}: "
                    f"delete the empty topics, or pass --partitions {count}"
                )
    await _check_no_role_runs(settings)
    return partitions


async def _check_no_role_runs(settings: Settings) -> None:
    """A role that started before the restore would act on a log that is only half there."""
    async with admin_client(settings) as admin, kafka.time_limit(settings, 30):
        for role in ("scheduler", "notifier", "provisioner"):
            name = f"{settings.prefix}.{role}"
            while True:
                try:
                    (response,) = await admin.describe_consumer_groups([name])
                    break
                except KafkaError as error:
                    # A new cluster makes its topic of groups when it is first asked about one.
                    if not error.retriable:
                        raise
                    await asyncio.sleep(0.2)
            code, _, _, _, _, members, *_ = response.groups[0]
            if code == GroupAuthorizationFailedError.errno:
                raise OntickError(f"a restore needs the right to Describe the group {name}")
            if members:
                raise OntickError(
                    f"a {role} is running on this cluster, or ended moments ago: "
                    "stop every role and worker before a restore"
                )


async def begin_restore(settings: Settings, partitions: int) -> Topics:
    """Makes empty topics, and a marker topic that keeps every role from starting on them."""
    found = await existing_topics(settings)
    if RESTORING in found:
        await _delete(settings, found.keys() - {RESTORING})
    wanted = settings.model_copy(update={"partitions": partitions})
    topics = await open_topics(wanted, restoring=True)
    if RESTORING not in found:
        replicas = len((await existing_topics(settings))["events"][0]["replicas"])
        async with admin_client(settings) as admin, kafka.time_limit(settings, 60):
            response = await admin.create_topics([NewTopic(topics.name(RESTORING), 1, replicas)])
        _raise_errors("create", response.topic_errors)
    return topics


async def end_restore(settings: Settings) -> None:
    await _delete(settings, {RESTORING})


async def _delete(settings: Settings, topics: set[str]) -> None:
    if not topics:
        return
    async with admin_client(settings) as admin, kafka.time_limit(settings, 60):
        response = await admin.delete_topics([f"{settings.prefix}.{topic}" for topic in topics])
        _raise_errors("delete", response.topic_error_codes)
        while topics & (await existing_topics(settings)).keys():
            await asyncio.sleep(0.1)


def _raise_errors(action: str, errors: list[Any]) -> None:
    """The admin client returns Kafka's errors rather than raising them."""
    for name, code, *_ in errors:
        if code:
            raise OntickError(f"cannot {action} {name}: {for_code(code).__name__}")
