"""Fills an empty cluster from a backup."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import json

from ...infra import kafka
from ...infra.errors import OntickError
from ...infra.settings import Settings
from ...infra.topics import RETENTION_DAYS, Topics
from ..notifier.progress import QueueKey, SendingProgress
from ..notifier.receipts import CHECKPOINT_KEY, Checkpoint
from . import cluster
from .contents import BackupContents, finished_manifest, read_contents
from .folder import BackupFolder, BackupManifest, OnProgress
from .repartition import PlacedRecord, Repartitioner
from .tokens import read_tokens, write_tokens

# How much may be on its way to Kafka at once.
_UNACKNOWLEDGED_BYTES = 8 * 1024 * 1024
_RECORD_OVERHEAD_BYTES = 1000
_WRITE_SECONDS = 120


class RestoreOutcome(NamedTuple):
    manifest: BackupManifest
    partitions: int


def check_backup(path: Path, on_progress: OnProgress = lambda line: None) -> BackupManifest:
    """Raises OntickError unless this release can restore the backup. It needs no server."""
    folder = BackupFolder(path)
    with folder.locked(writing=False):
        return read_contents(folder, finished_manifest(folder), on_progress).manifest


def restore_backup(
    settings: Settings,
    path: Path,
    *,
    partitions: int | None = None,
    tokens: bool = True,
    on_progress: OnProgress = lambda line: None,
) -> RestoreOutcome:
    """With no `partitions`, topics that have to be made get the backup's number of them."""
    folder = BackupFolder(path)
    with folder.locked(writing=False), cluster.explaining_kafka_errors(settings):
        manifest = finished_manifest(folder)
        tokens = tokens and bool(manifest.tokens and manifest.tokens.records)
        # Reading the backup can take minutes, so the servers are asked first, and again after it.
        asyncio.run(cluster.check_restorable(settings, partitions))
        if tokens:
            asyncio.run(read_tokens(settings))
        contents = read_contents(folder, manifest, on_progress)
        topics = asyncio.run(_fill(settings, contents, partitions, tokens, on_progress))
    return RestoreOutcome(manifest, topics.partitions)


async def _fill(
    settings: Settings,
    contents: BackupContents,
    partitions: int | None,
    tokens: bool,
    on_progress: OnProgress,
) -> Topics:
    partitions = await cluster.check_restorable(settings, partitions) or len(contents.partitions)
    on_progress("making the topics")
    topics = await cluster.begin_restore(settings, partitions)
    every_topic = dict.fromkeys(RETENTION_DAYS, topics.partitions)
    # This waits until the new topics can be written to.
    await cluster.record_counts(settings, every_topic)
    written = await _write(settings, topics, _records(contents, topics, on_progress))
    if tokens:
        await write_tokens(settings, contents.folder.lines(contents.manifest.tokens))
    for topic, count in (await cluster.record_counts(settings, every_topic)).items():
        if count != written[topic]:
            raise OntickError(
                f"{topics.name(topic)} has {count:,} records, and the restore wrote "
                f"{written[topic]:,}: stop whatever else writes to it, and restore again"
            )
    await cluster.end_restore(settings)
    return topics


async def _write(
    settings: Settings, topics: Topics, records: Iterator[tuple[str, PlacedRecord]]
) -> Counter[str]:
    """Returns how many records each topic was given."""
    written = Counter[str]()
    async with kafka.producer(settings, linger_ms=20) as producer:
        while True:
            acknowledgements, size = [], 0
            async with kafka.time_limit(settings, _WRITE_SECONDS):
                for topic, (partition, key, value) in records:
                    sent = await producer.send(topics.name(topic), value, key, partition)
                    acknowledgements.append(sent)
                    written[topic] += 1
                    size += len(value) + _RECORD_OVERHEAD_BYTES
                    if size >= _UNACKNOWLEDGED_BYTES:
                        break
                await asyncio.gather(*acknowledgements)
            if not acknowledgements:
                return written


def _records(
    contents: BackupContents, topics: Topics, on_progress: OnProgress
) -> Iterator[tuple[str, PlacedRecord]]:
    total, done = sum(each.records for each in contents.partitions), 0

    def read(partition: int) -> Iterator[bytes]:
        nonlocal done
        for value in contents.events(partition):
            if done % 1000 == 0:
                on_progress(f"writing the events: {done / total:.0%}")
            done += 1
            yield value

    for record in Repartitioner(contents.partitions, topics).records(read):
        yield "events", record
    for command in contents.commands():
        # A record that is not a command goes to the dead letters from any partition.
        org = command.org or "default"
        yield "commands", (topics.partition_of(org), org.encode(), command.value)
    for (org, agent), order in contents.provisions.items():
        key = f"{org}/{agent}".encode()
        yield "provisioning", (topics.partition_of(org), key, json.encode(order))
    yield from _notifier_records(contents, topics)


def _notifier_records(
    contents: BackupContents, topics: Topics
) -> Iterator[tuple[str, PlacedRecord]]:
    """The notifications that may be owed, then checkpoints that say to whom, by the new offsets."""
    old = [copy.notifier.progress() for copy in contents.manifest.partitions]
    new = defaultdict[int, SendingProgress](SendingProgress)
    queues_of = defaultdict[str, list[tuple[QueueKey, int]]](list)
    for progress in old:
        for queue, offset in progress.offsets.items():
            queues_of[queue[0]].append((queue, offset))
            new[topics.partition_of(queue[0])].offsets[queue] = 0
    ends = Counter[int]()
    # Those that the notifier had read go first, so that one offset parts them from the others.
    for had_read in (True, False):
        for saved in contents.notifications():
            if had_read != (saved.offset < old[saved.partition].next_offset):
                continue
            org, job_id = saved.notification.org, saved.notification.job_id
            partition, key = topics.partition_of(org), f"{org}/{job_id}".encode()
            yield "notifications", (partition, key, json.encode(saved.notification))
            ends[partition] += 1
            if had_read:
                new[partition].next_offset = ends[partition]
            for queue, sent_before in queues_of[org]:
                if saved.offset < sent_before:
                    new[partition].offsets[queue] = ends[partition]
    for partition, progress in new.items():
        yield "receipts", (partition, CHECKPOINT_KEY, json.encode(Checkpoint.of(progress)))
