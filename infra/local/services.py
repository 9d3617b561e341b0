"""ontick's own processes in the local stack."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psycopg

from .child import Child
from .ports import HOST, claim_port, release_port

# Of one log, at one time. A terminal cannot keep up with a task that prints without end.
MAX_SHOWN_BYTES = 16 * 1024


class Service(Child):
    """An `ontick` command that runs until it is stopped."""

    def __init__(
        self, name: str, logs: Path, arguments: Sequence[str], env: Mapping[str, str], cwd: Path
    ) -> None:
        super().__init__(name, logs)
        self.health_port = claim_port()
        # -P: a file in the user's folder must not take the place of a module that ontick imports.
        self._command = [sys.executable, "-P", "-u", "-m", "ontick", *arguments]
        self._command += ["--health-port", str(self.health_port)]
        self._env, self._cwd = env, cwd
        self._shown = 0

    def launch(self) -> None:
        self.spawn(self._command, env=self._env, cwd=self._cwd)
        self._shown = self._log_start

    def ready(self) -> bool:
        connection = HTTPConnection(HOST, self.health_port, timeout=2)
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()

    def wait_ready(self) -> None:
        self.wait_until(self.ready)

    def new_lines(self) -> list[str]:
        """The whole lines that it has logged since the last call, or the last of very many."""
        with suppress(FileNotFoundError), self.log_path.open("rb") as log:
            size = log.seek(0, os.SEEK_END)
            # A log that is shorter than before has been trimmed.
            unread = self._shown if self._shown <= size else 0
            start = log.seek(max(unread, size - MAX_SHOWN_BYTES))
            text, newline, _ = log.read(size - start).rpartition(b"\n")
            self._shown = start + len(text + newline)
            lines = text.decode(errors="replace").splitlines()
            if start > unread:
                lines[:1] = [f"… more in {self.log_path}"]
            return lines
        return []

    def discard(self) -> None:
        self.reap()
        release_port(self.health_port)


class OrgWatch:
    """The orgs that the projections know, or none while they cannot say."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._connection: psycopg.Connection[tuple[str]] | None = None

    def orgs(self) -> set[str]:
        try:
            self._connection = self._connection or psycopg.connect(
                self._url, autocommit=True, connect_timeout=2, options="-c statement_timeout=2s"
            )
            return {org for (org,) in self._connection.execute("select org from ontick.orgs")}
        except psycopg.OperationalError:
            self.close()
        except psycopg.ProgrammingError:
            pass
        return set()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
