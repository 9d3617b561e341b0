"""Feeds a notifier through its topic, and reads what it has recorded."""

import asyncio
import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from itertools import count

import msgspec
from aiokafka import TopicPartition

from ontick.events.records import Notification
from ontick.infra import kafka
from ontick.infra.runtime import Lifecycle
from ontick.infra.topics import admin_client, open_topics
from ontick.services.notifier.receipts import CHECKPOINT_KEY
from ontick.services.notifier.service import run_notifier
from support.stack import until

ANA, BEN = "ana@example.com", "ben@example.com"
_numbers = count(1)


def configure(stack, smtp_url, more=""):
    (stack.dir / "ontick.toml").write_text(f'[smtp]\nurl = "{smtp_url}"\n{more}')


def notification(job_id, *emails, **fields):
    usual = {"org": "default", "kind": "failure", "message": "boom", "at": datetime.now(UTC)}
    return Notification(
        notification_id=f"x-n{next(_numbers)}",
        job_id=job_id,
        run_id="x-7",
        recipient="admin",
        emails=emails,
        **usual | fields,
    )


async def publish(stack, *records, partition=0):
    topics = await open_topics(stack.settings)
    async with kafka.producer(stack.settings) as producer:
        for record in records:
            value = record if isinstance(record, bytes) else msgspec.json.encode(record)
            await producer.send_and_wait(topics.name("notifications"), value, partition=partition)


async def receipts(stack, at_least):
    found = []
    async with kafka.consumer(stack.settings) as consumer:
        topics = await open_topics(stack.settings)
        numbers = range(topics.partitions)
        consumer.assign([TopicPartition(topics.name("receipts"), each) for each in numbers])

        async def enough():
            for records in (await consumer.getmany(timeout_ms=100)).values():
                found.extend(
                    json.loads(each.value) for each in records if each.key != CHECKPOINT_KEY
                )
            return len(found) >= at_least

        await until(enough)
    return found


async def committed(stack):
    async with admin_client(stack.settings) as admin:
        offsets = await admin.list_consumer_group_offsets(f"{stack.prefix}.notifier")
    return sum(each.offset for each in offsets.values())


def jobs(box, address):
    return [message["Subject"].split()[0] for message in box.to(address)]


@asynccontextmanager
async def in_process(stack, role=run_notifier):
    """Runs a role on the test's own loop, and gives its Lifecycle."""
    life = Lifecycle()
    task = asyncio.create_task(role(stack.settings, life))
    try:
        yield life
    finally:
        life.stop()
        await task
