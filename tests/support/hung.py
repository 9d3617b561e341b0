"""Leaves on a real broker what a crash that loses transaction markers leaves."""

import tempfile
import time
from contextlib import contextmanager

from aiokafka import TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource
from filelock import FileLock

from ontick.infra.hung_transactions import transaction_headers
from ontick.infra.kafka import consumer, read_range
from ontick.infra.kafka_partitions import PartitionLeaders
from support.stack import until


def _verify_partitions(address, on):
    """With this off, a broker takes records that the coordinator does not know of."""
    entry = ConfigEntry(
        "transaction.partition.verification.enable",
        str(on).lower(),
        incremental_operation=AlterConfigOpType.SET,
    )
    admin = AdminClient({"bootstrap.servers": address})
    broker = ConfigResource("BROKER", "1", incremental_configs=[entry])
    admin.incremental_alter_configs([broker])[broker].result(60)
    # The broker applies the change a moment after the controller has accepted it.
    while admin.describe_configs([broker])[broker].result(60)[entry.name].value != entry.value:
        time.sleep(0.02)


async def write(client, topics, value, *, marked=(), lost=(), commit=True, header=True):
    """One transaction on partition 0. Its marker reaches `marked` topics and not `lost` ones."""
    headers, manager = transaction_headers() if header else None, client._txn_manager
    if lost:
        # The previous transaction's markers may still be on their way, and would end these records.
        places = [TopicPartition(topics.name(topic), 0) for topic in lost]
        await client.client.set_topics([topics.name(topic) for topic in (*marked, *lost)])

        async def settled():
            return not await PartitionLeaders(client.client).blocked(places)

        await until(settled, interval=0.01)
    await client.begin_transaction()
    for topic in marked:
        await client.send_and_wait(topics.name(topic), value, partition=0, headers=headers)
    manager.maybe_add_partition_to_txn = lambda partition: None
    for topic in lost:
        await client.send_and_wait(topics.name(topic), value, partition=0, headers=headers)
    del manager.maybe_add_partition_to_txn
    await (client.commit_transaction() if commit else client.abort_transaction())


@contextmanager
def losing_markers(address):
    """In this block, `write` can lose markers. Tests that share a broker take turns."""
    with FileLock(f"{tempfile.gettempdir()}/ontick-test-{address.replace(':', '-')}.lock"):
        _verify_partitions(address, False)
        try:
            yield
        finally:
            _verify_partitions(address, True)


async def readable(settings, topics, *names):
    """For each topic, the committed values of partition 0. It fails if one is still blocked."""
    found = {}
    async with (
        consumer(settings, fetch_max_wait_ms=10) as reader,
        consumer(settings, isolation_level="read_uncommitted") as plain,
    ):
        for name in names:
            place = TopicPartition(topics.name(name), 0)
            end = (await plain.end_offsets([place]))[place]
            found[name] = [record.value async for record in read_range(reader, place, 0, end)]
    return found
