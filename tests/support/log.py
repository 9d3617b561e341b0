"""Reads and writes a stack's topics directly."""

import sys

from aiokafka import TopicPartition
from msgspec import json

from ontick.events.log import ENTRY, Decision
from ontick.infra.kafka import consumer, producer, read_range
from ontick.infra.topics import open_topics


async def places(stack, topic):
    topics = await open_topics(stack.settings)
    return [TopicPartition(topics.name(topic), number) for number in range(topics.partitions)]


async def home(stack, topic, org="default"):
    topics = await open_topics(stack.settings)
    return TopicPartition(topics.name(topic), topics.partition_of(org))


async def records(stack, topic, isolation="read_committed"):
    found = []
    async with consumer(stack.settings, isolation_level=isolation, fetch_max_wait_ms=20) as client:
        for place in await places(stack, topic):
            start = (await client.beginning_offsets([place]))[place]
            end = (await client.end_offsets([place]))[place]
            found += [record async for record in read_range(client, place, start, end)]
    return found


async def values(stack, topic, isolation="read_committed"):
    return [json.decode(record.value) for record in await records(stack, topic, isolation)]


async def entries(stack, kind):
    decoded = [ENTRY.decode(record.value) for record in await records(stack, "events")]
    return [entry for entry in decoded if isinstance(entry, kind)]


async def events(stack, kind):
    decisions = await entries(stack, Decision)
    return [event for each in decisions for event in each.events if isinstance(event, kind)]


async def publish(stack, place, *bodies, key=None):
    """Returns the last one's offset."""
    async with producer(stack.settings) as client:
        receipts = [
            await client.send(
                place.topic,
                body if isinstance(body, bytes) else json.encode(body),
                key,
                place.partition,
            )
            for body in bodies
        ]
        return [await receipt for receipt in receipts][-1].offset


def put(job_id, org="default", **fields):
    job = {"id": job_id, "kind": "task", "handler": "noop", **fields}
    return {"type": "job.put", "org": org, "job": job}


def python(source):
    """For `Stack.start`: a program that alters ontick, and then runs its command line."""
    return [sys.executable, "-c", source]
