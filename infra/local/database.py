"""A PostgreSQL server on loopback, behind a password."""

import os
import secrets
import shutil
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from .account import hand_over, reachable, unprivileged
from .child import Child, run
from .ports import HOST, claim_port
from .programs import postgres_programs

USER = DATABASE = "ontick"
# Unlike SIGTERM, it does not wait for clients to leave.
FAST_SHUTDOWN = signal.SIGINT

# fsync and synchronous_commit keep their defaults, which are on.
_SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "max_connections": "200",
    "shared_buffers": "256MB",
    "work_mem": "16MB",
    "maintenance_work_mem": "128MB",
    # Fewer checkpoints during a burst mean fewer whole pages written to the log.
    "max_wal_size": "2GB",
    "checkpoint_timeout": "15min",
    "wal_buffers": "16MB",
    "random_page_cost": "1.1",
    # Compiling a plan costs more than any of ontick's queries takes.
    "jit": "off",
    "timezone": "UTC",
    "log_timezone": "UTC",
    "log_checkpoints": "off",
}


class Postgres(Child):
    """It keeps its port, its password and its data through `stop`, `kill` and `start`."""

    def __init__(
        self, folder: Path, *, port: int | None = None, settings: Mapping[str, str] | None = None
    ) -> None:
        """`port` is used if free. `settings` override ours, and can be changed between starts."""
        super().__init__("postgres", folder, FAST_SHUTDOWN)
        self.folder = folder
        self.port = claim_port(port)
        self.settings = dict(settings or {})
        self._data = folder / "data"

    @property
    def url(self) -> str:
        """A superuser's URL. It is known once the server has been launched."""
        password = (self.folder / "password").read_text()
        return f"postgresql://{USER}:{password}@{HOST}:{self.port}/{DATABASE}"

    def start(self) -> None:
        self.launch()
        self.wait_ready()

    def launch(self) -> None:
        self.end_orphan()
        if not self._data.exists():
            self._initialise()
        # A data folder can only be read by the major version that made it.
        programs = postgres_programs(int((self._data / "PG_VERSION").read_text()))
        self._drop_stale_lock()
        settings = _SETTINGS | {"port": str(self.port)} | self.settings
        with _opened(self._data) as (path, handle):
            command = [str(programs / "postgres"), "-D", path]
            command += [f"--{key}={value}" for key, value in settings.items()]
            self.spawn(command, [handle], cwd="/", env=_environment(), **unprivileged())

    def wait_ready(self) -> None:
        self.wait_until(lambda: "ready to accept connections" in self.log)

    def _initialise(self) -> None:
        """Fills another folder and renames it, so that an interrupted start leaves no data."""
        programs, fresh = postgres_programs(), self.folder / "data.new"
        shutil.rmtree(fresh, ignore_errors=True)
        fresh.mkdir(mode=0o700, parents=True)
        password = secrets.token_hex(16)
        (self.folder / "password").touch(mode=0o600)
        (self.folder / "password").write_text(password)
        characters = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
        with _opened(fresh) as (path, handle):
            options: dict[str, Any] = {
                "cwd": "/",
                "env": _environment(),
                "pass_fds": [handle],
                **unprivileged(),
            }
            initdb = [str(programs / "initdb"), "-D", path, "-U", USER, "--encoding=UTF8"]
            initdb += ["--locale=C", f"--lc-ctype={characters}", "--auth=reject"]
            run("make PostgreSQL's data folder", initdb, **options)
            single = [str(programs / "postgres"), "--single", "-D", path, "--exit_on_error=on"]
            sql = f"alter role {USER} password '{password}'\ncreate database {DATABASE}\n"
            run("make the database", [*single, "postgres"], input=sql.encode(), **options)
        (fresh / "pg_hba.conf").write_text(f"host all all {HOST}/32 scram-sha-256\n")
        fresh.rename(self._data)

    def _drop_stale_lock(self) -> None:
        """PostgreSQL will not start if the pid in its lock file has gone to another program."""
        lock = self._data / "postmaster.pid"
        with suppress(FileNotFoundError, ValueError, psutil.Error):
            holder = psutil.Process(int(lock.read_text().partition("\n")[0]))
            if holder.name() == "postgres" and holder.status() != psutil.STATUS_ZOMBIE:
                return
        lock.unlink(missing_ok=True)


@contextmanager
def _opened(data: Path) -> Iterator[tuple[str, int]]:
    """The path by which the server's account gets to the data, and a descriptor to pass on.

    Under a 0700 home it cannot walk there, but it can go through a descriptor that root opened.
    """
    hand_over(data)
    handle = os.open(data, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield str(data.absolute()) if reachable(data.parent) else f"/proc/self/fd/{handle}", handle
    finally:
        os.close(handle)


def _environment() -> dict[str, str]:
    """Without the user's PG* variables and locale, which are not meant for this server."""
    return {"PATH": os.defpath, "LC_ALL": "C"}
