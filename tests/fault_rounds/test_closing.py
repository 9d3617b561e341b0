"""Closing a Kafka client that has just lost its broker."""

import asyncio

from aiokafka import TopicPartition

from ontick.infra.kafka import consumer
from ontick.infra.topics import open_topics
from support.stack import until


async def test_a_consumer_closed_while_it_backs_off_does_not_cancel_its_caller(stack):
    topics = await open_topics(stack.settings)
    place = TopicPartition(topics.name("events"), 0)

    def backing_off(client):
        awaited = [task.get_coro().cr_await for task in client._fetcher._pending_tasks]
        for connection in list(client._client._conns.values()):
            connection.close()
        return "sleep" in [getattr(each, "__name__", "") for each in awaited]

    async def read():
        async with consumer(stack.settings, retry_backoff_ms=2000) as client:
            client.assign([place])
            await client.position(place)
            await until(lambda: backing_off(client))
        return client

    reading = asyncio.create_task(read())
    await asyncio.wait([reading])
    assert not reading.cancelled()
    assert reading.result()._client._sync_task is None
