"""Crashes and takeovers on the real broker lose nothing and double nothing."""

import os
import signal
from collections import Counter, defaultdict

import pytest
from aiokafka.errors import KafkaError

from ontick.events.events import RunCreated
from ontick.infra.kafka import MAX_RECORD_BYTES, consumer, producer
from ontick.infra.topics import open_topics
from ontick.services.scheduler.transaction import fencing_writer
from support import log
from support.stack import until


def run_commands(count, tag="run"):
    return [{"type": "job.run", "job_id": "a", "command_id": f"{tag}-{n}"} for n in range(count)]


async def assert_each_once(stack, commands):
    wanted = {command["command_id"] for command in commands}

    async def answered():
        ids = [result["command_id"] for result in await log.values(stack, "results")]
        return wanted <= set(ids) and ids

    assert set(Counter(await until(answered)).values()) == {1}
    created = await log.events(stack, RunCreated)
    assert sorted(event.command_id for event in created) == sorted(wanted)
    assert len({event.run_id for event in created}) == len(wanted)
    seqs = defaultdict(list)
    for status in await log.values(stack, "run-status"):
        seqs[status["run_id"]].append(status["seq"])
    assert len(seqs) == len(wanted)
    assert all(each == list(range(1, len(each) + 1)) for each in seqs.values())


async def test_a_superseded_writer_cannot_commit(stack):
    topics = await open_topics(stack.settings)
    async with fencing_writer(stack.settings, topics, 0) as old:
        await old.commit({("results", 0): [(None, b'"before"')]})
        async with fencing_writer(stack.settings, topics, 0) as new:
            with pytest.raises((KafkaError, TimeoutError)):
                await old.commit({("results", 0): [(None, b'"zombie"')]})
            await new.commit({("results", 0): [(None, b'"after"')]})
    await until(lambda: _has(stack, "after"))
    assert await log.values(stack, "results") == ["before", "after"]


async def _has(stack, value):
    return value in await log.values(stack, "results")


async def test_a_failed_send_commits_nothing(stack):
    topics = await open_topics(stack.settings)
    too_big = os.urandom(MAX_RECORD_BYTES + 1024)
    async with fencing_writer(stack.settings, topics, 0) as writer:
        with pytest.raises(KafkaError):
            await writer.commit(
                {("results", 0): [(None, b'"half"')], ("events", 0): [(None, too_big)]}
            )
    async with fencing_writer(stack.settings, topics, 0) as writer:
        await writer.commit({("results", 0): [(None, b'"whole"')]})
    await until(lambda: _has(stack, "whole"))
    assert await log.values(stack, "results") == ["whole"]


# The real scheduler, which freezes itself with the second batch of runs written but not committed.
FREEZES_IN_MID_BATCH = """
import os, signal
from aiokafka import AIOKafkaProducer
from ontick.services.cli.main import main
from ontick.services.scheduler import turns

# However quick the machine is, some commands are set aside when it stops.
turns.SHARE_SECONDS = 0.005
commit, batches = AIOKafkaProducer.commit_transaction, []

async def freezing(self):
    if any(each.topic.endswith("run-status") for each in self._txn_manager.txn_partitions):
        batches.append(self)
        if len(batches) == 2:
            print("frozen", flush=True)
            os.kill(os.getpid(), signal.SIGSTOP)
    await commit(self)

AIOKafkaProducer.commit_transaction = freezing
main()
"""


async def frozen_in_mid_batch(stack, commands):
    scheduler = stack.start("serve", "scheduler", program=log.python(FREEZES_IN_MID_BATCH))
    async with stack.client() as client:
        assert (await client.send(log.put("a"), timeout=90)).ok
    await log.publish(stack, await log.home(stack, "commands"), *commands)
    await until(lambda: "frozen" in scheduler.log)
    written = await log.records(stack, "run-status", "read_uncommitted")
    assert 0 < len(await log.records(stack, "run-status")) < len(written)
    return scheduler


async def test_a_scheduler_killed_in_mid_batch_loses_and_doubles_nothing(stack):
    commands = run_commands(3000)
    (await frozen_in_mid_batch(stack, commands)).kill()
    stack.serve("scheduler")
    await assert_each_once(stack, commands)


async def test_a_frozen_scheduler_cannot_commit_after_its_successor(stack):
    commands, later = run_commands(3000), run_commands(50, "later")
    zombie = await frozen_in_mid_batch(stack, commands)
    stack.serve("scheduler")
    await assert_each_once(stack, commands)
    zombie.send_signal(signal.SIGCONT)
    await until(lambda: zombie.log.count("partitions assigned") > 1)
    await log.publish(stack, await log.home(stack, "commands"), *later)
    await assert_each_once(stack, commands + later)


async def test_a_partition_that_stays_in_a_rebalance_is_not_restored_again(stack):
    first = stack.serve("scheduler", env={"BROKER_URL": "nonsense://", "APP_DATADIR": "litter"})
    await until(lambda: first.log.count("partition restored") == 2)
    second = stack.serve("scheduler")
    await until(lambda: "partition restored" in second.log)
    async with stack.client() as client:
        results = await client.send_all([log.put("a", org=f"org-{n}") for n in range(8)])
    assert all(result.ok for result in results)
    assert first.log.count("partition restored") == 2
    assert sorted(path.name for path in stack.dir.iterdir()) == ["logs", "ontick.toml"]


async def test_an_aborted_command_has_no_effect(stack):
    stack.serve("scheduler")
    place = await log.home(stack, "commands")
    async with producer(stack.settings, transactional_id=f"{stack.prefix}.user") as user:
        await user.begin_transaction()
        await user.send_and_wait(place.topic, b'{"type": "org.put"}', partition=place.partition)
        await user.abort_transaction()
    async with stack.client() as client:
        assert (await client.send(log.put("a"), timeout=90)).ok
    assert [result["type"] for result in await log.values(stack, "results")] == ["job.put"]


async def test_commands_on_the_wrong_partition_are_forwarded_in_order(stack):
    stack.serve("scheduler")
    right = await log.home(stack, "commands")
    (wrong,) = set(await log.places(stack, "commands")) - {right}
    # It compresses well enough to get in, and would not fit in a record if it did not.
    huge = {"type": "org.put", "command_id": "huge", "meta": "x" * (MAX_RECORD_BYTES - 1024)}
    commands = run_commands(20)
    await log.publish(stack, wrong, log.put("a"), huge, *commands)
    await assert_each_once(stack, commands)
    results = await log.values(stack, "results")
    assert [result["code"] for result in results] == [None, "too_large", *[None] * 20]
    assert [result["command_id"] for result in results[2:]] == [f"run-{n}" for n in range(20)]
    async with consumer(stack.settings) as client:
        elsewhere = (await log.places(stack, "results"))[wrong.partition]
        assert (await client.end_offsets([elsewhere]))[elsewhere] == 0
