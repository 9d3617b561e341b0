"""Logs to back up, and empty stacks to restore them to."""

import asyncio
from contextlib import contextmanager
from datetime import timedelta

from msgspec import json

from ontick.events.log import Decision
from ontick.infra import kafka
from ontick.infra.topics import Topics, open_topics
from ontick.services.backup.backup import back_up
from ontick.services.backup.restore import restore_backup
from ontick.services.simulator.workers import WorkerSpec
from support.projections import START, Story
from support.stack import Stack, delete_topics, new_database

ORGS = ("acme", "bolt", "cask", "dune", "echo", "fern")


@contextmanager
def empty_stack(servers, folder):
    with new_database(servers.database_url) as url:
        stack = Stack(servers.kafka, url, folder)
        del stack.env["ONTICK_PARTITIONS"]
        try:
            yield stack
        finally:
            stack.close()
            delete_topics(servers.kafka, stack.prefix)


async def backup(stack, folder, **options):
    return await asyncio.to_thread(back_up, stack.settings, folder, **options)


async def restore(stack, folder, **options):
    return await asyncio.to_thread(restore_backup, stack.settings, folder, **options)


def stories(partitions):
    """For each partition, its orgs' hourly jobs. Partition n is down over the hour n + 2."""
    made = []
    for number in range(partitions):
        orgs = [org for org in ORGS if Topics("", partitions).partition_of(org) == number]
        story = Story(START, [WorkerSpec("w", org=org) for org in orgs])
        for org in orgs:
            story.put("hourly", cron="@hourly", missed="skip", org=org)
        story.until(f"{number + 1:02}:50")
        story.mark_position()
        story.outage_until(story.now + timedelta(minutes=50))
        story.until("07:30")
        story.mark_position()
        made.append(story)
    return made


async def publish_entries(stack, partition, entries):
    """In one transaction, keyed as the scheduler keys them."""
    topics = await open_topics(stack.settings)
    options = {"transactional_id": f"{stack.prefix}.story"}
    async with kafka.producer(stack.settings, **options) as producer, producer.transaction():
        for entry in entries:
            key = entry.org.encode() if isinstance(entry, Decision) else None
            await producer.send(topics.name("events"), json.encode(entry), key, partition)
