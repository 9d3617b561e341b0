"""The places that files are dropped in, and which of their files a pattern matches."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from ....events.files import with_dates
from ....events.jobs import DatagroupJob, LoadJob
from ....events.zones import date_reading
from ....infra.undelivered import Undelivered
from ..execution import Execution, RunFailed, StopSignal
from ..extras import missing_extra


class PlaceEntry(NamedTuple):
    # From the top of the place, with / between folders.
    name: str
    # For a file, something that differs whenever the file does. None for a folder.
    version: str | None
    # In seconds since 1970. It is 0 where a file cannot be seen until it is whole.
    modified: float = 0
    is_link: bool = False


class StillChanging(Exception):
    """The file is not as it was listed, so something is writing it."""

    def __init__(self, file: PlaceEntry) -> None:
        self.file = file


class LeavesPlace(RunFailed):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is a link that leads out of the place")


class Place(ABC):
    def __init__(self, stop: StopSignal) -> None:
        self.stop = stop

    @abstractmethod
    def entries(self, folder: str, pattern: str) -> list[PlaceEntry]:
        """The files and folders directly in `folder` whose own names match.

        `folder` is blank or ends in a slash. Raises LeavesPlace for a link that does.
        """

    @abstractmethod
    def fetched(self, file: PlaceEntry, path: Path) -> AbstractContextManager[None]:
        """Within the block, the file can be read at `path`. Raises StillChanging."""

    def listing(self, pattern: str) -> list[PlaceEntry]:
        """The matching files, in order of name."""
        return sorted(set(self._walk("", pattern.split("/"))))

    def _walk(self, folder: str, parts: list[str]) -> Iterator[PlaceEntry]:
        self.stop.check()
        first, *rest = parts
        if first == "**":
            yield from self._walk(folder, rest or ["*"])
        for entry in self.entries(folder, first):
            if re.search("[\ud800-\udfff]", entry.name):
                raise RunFailed(f"The name {entry.name!a} is not UTF-8: rename it")
            if first == "**":
                # A link may lead back to a folder above it.
                if entry.version is None and not entry.is_link:
                    yield from self._walk(f"{entry.name}/", parts)
            elif entry.version is None and rest:
                yield from self._walk(f"{entry.name}/", rest)
            elif entry.version is not None and not rest:
                yield entry


def matches(name: str, pattern: str) -> bool:
    """As in a shell, a wildcard passes over hidden files, which unfinished copies often are."""
    return fnmatchcase(name, pattern) and (pattern.startswith(".") or not name.startswith("."))


def pattern_of(execution: Execution[LoadJob | DatagroupJob]) -> str:
    run = execution.assignment
    start, end = (
        date_reading(at or run.run_date, run.run_timezone)
        for at in (run.run_date, run.run_date_end)
    )
    return with_dates(execution.job.pattern or "*", start, end)


@contextmanager
def open_place(execution: Execution[LoadJob | DatagroupJob]) -> Iterator[Place]:
    name, org, base_dir = execution.job.files or "", execution.org, execution.settings.base_dir
    settings = execution.settings.file_place(org, name)
    if settings is None:
        raise RunFailed(
            f"This worker has no file place {name!r} for the org {org!r}: add it to its"
            f' ontick.toml, under [files], with orgs = ["{org}"]'
        )
    scheme = settings.scheme
    if scheme != "file" and (message := missing_extra(scheme, scheme.upper())):
        raise RunFailed(message)
    try:
        if scheme == "s3":
            from .s3 import S3Place

            yield S3Place(settings, base_dir, execution.stop)
        elif scheme == "sftp":
            from .sftp import SftpPlace

            yield SftpPlace(settings, base_dir, execution.stop)
        else:
            from .folder import FolderPlace

            yield FolderPlace(settings, base_dir, execution.stop)
    except Undelivered as error:
        raise RunFailed(f"Cannot read the place {name!r}: {error}") from None
