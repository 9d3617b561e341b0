"""A partition's state, from its newest snapshot and the events after it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zlib import crc32

from aiokafka import TopicPartition

from ...events.log import ENTRY, Decision, Position
from ...infra.errors import OntickError
from ...infra.kafka import consumer, read_range, time_limit
from ...infra.settings import Settings
from ...infra.topics import Topics, open_topics
from . import snapshots
from .core.partition import Partition

log = logging.getLogger(__name__)
# With no reset, an offset that is not in the log is an error, never a silent jump.
_READING = {"auto_offset_reset": "none", "fetch_max_wait_ms": 20}


@dataclass
class Restored:
    core: Partition
    # Of the commands topic; None if nothing was ever committed.
    next_offset: int | None = None
    snapshot_at: datetime | None = None
    events_since_snapshot: int = 0


async def restore(
    settings: Settings,
    topics: Topics,
    number: int,
    *,
    round_size: float = float("inf"),
    only_org: str | None = None,
    on_progress: Callable[[], None] = lambda: None,
) -> Restored:
    """An owner fences first, and so reads to the very end. Call the core's `restart` afterwards."""
    events = TopicPartition(topics.name("events"), number)
    async with (
        consumer(settings, isolation_level="read_uncommitted", **_READING) as plain,
        consumer(settings, **_READING) as committed,
    ):
        found = await snapshots.load(
            plain, TopicPartition(topics.name("snapshots"), number), only_org
        )
        on_progress()
        # A reader that has fenced nobody stops short of the owner's open transaction.
        end = (await (committed if only_org else plain).end_offsets([events]))[events]
        start = (await plain.beginning_offsets([events]))[events]
        restored = Restored(Partition(round_size))
        if found and await _is_in_log(committed, events, found[0].anchor, range(start, end)):
            manifest, restored.core.orgs = found
            # The anchor is a position, so reading it again restores the time and the offset.
            start, restored.snapshot_at = manifest.anchor.offset, manifest.at
        elif start > 0:
            raise OntickError(
                f"{events.topic} has lost the first {start:,} records of partition {number}, "
                "and no snapshot covers them: restore the topic from a backup"
            )
        del found
        async for record in read_range(committed, events, start, end):
            _replay(restored, record.value, only_org, record.key)
            on_progress()
    return restored


def _replay(restored: Restored, value: bytes, only_org: str | None, key: bytes | None) -> None:
    if only_org and key and key != only_org.encode():
        return
    entry = ENTRY.decode(value)
    restored.core.replay(entry)
    restored.events_since_snapshot += len(entry.events) if isinstance(entry, Decision) else 1
    if isinstance(entry, Position):
        restored.next_offset = entry.next_offset


async def _is_in_log(
    client: Any, events: TopicPartition, anchor: snapshots.Anchor, offsets: range
) -> bool:
    if anchor.offset in offsets:
        found = [
            each async for each in read_range(client, events, anchor.offset, anchor.offset + 1)
        ]
        if found and crc32(found[0].value) == anchor.checksum:
            return True
    log.warning("passing over a snapshot of another log", extra={"partition": events.partition})
    return False


async def read_org(settings: Settings, org: str) -> Partition:
    """One org as it stands, for a forecast. It changes nothing, and disturbs no scheduler."""
    topics = await open_topics(settings)
    async with time_limit(settings, seconds=600):
        return (await restore(settings, topics, topics.partition_of(org), only_org=org)).core
