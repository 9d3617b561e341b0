import asyncio
import json
from datetime import date

import pytest
from aiokafka import TopicPartition

from ontick.infra import kafka
from ontick.infra.errors import Unreachable
from ontick.infra.local.broker import Kafka
from ontick.infra.topics import open_topics
from ontick.services.client import NoAnswer
from support.cli import put, shared_stack, workers_joined
from support.stack import Stack, running, until


@pytest.fixture(scope="module")
def live(servers, tmp_path_factory):
    with shared_stack(servers, tmp_path_factory.mktemp("client")) as stack:
        asyncio.run(workers_joined(stack))
        yield stack


@pytest.fixture
async def client(live):
    async with live.client(org=next(live.free_orgs), actor="ana") as opened:
        yield opened


def run(job_id, **fields):
    return {"type": "job.run", "job_id": job_id, **fields}


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


async def test_a_command_takes_the_clients_org_and_actor_unless_it_has_its_own(client):
    command = put("job")
    ours, theirs = await client.send_all([command, command | {"org": "other", "actor": "bo"}])
    assert (ours.ok, ours.org, ours.actor) == (True, client.org, "ana")
    assert (theirs.ok, theirs.org, theirs.actor) == (True, "other", "bo")
    assert command == put("job")


async def test_results_come_in_the_order_given_across_orgs_and_chunks(client):
    def commands():
        for n in range(2500):
            org = f"{client.org}-{n % 7}"
            yield put(f"j{n}") | {"org": org, "meta": n}
            yield {"type": "job.pause", "job_id": f"j{n}", "org": org, "meta": n}

    results = await client.send_all(commands())
    assert [result.meta for result in results] == [n // 2 for n in range(5000)]
    assert all(result.ok for result in results)
    assert await client.send_all([]) == []


async def test_tasks_that_share_a_client_each_get_their_own_result(client):
    sends = [asyncio.create_task(client.send(put(f"j{n}"))) for n in range(200)]
    await asyncio.sleep(0)
    for abandoned in sends[::2]:
        abandoned.cancel()
    results = await asyncio.gather(*sends[1::2])
    assert [result.job_id for result in results] == [f"j{n}" for n in range(1, 200, 2)]


async def test_an_id_given_twice_acts_once(client):
    await client.send(put("job"))
    once = run("job", command_id="x", run_date=date(2024, 5, 6))
    first, again, other = await client.send_all([once, once, run("job", command_id="x")])
    assert first.run_ids
    assert (again, other.code) == (first, "conflict")


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ({}, "invalid"),
        ({"type": "worker.join"}, "invalid"),
        (run("job", org="not an id"), "invalid"),
        (run("job", command_id=7), "invalid"),
        (run("job", actor=None), "invalid"),
        (run("job", meta=object()), "invalid"),
        (run("job", meta="\ud83d"), "invalid"),
        (run("job", meta="\0"), "invalid"),
        (run("job", meta=10**400), "not_found"),
        (run("job", meta="x" * 20_000_000), "too_large"),
        (run("job", meta=nested(40)), "too_large"),
        (run("job", meta=nested(5000)), "too_large"),
        (put("job", cron="0 0 30 2 *"), "invalid_cron"),
    ],
    ids=range(13),
)
async def test_a_bad_command_gets_a_result_and_the_next_one_works(client, command, code):
    bad, good = await client.send_all([command, put("next")])
    assert (bad.ok, bad.code, good.ok) == (False, code, True)
    assert bad.message


async def test_statuses_are_those_of_one_org_or_job_from_now_on(client):
    async def until_success(stream, job_id):
        seen = []
        async for status in stream:
            seen.append(status)
            if (status.job_id, status.status) == (job_id, "succeeded"):
                return seen

    # The names begin alike, and so do the records' keys.
    neighbours = [f"{client.org}{letter}" for letter in "abcd"]
    elsewhere = [each | {"org": org} for org in neighbours for each in (put("a"), run("a"))]
    async with client.statuses() as stream:
        await client.send_all([*elsewhere, put("a"), put("ab"), run("a")])
        assert {each.org for each in await until_success(stream, "a")} == {client.org}
    async with client.statuses(job_id="a") as stream:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(stream), 0.05)
        _, result = await client.send_all([run("ab"), run("a")])
        seen = await until_success(stream, "a")
    assert [(each.run_id, each.seq) for each in seen] == [
        (result.run_ids[0], seq) for seq in (1, 2, 3, 4)
    ]


async def test_with_no_scheduler_the_command_waits_on_its_orgs_partition(stack):
    async with stack.client(org="acme") as client:
        with pytest.raises(NoAnswer, match="no scheduler answered") as silence:
            await client.send(put("job"), timeout=0.1)
        (command_id,) = silence.value.command_ids

        topics = await open_topics(stack.settings)
        async with kafka.consumer(stack.settings) as consumer:
            consumer.assign([TopicPartition(topics.name("commands"), topics.partition_of("acme"))])
            record = await consumer.getone()
        assert (record.key, json.loads(record.value)["command_id"]) == (b"acme", command_id)

        stack.serve("scheduler")
        assert (await client.send(put("job") | {"command_id": command_id}, timeout=90)).ok
    with pytest.raises(RuntimeError, match="not open"):
        await client.send(put("job"))


@pytest.mark.soak
async def test_a_client_and_a_watcher_outlive_a_restart_of_kafka(tmp_path, database_url):
    with running(Kafka(tmp_path / "kafka")) as (broker,):
        stack = Stack(broker.address, database_url, tmp_path / "stack")
        try:
            stack.serve("scheduler")
            watcher = stack.start("watch")
            async with stack.client() as client, client.statuses() as stream:
                await client.send({"type": "job.put", "job": {"id": "g", "kind": "datagroup"}})
                await until(lambda: "Watching" in watcher.log)
                broker.kill()
                with pytest.raises(Unreachable, match="may still take effect"):
                    await client.send(put("lost"))
                await until(lambda: "cannot reach Kafka" in watcher.log)
                await asyncio.to_thread(broker.start)
                result = await client.send(run("g"), timeout=90)
                assert (await anext(stream)).run_id == result.run_ids[0]
            await until(lambda: result.run_ids[0] in watcher.log)
            assert "Traceback" not in watcher.log
        finally:
            stack.close()
