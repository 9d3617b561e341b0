"""A folder on an SFTP server, whose host key must be known beforehand."""

import asyncio
import posixpath
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import asyncssh

from ....infra.delivery_settings import Destination, split_url
from ....infra.undelivered import Undelivered, unreachable
from .base import FileDestination, FileName

T = TypeVar("T")
_PEER = "the SFTP server"
_CLEAN_UP_SECONDS = 2
_BROKEN = (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, asyncssh.ConnectionLost, OSError)


class Sftp(FileDestination):
    def __init__(self, destination: Destination, base_dir: Path) -> None:
        url = split_url(destination.url)
        if not url.username:
            raise Undelivered("the url names no user: write sftp://USER@HOST/FOLDER", "setup")
        path = unquote(url.path)
        self.folder = "." + path[2:] if f"{path}/".startswith("/~/") else path or "."
        self._timeout_seconds = destination.timeout_seconds
        password = destination.password
        self._options: dict[str, Any] = {
            "host": url.hostname,
            "port": url.port or 22,
            "username": unquote(url.username),
            "password": password.get_secret_value() if password else unquote(url.password or ""),
            "client_keys": _client_keys(destination, base_dir),
            "known_hosts": _known_hosts(destination, base_dir),
            # Only ontick's settings decide how to connect. The SSH configuration, agent and
            # certificates of the account that runs the worker are not used.
            "config": None,
            "agent_path": None,
            "gss_host": None,
            "x509_trusted_certs": None,
            "compression_algs": ["none"],
        }
        self._options["password"] = self._options["password"] or None

    async def put(self, name: FileName, chunks: AsyncIterator[bytes]) -> None:
        async with self.session("write to") as sftp:
            await self._upload(sftp, name, chunks)

    @asynccontextmanager
    async def session(self, verb: str) -> AsyncIterator[asyncssh.SFTPClient]:
        """Turns the errors within the block into Undelivered. `verb` is for their messages."""
        try:
            connection = await self.timed(asyncssh.connect(**self._options))
            try:
                yield await self.timed(connection.start_sftp_client())
            except BaseException:
                connection.abort()
                raise
            connection.close()
        except asyncssh.HostKeyNotVerifiable:
            raise Undelivered(
                f"the host key of {_PEER} is not one that host_key or known_hosts lists", "setup"
            ) from None
        except asyncssh.PermissionDenied:
            raise Undelivered(f"{_PEER} refused the user's password or key", "setup") from None
        except _BROKEN as error:
            raise unreachable(_PEER, error) from None
        except asyncssh.SFTPError as error:
            raise Undelivered(f"cannot {verb} {self.folder}: {error.reason}", "setup") from None
        except asyncssh.KeyExchangeFailed as error:
            raise Undelivered(
                f"{_PEER} has no host key or cipher of a kind we expect: {error.reason}", "setup"
            ) from None
        except asyncssh.Error as error:
            raise Undelivered(f"{_PEER} broke off: {error.reason}", "transient") from None

    async def _upload(
        self, sftp: asyncssh.SFTPClient, name: FileName, chunks: AsyncIterator[bytes]
    ) -> None:
        draft, final, earlier = (
            posixpath.join(self.folder, each)
            for each in (name.draft, name.final, name.earlier_draft)
        )
        try:
            if not await self.timed(sftp.isdir(self.folder)):
                await self.timed(sftp.makedirs(self.folder, exist_ok=True))
            if name.attempt > 1:
                with suppress(asyncssh.SFTPError):
                    await self.timed(sftp.remove(earlier))
            file = await self.timed(sftp.open(draft, "wb"))
            async for chunk in chunks:
                await self.timed(file.write(chunk))
            await self.timed(file.close())
            await self.timed(_replace(sftp, draft, final))
        except BaseException:
            with suppress(asyncssh.Error, OSError):
                await asyncio.wait_for(sftp.remove(draft), _CLEAN_UP_SECONDS)
            raise

    async def timed(self, step: Awaitable[T]) -> T:
        async with asyncio.timeout(self._timeout_seconds):
            return await step


async def _replace(sftp: asyncssh.SFTPClient, draft: str, final: str) -> None:
    try:
        await sftp.posix_rename(draft, final)
    except asyncssh.SFTPOpUnsupported:
        # Plain SFTP will not rename onto a file that exists.
        with suppress(asyncssh.SFTPError):
            await sftp.remove(final)
        await sftp.rename(draft, final)


def _client_keys(destination: Destination, base_dir: Path) -> list[asyncssh.SSHKey] | None:
    if destination.key_file is None:
        return None
    passphrase = destination.key_passphrase
    try:
        path = base_dir / destination.key_file.expanduser()
        return [
            asyncssh.read_private_key(path, passphrase.get_secret_value() if passphrase else None)
        ]
    except (OSError, ValueError) as error:
        raise Undelivered(f"cannot load key_file: {error}", "setup") from None


def _known_hosts(destination: Destination, base_dir: Path) -> object:
    if destination.host_key:
        return [_public_key(line) for line in destination.host_key], [], []
    path = base_dir / (destination.known_hosts or Path("~/.ssh/known_hosts")).expanduser()
    try:
        return asyncssh.import_known_hosts(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise Undelivered(
            f"cannot verify the server's host key: set host_key or known_hosts ({error})", "setup"
        ) from None


def _public_key(line: str) -> asyncssh.SSHKey:
    """Takes a line of a .pub file, or of ssh-keyscan, which puts the host first."""
    words = line.split()
    for start in (0, 1):
        with suppress(ValueError):
            return asyncssh.import_public_key(" ".join(words[start:]))
    raise Undelivered("host_key must be a whole public key, such as 'ssh-ed25519 AAAA…'", "setup")
