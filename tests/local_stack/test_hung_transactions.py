"""A transaction whose markers were lost ends the way it really ended, on every topic."""

import asyncio
import signal

import pytest
from aiokafka import TopicPartition
from fault_rounds.evidence import blocked_partitions

from ontick.infra import hung_transactions
from ontick.infra.errors import OntickError
from ontick.infra.kafka import producer
from ontick.infra.kafka_partitions import PartitionLeaders
from ontick.infra.local.broker import Kafka
from ontick.infra.settings import Settings
from ontick.infra.topics import open_topics
from ontick.services.scheduler.transaction import fencing_writer
from support.hung import losing_markers, readable, write
from support.stack import running, until

WRITTEN = ("events", "work", "commands")
# The topics that got their marker, those that did not, and whether the transaction committed.
CRASHES = [
    ((), WRITTEN, False),
    (("events",), ("work", "commands"), True),
    (("events",), ("work", "commands"), False),
    (("work",), ("events", "commands"), True),
    (("commands",), ("events", "work"), True),
    (("work", "commands"), ("events",), False),
    # The broker crashed before the events had arrived.
    ((), ("work",), False),
]


@pytest.fixture
def settings(stack):
    stack.env["ONTICK_PARTITIONS"] = "1"
    return stack.settings


def scheduler(settings, **options):
    return producer(settings, transactional_id=f"{settings.prefix}.scheduler.0", **options)


async def commit(writer, value):
    await writer.commit({(topic, 0): [(None, value)] for topic in WRITTEN})


async def test_each_is_ended_as_its_other_parts_were_before_anything_new_is_written(settings):
    topics, expected = await open_topics(settings), []
    # The first release wrote no header.
    cases = [(*crash, header) for header in (True, False) for crash in CRASHES]
    with losing_markers(settings.kafka):
        for marked, lost, committed, header in cases:
            value = repr((marked, lost, committed, header)).encode()
            async with scheduler(settings) as old:
                await write(old, topics, b"before", marked=WRITTEN, header=header)
                await write(
                    old, topics, value, marked=marked, lost=lost, commit=committed, header=header
                )
            async with fencing_writer(settings, topics, 0) as writer:
                await commit(writer, b"after")
            expected += [b"before", *[value] * committed, b"after"]
    assert await readable(settings, topics, *WRITTEN) == dict.fromkeys(WRITTEN, expected)


@pytest.mark.soak
@pytest.mark.timeout(900)
async def test_a_real_crash_hangs_a_transaction_and_the_next_start_ends_it(tmp_path):
    # Kafka loses the markers if it aborts before the session of its crashed self has expired.
    kafka = Kafka(tmp_path, properties={"broker.session.timeout.ms": "30000"})
    with running(kafka):
        settings = Settings(kafka=kafka.address, partitions=1)
        topics = await open_topics(settings)
        async with scheduler(settings, transaction_timeout_ms=5000) as old:
            await old.begin_transaction()
            for topic in WRITTEN:
                await old.send_and_wait(topics.name(topic), b"open")
            kafka.send_signal(signal.SIGSTOP)
        await asyncio.sleep(5)
        kafka.kill()
        kafka.start()
        blocked = blocked_partitions(kafka.address, settings.prefix, seconds=15)
        assert all(blocked[topic, 0] for topic in WRITTEN), "Kafka itself wrote the markers"
        async with fencing_writer(settings, topics, 0) as writer:
            await commit(writer, b"new")
        assert await readable(settings, topics, *WRITTEN) == {topic: [b"new"] for topic in WRITTEN}


async def test_one_that_hangs_under_a_living_scheduler_is_noticed(settings, monkeypatch):
    monkeypatch.setattr(hung_transactions, "WATCH_SECONDS", 0.05)
    topics = await open_topics(settings)
    async with fencing_writer(settings, topics, 0) as writer:
        with losing_markers(settings.kafka):
            await write(writer._client, topics, b"alert", marked=["events"], lost=["notifications"])
        await commit(writer, b"later")
        with pytest.raises(OntickError, match="hung on partition 0 of"):
            await until(writer.hung.check)
    async with fencing_writer(settings, topics, 0):
        assert await readable(settings, topics, "notifications") == {"notifications": [b"alert"]}


async def test_another_producer_id_is_ended_only_once_old_and_over(settings, monkeypatch):
    topics = await open_topics(settings)
    places = {name: TopicPartition(topics.name(name), 0) for name in ("results", *WRITTEN)}

    async def blocked_after_a_start():
        async with fencing_writer(settings, topics, 0) as writer:
            blocked = await PartitionLeaders(writer._client.client).blocked(places.values())
        return {name for name, place in places.items() if place in blocked}

    async with (
        producer(settings, transactional_id=f"{settings.prefix}.expired") as expired,
        producer(settings, transactional_id=f"{settings.prefix}.busy") as busy,
    ):
        with losing_markers(settings.kafka):
            await write(expired, topics, b"lost", lost=WRITTEN, commit=False)
        async with busy.transaction():
            await busy.send_and_wait(topics.name("results"), b"slow", partition=0)
            assert await blocked_after_a_start() == set(places)
            monkeypatch.setattr(hung_transactions, "ABANDONED_SECONDS", 0)
            # Anyone may write commands, so a stranger's transaction there is not ours to end.
            assert await blocked_after_a_start() == {"results", "commands"}
    found = await readable(settings, topics, "events", "results")
    assert found == {"events": [], "results": [b"slow"]}
