"""Copies the log of a running system, and what else cannot be made again from it."""

import asyncio
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from msgspec import json

from ...events import intake
from ...events.log import Position, read_entry
from ...events.versions import NewerFormat
from ...events.work import Leave, Report
from ...infra import kafka
from ...infra.errors import OntickError
from ...infra.settings import Settings
from ...infra.topics import Topics, admin_client, from_any_broker, open_topics
from ..notifier.partition import read_notifications
from ..notifier.receipts import Checkpoint, group_id, read_progress
from .cluster import end_offsets, existing_topics, explaining_kafka_errors
from .folder import (
    MANIFEST,
    BackupFile,
    BackupFolder,
    BackupManifest,
    OnProgress,
    PartitionCopy,
    SavedCommand,
    SavedNotification,
)
from .tokens import read_tokens

_PROGRESS_RECORDS = 1000


class BackupOutcome(NamedTuple):
    manifest: BackupManifest
    new_records: int


def back_up(
    settings: Settings,
    path: Path,
    *,
    tokens: bool = True,
    on_progress: OnProgress = lambda line: None,
) -> BackupOutcome:
    """Makes a backup in the folder, or adds to the one that is there. Raises OntickError."""
    folder = BackupFolder(path)
    with folder.locked(writing=True), explaining_kafka_errors(settings):
        earlier = None
        if (path / MANIFEST).exists():
            earlier = folder.read_manifest()
            # Adding to a damaged backup would only hide that it cannot be restored.
            folder.verify(earlier, on_progress)
        elif not folder.is_empty():
            raise OntickError(f"{path} has other files and no {MANIFEST}: use an empty folder")
        try:
            return asyncio.run(_back_up(settings, folder, earlier, tokens, on_progress))
        except NewerFormat as error:
            raise OntickError(f"this ontick is too old to back up the log: {error}") from None


async def _back_up(
    settings: Settings,
    folder: BackupFolder,
    earlier: BackupManifest | None,
    tokens: bool,
    on_progress: OnProgress,
) -> BackupOutcome:
    if "events" not in await existing_topics(settings):
        raise OntickError(f"there is no topic {settings.prefix}.events at {settings.kafka}")
    topics = await open_topics(settings)
    manifest = await _manifest_for(settings, topics, folder, earlier)
    token_rows = await read_tokens(settings) if tokens else None
    if not manifest.number:
        # It marks the folder as ours, so that an interrupted first backup can be run again.
        folder.write_manifest(manifest)
    manifest.number, manifest.taken_at = manifest.number + 1, datetime.now(UTC)
    # With no reset, an offset that Kafka has deleted is an error, never a silent jump.
    async with kafka.consumer(settings, auto_offset_reset="none", fetch_max_wait_ms=20) as client:
        copier = _Copier(settings, topics, client, folder, manifest, on_progress)
        new_records = await copier.copy()
    if token_rows is not None:
        with folder.new_file("tokens", manifest.number) as lines:
            for row in token_rows:
                lines.write(row)
        manifest.tokens = lines.file
    folder.write_manifest(manifest)
    return BackupOutcome(manifest, new_records)


async def _manifest_for(
    settings: Settings, topics: Topics, folder: BackupFolder, earlier: BackupManifest | None
) -> BackupManifest:
    async with admin_client(settings) as admin, kafka.time_limit(settings, 30):
        cluster_id = (await from_any_broker(admin.describe_cluster))["cluster_id"]
    if earlier is None or not earlier.number:
        return BackupManifest(
            cluster_id=cluster_id,
            prefix=settings.prefix,
            taken_at=datetime.now(UTC),
            partitions=[PartitionCopy() for _ in range(topics.partitions)],
        )
    for what, then, now in (
        ("cluster", earlier.cluster_id, cluster_id),
        ("prefix", earlier.prefix, settings.prefix),
        ("number of partitions", len(earlier.partitions), topics.partitions),
    ):
        if then != now:
            raise _another_log(folder, f"its {what} is {then}, and this one's is {now}")
    return earlier


def _another_log(folder: BackupFolder, evidence: str) -> OntickError:
    return OntickError(
        f"{folder.path} is a backup of another log ({evidence}): back this one up to a new folder"
    )


class _Copier:
    """Writes one backup's files, and notes them in the manifest."""

    def __init__(
        self,
        settings: Settings,
        topics: Topics,
        client: AIOKafkaConsumer,
        folder: BackupFolder,
        manifest: BackupManifest,
        on_progress: OnProgress,
    ) -> None:
        self._settings, self._topics, self._client = settings, topics, client
        self._folder, self._manifest, self._on_progress = folder, manifest, on_progress

    async def copy(self) -> int:
        """Returns how many records of the events topic are new."""
        settings, topics, manifest = self._settings, self._topics, self._manifest
        async with kafka.consumer(settings, isolation_level="read_uncommitted") as uncommitted:
            # These ends are the moment that the backup is of. The events' end is that of a whole
            # transaction. The others are asked for later, and count open transactions too, so they
            # cover every command and notification that those events lead to.
            event_ends = await end_offsets(settings, self._client, topics, "events")
            command_ends = await end_offsets(settings, uncommitted, topics, "commands")
            notification_ends = await end_offsets(settings, uncommitted, topics, "notifications")
        starts = [await self._resume_offset(number, end) for number, end in enumerate(event_ends)]
        new_records = await self._copy_events(starts, event_ends)
        manifest.commands = await self._copy_commands(command_ends)
        manifest.notifications = await self._copy_notifications(notification_ends)
        return new_records

    async def _resume_offset(self, number: int, end: int) -> int:
        """Where the new events begin, once it is sure that the backup holds all before them."""
        place, first = await self._start_of("events", number)
        last = self._manifest.partitions[number].last_record
        offset = last[0] if last else 0
        if first > offset:
            raise OntickError(
                f"Kafka has deleted the records before offset {first:,} of {place.topic}, "
                f"partition {number}, so a backup could not be whole"
            )
        if last is None:
            return 0
        records = kafka.read_range(self._client, place, offset, min(offset + 1, end))
        if [sha256(each.value or b"").hexdigest() async for each in records] != [last[1]]:
            raise _another_log(self._folder, f"partition {number} differs at offset {offset}")
        return offset + 1

    async def _copy_events(self, starts: list[int], ends: list[int]) -> int:
        total, done, copied = sum(ends) - sum(starts), 0, 0
        for number, (start, end) in enumerate(zip(starts, ends, strict=True)):
            place, copy = self._place("events", number), self._manifest.partitions[number]
            with self._folder.new_file(f"events-{number}", self._manifest.number) as lines:
                async for record in kafka.read_range(self._client, place, start, end):
                    if lines.file.records % _PROGRESS_RECORDS == 0:
                        share = (done + record.offset - start) / total
                        self._on_progress(f"copying the events: {share:.0%}")
                    lines.write(record.value or b"")
                    if record.key is None:
                        _note_position(copy, record.value or b"")
            if lines.file.records:
                copy.files.append(lines.file)
                copy.last_record = record.offset, sha256(record.value or b"").hexdigest()
            done, copied = done + end - start, copied + lines.file.records
        return copied

    async def _copy_commands(self, ends: list[int]) -> BackupFile:
        with self._folder.new_file("commands", self._manifest.number) as lines:
            for number, end in enumerate(ends):
                place, first = await self._start_of("commands", number)
                copy = self._manifest.partitions[number]
                read_before, waiting = copy.commands_offset, copy.commands_waiting
                # As the scheduler does, begin at the first if the position is no longer there.
                if read_before > end:
                    read_before, waiting = first, {}
                start = max(first, min([read_before, *waiting.values()]))
                async for record in kafka.read_range(self._client, place, start, end):
                    self._on_progress("copying the commands that are not yet decided")
                    if record.offset < waiting.get(
                        intake.command_org(record.value) or "", read_before
                    ):
                        continue
                    if command := _worth_restoring(record.value or b""):
                        lines.write(json.encode(command))
        return lines.file

    async def _copy_notifications(self, ends: list[int]) -> BackupFile:
        self._on_progress("copying the notifications that are not yet sent")
        places = [self._place("notifications", number) for number in range(len(ends))]
        async with (
            # It never subscribes, so it reads the group's offsets without joining the group.
            kafka.consumer(self._settings, group_id=group_id(self._settings)) as reader,
            kafka.time_limit(self._settings, 60),
        ):
            group_offsets = [await reader.committed(place) or 0 for place in places]
        with self._folder.new_file("notifications", self._manifest.number) as lines:
            for number, (place, end) in enumerate(zip(places, ends, strict=True)):
                progress = await read_progress(
                    self._client, self._topics, number, group_offsets[number]
                )
                self._manifest.partitions[number].notifier = Checkpoint.of(progress)
                owed_from: dict[str, int] = {}
                for (org, _), offset in progress.behind().items():
                    owed_from[org] = min(offset, owed_from.get(org, offset))
                found = read_notifications(self._client, place, progress.oldest_offset, end)
                async for offset, notification in found:
                    if offset >= owed_from.get(notification.org, progress.next_offset):
                        lines.write(json.encode(SavedNotification(number, offset, notification)))
        return lines.file

    def _place(self, topic: str, number: int) -> TopicPartition:
        return TopicPartition(self._topics.name(topic), number)

    async def _start_of(self, topic: str, number: int) -> tuple[TopicPartition, int]:
        place = self._place(topic, number)
        async with kafka.time_limit(self._settings, 30):
            return place, (await self._client.beginning_offsets([place]))[place]


def _note_position(copy: PartitionCopy, value: bytes) -> None:
    try:
        entry = read_entry(value)
    except ValueError as error:
        raise OntickError(f"the events topic has a record that is not an event: {error}") from None
    if isinstance(entry, Position):
        copy.commands_offset, copy.commands_waiting = entry.next_offset, entry.waiting


def _worth_restoring(value: bytes) -> SavedCommand | None:
    """Ticks and heartbeats speak only of the moment that they were sent, so they are left out."""
    item = intake.read(value)
    if isinstance(item, intake.Request | Report | Leave):
        return SavedCommand(item.org, value)
    return SavedCommand(None, value) if isinstance(item, intake.Unreadable) else None
