"""A snapshot is only ever a shortcut: one that is in doubt gives way to the one before it."""

from zlib import crc32

import pytest
from aiokafka.admin import RecordsToDelete
from msgspec import json

from ontick.infra.errors import OntickError
from ontick.infra.topics import admin_client, open_topics
from ontick.services.scheduler.restore import read_org, restore
from ontick.services.scheduler.snapshot_format import snapshot_lines
from support import log
from support.stack import until


@pytest.fixture
async def snapshotted(stack):
    """Two orgs on one partition, in a snapshot of several chunks, with events after it."""
    topics = await open_topics(stack.settings)
    number = topics.partition_of("default")
    other = next(org for org in map(str, range(99)) if topics.partition_of(org) == number)
    scheduler = stack.serve("scheduler", env={"ONTICK_SNAPSHOT_EVENTS": "600"})
    async with stack.client() as client:
        await client.send({"type": "org.put", "settings": {"licensed": False}}, timeout=90)
        await client.send(log.put("theirs", org=other))
        await client.send_all(
            log.put(f"job-{n}", metered=True, run_on_create=True, params={"pad": "x" * 9000})
            for n in range(200)
        )
        await until(lambda: "snapshot written" in scheduler.log)
        await client.send({"type": "job.delete", "job_id": "job-7"})
    assert scheduler.stop() == 0
    return other


async def restored(stack):
    topics = await open_topics(stack.settings)
    found = await restore(stack.settings, topics, topics.partition_of("default"))
    return found.snapshot_at is not None, (b"".join(snapshot_lines(found.core)), found.next_offset)


async def truncate(stack, topic, offset):
    async with admin_client(stack.settings) as admin:
        await admin.delete_records({await log.home(stack, topic): RecordsToDelete(offset)})


async def test_a_snapshot_is_used_only_while_it_is_sound(stack, snapshotted, caplog):
    used, state = await restored(stack)
    assert used
    place = await log.home(stack, "snapshots")
    *chunks, last = await log.records(stack, "snapshots")
    manifest = json.decode(last.value)
    assert len(chunks) > 1

    await log.publish(stack, place, b"a writer", key=b"died/0")
    await log.publish(stack, place, b"died here", key=b"died/1")
    await log.publish(stack, place, b"stray")
    assert await restored(stack) == (True, state)

    for damaged in (
        b"not json",
        manifest | {"v": 99},
        manifest | {"checksum": manifest["checksum"] + 1},
        manifest | {"first_offset": manifest["first_offset"] + 1},
        manifest | {"anchor": manifest["anchor"] | {"checksum": 1}},
        manifest | {"anchor": manifest["anchor"] | {"offset": 10**9}},
    ):
        await log.publish(stack, place, damaged, key=b"manifest")
        caplog.clear()
        assert await restored(stack) == (True, state), damaged
        assert "passing over a snapshot" in caplog.text

    # A whole snapshot, with the right checksum, that cannot be read.
    chunk = b'{"facts":["default"]}\n{"runs":[7]}\n'
    first = await log.publish(stack, place, chunk, key=b"odd/0")
    odd = manifest | {"id": "odd", "first_offset": first, "checksum": crc32(chunk)}
    await log.publish(stack, place, odd, key=b"manifest")
    assert await restored(stack) == (True, state)

    await truncate(stack, "snapshots", manifest["first_offset"] + 1)
    assert await restored(stack) == (False, state)

    await truncate(stack, "events", 1)
    with pytest.raises(OntickError, match="has lost the first 1 records"):
        await restored(stack)


async def test_a_restart_carries_on_from_the_snapshot(stack, snapshotted):
    assert list((await read_org(stack.settings, snapshotted)).orgs) == [snapshotted]
    org = (await read_org(stack.settings, "default")).orgs["default"]
    assert len(org.jobs) == len(org.runs) == 199

    scheduler = stack.serve("scheduler")
    async with stack.client() as client:
        result = await client.send({"type": "job.cancel", "job_id": "job-8"}, timeout=90)
    assert list(result.run_ids) == list(org.backlogs["job-8"].runs)
    assert "from_snapshot=True" in scheduler.log


async def test_a_quiet_partition_takes_a_snapshot_of_far_fewer_events_than_it_has_jobs(stack):
    async def snapshots_written():
        return sum(each.key == b"manifest" for each in await log.records(stack, "snapshots"))

    async def events_to_replay():
        topics = await open_topics(stack.settings)
        found = await restore(stack.settings, topics, topics.partition_of("default"))
        return found.events_since_snapshot

    async def covered():
        return await events_to_replay() < 100

    stack.serve("scheduler", env={"ONTICK_SNAPSHOT_EVENTS": "100"})
    async with stack.client() as client:
        await client.send_all((log.put(f"job-{n}") for n in range(400)), timeout=90)
        await until(covered)
        before = await snapshots_written()
        await client.send_all({"type": "job.pause", "job_id": f"job-{n}"} for n in range(100))
    await until(covered)
    assert await snapshots_written() > before
