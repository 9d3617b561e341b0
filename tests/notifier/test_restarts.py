"""What a notifier reads when it starts, what it leaves to a newer one, and fairness among orgs."""

import asyncio
import json
from datetime import UTC, datetime

import pytest
from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata

from ontick.infra import kafka
from ontick.services.notifier import partition, receipts
from support import log
from support.notifier import (
    ANA,
    BEN,
    committed,
    configure,
    in_process,
    jobs,
    notification,
    publish,
)
from support.receivers import smtp_server
from support.stack import until


@pytest.fixture
def box():
    with smtp_server() as server:
        yield server


def first_release_receipt(sent, offset, address):
    return {
        "v": 1,
        "org": sent.org,
        "notification_id": sent.notification_id,
        "offset": offset,
        "channel": "email",
        "address": address,
        "outcome": "sent",
        "reason": None,
        "at": datetime.now(UTC),
    }


async def test_a_restart_waits_for_neither_old_receipts_nor_a_dead_recipient(
    stack, box, monkeypatch
):
    """It begins from what the first release leaves: a group offset and receipts."""
    configure(stack, box.url)
    box.replies[BEN] = "451 down"
    old = [notification(f"j{n}", *([ANA, BEN] if n in (0, 1, 900) else [ANA])) for n in range(3000)]
    place, _ = await log.places(stack, "notifications")
    await log.publish(stack, place, *old)
    written = [first_release_receipt(each, n, ANA) for n, each in enumerate(old[:-1]) if n]
    await log.publish(
        stack, TopicPartition(f"{stack.prefix}.receipts", 0), *written, key=b"default"
    )
    async with kafka.consumer(stack.settings, group_id=f"{stack.prefix}.notifier") as consumer:
        consumer.assign([place])
        await consumer.commit({place: OffsetAndMetadata(1, "")})
    async with in_process(stack):
        await until(lambda: box.mail)

    read, backlog_allowed = [], asyncio.Event()
    apply, read_notifications = receipts._apply, partition.read_notifications

    async def held_back(*args):
        await backlog_allowed.wait()
        async for each in read_notifications(*args):
            yield each

    monkeypatch.setattr(receipts, "_apply", lambda *args: read.append(1) or apply(*args))
    monkeypatch.setattr(partition, "read_notifications", held_back)
    del box.replies[BEN]
    await publish(stack, notification("new", ANA, BEN))
    async with in_process(stack):
        await until(lambda: len(box.mail) == 2)
        assert (jobs(box, BEN), await committed(stack)) == ([], 1)
        backlog_allowed.set()
        await until(lambda: len(box.mail) == 5)
    assert len(read) <= 500
    assert (jobs(box, ANA), jobs(box, BEN)) == (["j2999", "new"], ["j1", "j900", "new"])


async def test_one_orgs_hanging_addresses_do_not_delay_another_org(stack, box):
    configure(stack, box.url, "timeout_seconds = 3600")
    hanging = [f"u{n}@example.com" for n in range(64)]
    box.replies = dict.fromkeys(hanging, box.HANG)
    noisy = [notification("noisy", *hanging, org=org) for org in ("a", "b", "c")]
    await publish(stack, *noisy, notification("quiet", ANA))
    async with in_process(stack) as life:
        await until(lambda: box.mail and len(box.asked) >= 25)
        life.stop()
    assert (jobs(box, ANA), len(box.asked)) == (["quiet"], 3 * 8 + 1)


async def test_a_notification_of_a_newer_release_is_left_to_one(stack, box):
    configure(stack, box.url)
    await publish(stack, notification("a", ANA))
    async with in_process(stack) as life:
        await until(lambda: committed(stack))
        await publish(stack, notification("b", ANA, v=2), notification("c", ANA))
        await publish(stack, notification("d", BEN, kind="drift"), partition=1)
        await until(lambda: len(life.health.obstacles()) == 2)
        assert all("newer" in each for each in life.health.obstacles())
    assert (len(box.mail), await committed(stack)) == (1, 1)
    stored = [json.loads(each.value) for each in await log.records(stack, "receipts")]
    assert max(each.get("next_offset", 0) for each in stored) == 1
