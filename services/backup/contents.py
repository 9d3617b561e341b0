"""Reads a whole backup once, so that any fault in it is found before a restore writes."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import json

from ...events.log import Decision, read_entry
from ...events.records import Notification
from ...events.versions import NewerFormat
from ...events.work import Provision
from ...infra.errors import OntickError
from ..scheduler.core.output import Output
from .folder import BackupFolder, BackupManifest, OnProgress, SavedCommand, SavedNotification
from .repartition import PartitionSummary

_PROGRESS_RECORDS = 1000


@dataclass
class BackupContents:
    folder: BackupFolder
    manifest: BackupManifest
    partitions: list[PartitionSummary] = field(default_factory=list)
    # The last order to the provisioner for each org and elastic agent.
    provisions: dict[tuple[str, str], Provision] = field(default_factory=dict)
    # Ids of notifications that were made while the backup ran, after the last of its events.
    too_new: set[str] = field(default_factory=set)

    def events(self, partition: int) -> Iterator[bytes]:
        return self.folder.lines(*self.manifest.partitions[partition].files)

    def commands(self) -> Iterator[SavedCommand]:
        return map(json.Decoder(SavedCommand).decode, self.folder.lines(self.manifest.commands))

    def notifications(self) -> Iterator[SavedNotification]:
        lines = self.folder.lines(self.manifest.notifications)
        for saved in map(json.Decoder(SavedNotification).decode, lines):
            if saved.notification.notification_id not in self.too_new:
                yield saved


def finished_manifest(folder: BackupFolder) -> BackupManifest:
    manifest = folder.read_manifest()
    if not manifest.number:
        raise OntickError(f"the backup in {folder.path} is partial: its first run never ended")
    return manifest


def read_contents(
    folder: BackupFolder, manifest: BackupManifest, on_progress: OnProgress
) -> BackupContents:
    """Raises OntickError if the backup is damaged, or has records of a newer release."""
    folder.verify(manifest, on_progress)
    contents = BackupContents(folder, manifest)
    total, done = sum(file.records for file in manifest.event_files()), 0
    try:
        name = "the notifications"
        too_new = {each.notification.notification_id for each in contents.notifications()}
        for copy in manifest.partitions:
            contents.partitions.append(summary := PartitionSummary())
            for file in copy.files:
                name = file.name
                for value in folder.lines(file):
                    if done % _PROGRESS_RECORDS == 0:
                        on_progress(f"reading the backup: {done / total:.0%}")
                    done += 1
                    summary.add(entry := read_entry(value))
                    for record in _announced(entry) if isinstance(entry, Decision) else ():
                        if isinstance(record, Provision):
                            contents.provisions[record.org, record.agent] = record
                        elif isinstance(record, Notification):
                            too_new.discard(record.notification_id)
    except (NewerFormat, ValueError) as error:
        raise OntickError(f"cannot restore {name} in {folder.path}: {error}") from None
    contents.too_new = too_new
    return contents


def _announced(decision: Decision) -> Iterator[object]:
    output = Output()
    output.entries.append(decision)
    return output.announcements()
