"""A place that is a folder on the worker's machine."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ....infra.delivery_settings import FilePlace
from ..destinations.folder import folder_of
from ..execution import RunFailed, StopSignal
from .places import LeavesPlace, Place, PlaceEntry, StillChanging, matches


class FolderPlace(Place):
    def __init__(self, settings: FilePlace, base_dir: Path, stop: StopSignal) -> None:
        super().__init__(stop)
        self._top = folder_of(settings, base_dir).resolve()

    def entries(self, folder: str, pattern: str) -> list[PlaceEntry]:
        try:
            names = [name for name in os.listdir(self._top / folder) if matches(name, pattern)]
            return [entry for name in names if (entry := self._entry(folder + name))]
        except OSError as error:
            raise RunFailed(f"Cannot read {error.filename}: {error.strerror}") from None

    @contextmanager
    def fetched(self, file: PlaceEntry, path: Path) -> Iterator[None]:
        # It is read where it is, since a copy would cost as much as the load.
        path.symlink_to(self._resolved(file.name))
        try:
            yield
        finally:
            # This takes the place of any error, which a half-written file may well have caused.
            if self._entry(file.name) != file:
                raise StillChanging(file)

    def _entry(self, name: str) -> PlaceEntry | None:
        """None for what has gone, or is neither a file nor a folder."""
        try:
            facts = self._resolved(name).stat()
        except FileNotFoundError:
            return None
        if stat.S_ISREG(facts.st_mode):
            return PlaceEntry(name, f"{facts.st_size} {facts.st_mtime_ns}", facts.st_mtime)
        is_link = (self._top / name).is_symlink()
        return PlaceEntry(name, None, is_link=is_link) if stat.S_ISDIR(facts.st_mode) else None

    def _resolved(self, name: str) -> Path:
        path = Path(os.path.realpath(self._top / name))
        if not path.is_relative_to(self._top):
            raise LeavesPlace(name)
        return path
