"""The topics, and aiokafka's transactions, on the real broker."""

import pytest
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from ontick.infra.kafka import consumer, producer
from ontick.infra.topic_checks import check_topics
from ontick.infra.topics import open_topics


async def test_topics_keep_the_partitions_they_were_made_with(stack):
    topics = await open_topics(stack.settings)
    await check_topics(stack.settings, topics)
    stack.env["ONTICK_PARTITIONS"] = "7"
    assert (await open_topics(stack.settings)).partitions == topics.partitions == 2


async def test_a_superseded_producer_cannot_commit(stack):
    settings = stack.settings
    name = (await open_topics(settings)).name("events")
    async with producer(settings, transactional_id=stack.prefix) as old:
        await old.begin_transaction()
        await old.send_and_wait(name, b"stale", partition=0)
        async with producer(settings, transactional_id=stack.prefix) as new:
            with pytest.raises(KafkaError):
                await old.commit_transaction()
            async with new.transaction():
                await new.send_and_wait(name, b"fresh", partition=0)
    async with consumer(settings) as reader:
        reader.assign([TopicPartition(name, 0)])
        assert (await reader.getone()).value == b"fresh"
