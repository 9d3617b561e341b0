"""The topics, and aiokafka's transactions, on the real broker."""

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewTopic, RecordsToDelete
from aiokafka.errors import KafkaError

from ontick.infra.errors import OntickError
from ontick.infra.kafka import consumer, producer
from ontick.infra.local.broker import KafkaCluster
from ontick.infra.local.ports import claim_port
from ontick.infra.settings import Settings
from ontick.infra.topic_checks import check_topics
from ontick.infra.topics import admin_client, open_topics, topic_configs
from support.stack import running


def warnings(caplog):
    return [each.message for each in caplog.records if each.name.startswith("ontick")]


async def test_topics_keep_the_partitions_they_were_made_with(stack, caplog):
    topics = await open_topics(stack.settings)
    await check_topics(stack.settings, topics)
    assert warnings(caplog) == []
    stack.env["ONTICK_PARTITIONS"] = "7"
    assert (await open_topics(stack.settings)).partitions == topics.partitions == 2


async def made_beforehand(stack, **configs):
    stack.env["ONTICK_PARTITIONS"] = "1"
    async with admin_client(stack.settings) as admin:
        await admin.create_topics(
            [
                NewTopic(f"{stack.prefix}.{topic}", 1, 1, topic_configs=each)
                for topic, each in configs.items()
            ]
        )
    return await open_topics(stack.settings)


async def test_settings_that_lose_data_are_refused_with_the_command_that_corrects_each(stack):
    topics = await made_beforehand(
        stack,
        events={"retention.bytes": "1000000000"},
        commands={},
        work={"cleanup.policy": "compact,delete"},
    )
    with pytest.raises(OntickError) as refusal:
        await check_topics(stack.settings, topics)
    assert {
        line.partition(f"--topic {stack.prefix}.")[2] for line in str(refusal.value).split("\n")
    } == {
        "events --add-config retention.ms=-1",
        "events --add-config retention.bytes=-1",
        "commands --add-config message.timestamp.type=LogAppendTime",
        "work --add-config cleanup.policy=delete",
    }


async def test_settings_that_risk_data_are_named_and_more_generous_ones_are_not(stack, caplog):
    topics = await made_beforehand(
        stack,
        receipts={"flush.messages": "1000"},
        results=topic_configs("results", 1) | {"retention.ms": "-1"},
    )
    async with producer(stack.settings) as writer, admin_client(stack.settings) as admin:
        await writer.send_and_wait(topics.name("events"), b"history")
        await admin.delete_records({TopicPartition(topics.name("events"), 0): RecordsToDelete(1)})
    stack.env["ONTICK_REPLICATION"] = "3"
    await check_topics(stack.settings, topics)
    *wrong, replicas, history = warnings(caplog)
    assert {line.partition(" is ")[0] for line in wrong} == {
        f"{topics.name('receipts')}: {key}"
        for key in ("retention.ms", "message.timestamp.type", "max.message.bytes", "flush.messages")
    }
    assert "fewer than 3 replicas" in replicas
    assert "has deleted the first 1 records" in history


async def test_a_first_start_with_brokers_missing_makes_nothing(stack):
    stack.env["ONTICK_KAFKA"] += f",127.0.0.1:{claim_port()},127.0.0.1:{claim_port()}"
    with pytest.raises(OntickError, match=r"has 1 of the 3 brokers .* set replication = 1"):
        await open_topics(stack.settings)
    async with admin_client(stack.settings) as admin:
        assert not [name for name in await admin.list_topics() if name.startswith(stack.prefix)]


@pytest.mark.soak
async def test_a_first_start_with_one_of_three_stopped_still_makes_three_replicas(tmp_path):
    nodes = KafkaCluster(tmp_path).nodes
    with running(*nodes):
        nodes[2].stop()
        settings = Settings(kafka=nodes[0].address, partitions=1)
        await open_topics(settings)
        async with admin_client(settings) as admin:
            assert len((await admin.describe_cluster())["brokers"]) == 2
            made = await admin.describe_topics()
    assert {len(part["replicas"]) for topic in made for part in topic["partitions"]} == {3}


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
