"""A partition's state, from its newest sound snapshot and the events after it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from zlib import crc32

from aiokafka import ConsumerRecord, TopicPartition

from ...events.log import AnyEntry, Decision, Position, read_entry
from ...events.versions import NewerFormat
from ...infra.errors import OntickError
from ...infra.kafka import consumer, read_range, time_limit
from ...infra.settings import Settings
from ...infra.topics import Topics, open_topics
from . import metrics, snapshots
from .core.fault import Fault
from .core.partition import Partition

# With no reset, an offset that is not in the log is an error, never a silent jump.
_READING = {"auto_offset_reset": "none", "fetch_max_wait_ms": 20}


class _ReportingPartition(Partition):
    """The core cannot log, and it confines a fault in a tick or a restart without raising it."""

    def quarantine_later(self, fault: Fault) -> None:
        # A fault that was raised has been reported by the owner that caught it.
        if fault.__traceback__ is None:
            metrics.note_fault(fault)
        super().quarantine_later(fault)


@dataclass
class Restored:
    core: Partition
    # Of the commands topic; None if nothing was ever committed.
    next_offset: int | None = None
    waiting: dict[str, int] = field(default_factory=dict)
    snapshot_at: datetime | None = None
    events_since_snapshot: int = 0
    # The format of the last event record; None if there is none.
    log_version: int | None = None


async def restore(
    settings: Settings,
    topics: Topics,
    number: int,
    *,
    round_size: float = float("inf"),
    only_org: str | None = None,
    on_progress: Callable[[], None] = lambda: None,
) -> Restored:
    """Raises NewerFormat. Call the core's `restart` afterwards.

    An owner has fenced every earlier one before it calls this, and so reads to the very end.
    """
    events = TopicPartition(topics.name("events"), number)
    async with (
        consumer(settings, isolation_level="read_uncommitted", **_READING) as plain,
        consumer(settings, **_READING) as committed,
    ):
        restored = Restored(_ReportingPartition(round_size))
        start = (await plain.beginning_offsets([events]))[events]
        # A reader that has fenced nobody stops short of the owner's open transaction.
        end = (await (committed if only_org else plain).end_offsets([events]))[events]
        place = TopicPartition(topics.name("snapshots"), number)
        async for manifest, offset in snapshots.manifests(plain, place):
            on_progress()
            if not await _is_in_log(committed, events, manifest.anchor, range(start, end)):
                snapshots.pass_over(place, "the event that it follows is not in this log")
            elif (
                orgs := await snapshots.load(plain, place, manifest, offset, only_org)
            ) is not None:
                restored.core.orgs, restored.snapshot_at = orgs, manifest.at
                # The anchor is a position, so reading it again restores the time and the offset.
                start = manifest.anchor.offset
                break
        if start > 0 and restored.snapshot_at is None:
            raise OntickError(
                f"{events.topic} has lost the first {start:,} records of partition {number}, "
                "and no snapshot covers them: restore the topic from a backup"
            )
        async for record in read_range(committed, events, start, end):
            if not (only_org and record.key) or record.key == only_org.encode():
                _replay(restored, _entry(record))
            on_progress()
    return restored


def _entry(record: ConsumerRecord) -> AnyEntry:
    try:
        return read_entry(record.value or b"")
    except NewerFormat as error:
        raise NewerFormat(f"cannot read {_place_of(record)}: {error}") from None
    except ValueError as error:
        raise OntickError(f"{_place_of(record)} is not an event record: {error}") from None


def _place_of(record: ConsumerRecord) -> str:
    return f"offset {record.offset} of {record.topic}, partition {record.partition}"


def _replay(restored: Restored, entry: AnyEntry) -> None:
    restored.core.replay(entry)
    restored.log_version = entry.v
    restored.events_since_snapshot += len(entry.events) if isinstance(entry, Decision) else 1
    if isinstance(entry, Position):
        restored.next_offset, restored.waiting = entry.next_offset, entry.waiting


async def _is_in_log(
    client: Any, events: TopicPartition, anchor: snapshots.Anchor, offsets: range
) -> bool:
    if anchor.offset not in offsets:
        return False
    found = [each async for each in read_range(client, events, anchor.offset, anchor.offset + 1)]
    if not found or crc32(found[0].value) != anchor.checksum:
        return False
    # If a newer release wrote it, this raises now, and not after a long replay.
    _entry(found[0])
    return True


async def read_org(settings: Settings, org: str) -> Partition:
    """One org as it stands, for a forecast. It changes nothing, and disturbs no scheduler."""
    topics = await open_topics(settings)
    try:
        async with time_limit(settings, seconds=600):
            return (await restore(settings, topics, topics.partition_of(org), only_org=org)).core
    except NewerFormat as error:
        raise OntickError(f"{error}: upgrade this ontick") from None
