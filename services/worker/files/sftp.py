"""A place that is a folder on an SFTP server."""

import asyncio
import stat
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import TypeVar

from asyncssh import SFTPAttrs, SFTPClient, SFTPNoSuchFile

from ....infra.delivery_settings import FilePlace
from ..destinations.sftp import Sftp
from ..execution import StopSignal
from .places import LeavesPlace, Place, PlaceEntry, StillChanging, matches

T = TypeVar("T")


class SftpPlace(Place):
    """Each call connects anew, because a server would drop a session left idle during a load."""

    def __init__(self, settings: FilePlace, base_dir: Path, stop: StopSignal) -> None:
        super().__init__(stop)
        self._server = Sftp(settings, base_dir)
        self._timed = self._server.timed

    def entries(self, folder: str, pattern: str) -> list[PlaceEntry]:
        async def read(sftp: SFTPClient) -> list[PlaceEntry]:
            found = []
            for each in await self._timed(sftp.readdir(f"{self._server.folder}/{folder}")):
                name, facts = str(each.filename), each.attrs
                if name in (".", "..") or not matches(name, pattern):
                    continue
                if is_link := stat.S_ISLNK(facts.permissions or 0):
                    facts = await self._timed(sftp.stat(await self._resolved(sftp, folder + name)))
                if stat.S_ISDIR(facts.permissions or 0):
                    found.append(PlaceEntry(folder + name, None, is_link=is_link))
                else:
                    found.append(PlaceEntry(folder + name, _version(facts), facts.mtime or 0))
            return found

        return self._call(read)

    @contextmanager
    def fetched(self, file: PlaceEntry, path: Path) -> Iterator[None]:
        async def download(sftp: SFTPClient) -> None:
            try:
                remote = await self._resolved(sftp, file.name)
                source = await self._timed(sftp.open(remote, "rb"))
                with path.open("wb") as copy:
                    while chunk := await self._timed(source.read(4 << 20)):
                        self.stop.check()
                        copy.write(chunk if isinstance(chunk, bytes) else chunk.encode())
                if _version(await self._timed(sftp.stat(remote))) != file.version:
                    raise StillChanging(file)
            except SFTPNoSuchFile:
                raise StillChanging(file) from None

        self._call(download)
        yield

    async def _resolved(self, sftp: SFTPClient, name: str) -> str:
        top = str(await self._timed(sftp.realpath(self._server.folder)))
        path = str(await self._timed(sftp.realpath(str(PurePosixPath(top, name)))))
        if not PurePosixPath(path).is_relative_to(top):
            raise LeavesPlace(name)
        return path

    def _call(self, work: Callable[[SFTPClient], Awaitable[T]]) -> T:
        async def call() -> T:
            async with self._server.session("read") as sftp:
                return await work(sftp)

        return asyncio.run(call())


def _version(facts: SFTPAttrs) -> str:
    return f"{facts.size} {facts.mtime}"
