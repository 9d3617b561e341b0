"""A folder on the worker's machine."""

import os
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from ....infra.delivery_settings import Destination
from ....infra.undelivered import Undelivered
from .base import FileDestination, FileName


def folder_of(destination: Destination, base_dir: Path) -> Path:
    # Not parsed as a URL: a folder has no host, and its name may hold # or ?.
    path = destination.url.get_secret_value().strip()[len("file:") :]
    path = path.replace("//localhost/", "///", 1).removeprefix("//")
    return base_dir / Path(unquote(path)).expanduser()


class Folder(FileDestination):
    def __init__(self, destination: Destination, base_dir: Path) -> None:
        self._folder = folder_of(destination, base_dir)

    async def put(self, name: FileName, chunks: AsyncIterator[bytes]) -> None:
        draft = self._folder / name.draft
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / name.earlier_draft).unlink(missing_ok=True)
            with draft.open("wb") as file:
                async for chunk in chunks:
                    file.write(chunk)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._folder / name.final)
        except OSError as error:
            raise Undelivered(
                f"cannot write to {self._folder}: {error.strerror}", "setup"
            ) from None
        finally:
            with suppress(OSError):
                draft.unlink()
        self._sync_folder()

    def _sync_folder(self) -> None:
        """Makes the rename survive a power cut, on file systems that can sync a folder."""
        with suppress(OSError):
            descriptor = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
