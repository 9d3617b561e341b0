"""Damage to the snapshots topic. Each function returns how many partitions it damaged."""

import json
import re

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from fault_rounds.evidence import read_topic


def _newest(bootstrap, topic):
    """For each partition that has a snapshot, its manifest's record and its chunks' records."""
    records = read_topic(bootstrap, topic)
    manifests = {each.partition(): each for each in records if each.key() == b"manifest"}
    for manifest in manifests.values():
        name = re.search(rb'"id": ?"(\w+)"', manifest.value())
        chunks = [each for each in records if name and each.key().startswith(name[1] + b"/")]
        if chunks:
            yield manifest, chunks


def corrupt(bootstrap, topic, how):
    """Writes the newest snapshot again, spoilt, so that it is the one that a restore finds."""
    producer = Producer({"bootstrap.servers": bootstrap, "log_level": 2})
    damaged = 0
    for manifest, chunks in _newest(bootstrap, topic):
        body = json.loads(manifest.value())
        name = f"bad{manifest.offset()}"
        body |= {"id": name, "first_offset": manifest.offset() + 1}
        data = b"".join(chunk.value() for chunk in chunks)
        if how == "altered":
            # Still well formed, and believing it would repeat a year of occurrences.
            data = re.sub(rb'"(20\d\d)-', lambda year: b'"%d-' % (int(year[1]) - 1), data)
        elif how == "truncated":
            data = data[: len(data) // 2]
        elif how == "misplaced":
            body["anchor"]["offset"] -= 1
        records = [
            (f"{name}/{index}", data[start : start + 500_000])
            for index, start in enumerate(range(0, len(data), 500_000))
        ]
        records.append(("manifest", b"\xff{" if how == "garbled" else json.dumps(body)))
        for key, value in records:
            producer.produce(topic, value, key, partition=manifest.partition())
        damaged += not producer.flush(30)
    return damaged


def delete(bootstrap, topic, how):
    """Everything, or all but the newest manifest."""
    ends = [
        TopicPartition(topic, manifest.partition(), manifest.offset() + (how == "all"))
        for manifest, _ in _newest(bootstrap, topic)
    ]
    admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 2})
    done = admin.delete_records(ends, request_timeout=30).values() if ends else []
    return sum(future.exception() is None for future in done)
