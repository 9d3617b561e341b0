"""A backup's folder: files of gzipped JSON lines, and a manifest that has a checksum of each.

A file counts only once the manifest names it, and the manifest is replaced in one step. So a backup
that is interrupted leaves the one before it as it was.
"""

import fcntl
import gzip
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from msgspec import Meta, Struct, convert, field, json, to_builtins

from ...events.records import Notification
from ...infra.errors import OntickError
from ..notifier.receipts import Checkpoint

# Of the folder's layout and the manifest. The records inside have versions of their own.
FORMAT_VERSION = 1
MANIFEST = "manifest.json"
_FILE_NAME = r"^(events-\d+|commands|notifications|tokens)\.\d+\.jsonl\.gz\Z"
_BUFFER_BYTES = 1 << 20

# Called often, with a line that says how far the work has got.
OnProgress = Callable[[str], None]


class BackupFile(Struct):
    name: Annotated[str, Meta(pattern=_FILE_NAME)]
    size: int
    sha256: str
    records: int


class PartitionCopy(Struct):
    """What has been copied of one partition."""

    # The events. Each backup that finds new ones adds a file.
    files: list[BackupFile] = field(default_factory=list)
    # The offset and the checksum of the last of them, which tell this log from any other.
    last_record: tuple[int, str] | None = None
    # The copied events have decided the commands before this offset, but for those that their
    # last position lists as waiting.
    commands_offset: int = 0
    commands_waiting: dict[str, int] = field(default_factory=dict)
    notifier: Checkpoint = field(default_factory=lambda: Checkpoint(next_offset=0, queues=[]))


class BackupManifest(Struct, kw_only=True):
    v: int = FORMAT_VERSION
    cluster_id: str | None
    prefix: str
    # How many backups into this folder have ended, and when the last of them began.
    number: int = 0
    taken_at: datetime
    partitions: list[PartitionCopy]
    # Each backup replaces these three.
    commands: BackupFile | None = None
    notifications: BackupFile | None = None
    tokens: BackupFile | None = None

    def event_files(self) -> list[BackupFile]:
        return [file for partition in self.partitions for file in partition.files]

    def files(self) -> list[BackupFile]:
        return [
            *self.event_files(),
            *filter(None, (self.commands, self.notifications, self.tokens)),
        ]


class SavedCommand(Struct):
    """A line of the commands file. The value is in base64, because it may not be JSON."""

    org: str | None
    value: bytes


class SavedNotification(Struct):
    """A line of the notifications file: one that some recipient may still be owed."""

    partition: int
    offset: int
    notification: Notification


class BackupFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def locked(self, *, writing: bool) -> Iterator[None]:
        """The lock is on the folder itself, so that one on a read-only disk can be restored."""
        with _naming(self.path):
            if writing and not self.path.exists():
                self.path.mkdir(mode=0o700, parents=True)
            handle = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            try:
                fcntl.flock(handle, (fcntl.LOCK_EX if writing else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            except BlockingIOError:
                raise OntickError(f"another backup or restore is using {self.path}") from None
            yield
        finally:
            os.close(handle)

    def is_empty(self) -> bool:
        return all(name.startswith((".", "lost+found")) for name in os.listdir(self.path))

    def read_manifest(self) -> BackupManifest:
        path = self.path / MANIFEST
        if not path.exists():
            raise OntickError(f"{self.path} is not a backup of ontick: it has no {MANIFEST}")
        try:
            with _naming(path):
                document = json.decode(path.read_text("utf-8-sig"), type=dict[str, Any])
            if (version := convert(document.get("v"), int)) > FORMAT_VERSION:
                raise OntickError(
                    f"{path} is in backup format {version}, and this ontick reads up to format "
                    f"{FORMAT_VERSION}: upgrade it"
                )
            if document.pop("sha256", None) != _checksum(document):
                raise ValueError("its checksum is wrong")
            return convert(document, BackupManifest)
        except ValueError as error:
            raise OntickError(f"{path} is damaged: {error}") from None

    def write_manifest(self, manifest: BackupManifest) -> None:
        """Makes the files that it names the backup, and then deletes those that it does not."""
        document = to_builtins(manifest)
        text = json.format(json.encode(document | {"sha256": _checksum(document)}))
        draft = self.path / f".{MANIFEST}.new"
        with _naming(self.path / MANIFEST):
            with _private_file(draft) as file:
                file.write(text + b"\n")
            # After a power cut, the manifest must not be there without the files that it names.
            self._sync()
            draft.replace(self.path / MANIFEST)
            self._sync()
            kept = {file.name for file in manifest.files()}
            for name in os.listdir(self.path):
                if re.match(_FILE_NAME, name) and name not in kept:
                    (self.path / name).unlink()

    def verify(self, manifest: BackupManifest, on_progress: OnProgress) -> None:
        """Raises OntickError, which names each file that is missing or is not as it was written."""
        files, faults, done = manifest.files(), [], 0
        total = sum(file.size for file in files)
        for file in files:
            on_progress(f"checking the backup: {done / total:.0%}")
            done += file.size
            path = self.path / file.name
            with _naming(path):
                if not path.exists():
                    faults.append(f"{file.name} is missing")
                elif (size := path.stat().st_size) != file.size:
                    faults.append(f"{file.name} has {size:,} bytes, not {file.size:,}")
                elif _file_checksum(path) != file.sha256:
                    faults.append(f"{file.name} has the wrong checksum")
        if faults:
            more = f"; and {len(faults) - 10:,} more files" if len(faults) > 10 else ""
            raise OntickError(
                f"the backup in {self.path} is damaged: {'; '.join(faults[:10])}{more}"
            )

    def lines(self, *files: BackupFile | None) -> Iterator[bytes]:
        for file in filter(None, files):
            with _naming(self.path / file.name), gzip.open(self.path / file.name) as lines:
                for line in lines:
                    yield line[:-1]

    @contextmanager
    def new_file(self, contents: str, number: int) -> Iterator["LineWriter"]:
        """The writer's `file` is ready for the manifest once the block has ended."""
        path = self.path / f"{contents}.{number:06}.jsonl.gz"
        with (
            _naming(path),
            _private_file(path) as file,
            gzip.GzipFile(fileobj=file, mode="wb", compresslevel=3) as packed,
        ):
            writer = LineWriter(path.name, packed)
            yield writer
            writer.flush()
        with _naming(path):
            writer.file.size, writer.file.sha256 = path.stat().st_size, _file_checksum(path)

    def _sync(self) -> None:
        handle = os.open(self.path, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


class LineWriter:
    def __init__(self, name: str, packed: gzip.GzipFile) -> None:
        self.file = BackupFile(name, size=0, sha256="", records=0)
        self._packed, self._buffer = packed, bytearray()

    def write(self, value: bytes) -> None:
        # In JSON a raw line break can only be white space.
        self._buffer += value.replace(b"\n", b" ") + b"\n"
        self.file.records += 1
        if len(self._buffer) >= _BUFFER_BYTES:
            self.flush()

    def flush(self) -> None:
        self._packed.write(self._buffer)
        self._buffer.clear()


@contextmanager
def _private_file(path: Path) -> Iterator[BinaryIO]:
    """Only its owner can read it. It is on the disk when the block ends, or else deleted."""
    path.unlink(missing_ok=True)
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        path.unlink(missing_ok=True)
        raise


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (TimeoutError, ConnectionError):
        # These are OSErrors too, but come from a server that is being read into the file.
        raise
    except OSError as error:
        raise OntickError(f"{path}: {error.strerror or error}") from None


def _checksum(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.encode(document, order="sorted")).hexdigest()


def _file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
