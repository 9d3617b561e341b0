"""A child process that can be started again, and that a later parent can find and end."""

import fcntl
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from ..errors import OntickError

POLL_SECONDS = 0.03
MAX_LOG_BYTES = 20 * 1024 * 1024


class Child:
    """Keeps NAME.log and NAME.pid in its folder.

    The process inherits a lock on the pid file, so a file that can be locked is stale. That way a
    pid that has since gone to another program is never signalled.
    """

    def __init__(
        self,
        name: str,
        folder: Path,
        stop_signal: int = signal.SIGTERM,
        popen: Callable[..., subprocess.Popen[bytes]] = subprocess.Popen,
    ) -> None:
        self.name = name
        self.log_path = folder / f"{name}.log"
        self._pid_path = folder / f"{name}.pid"
        self._stop_signal = stop_signal
        self._popen = popen
        self._process: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @property
    def pid(self) -> int:
        assert self._process, f"{self.name} was never started"
        return self._process.pid

    @property
    def returncode(self) -> int | None:
        return self._process.poll() if self._process else None

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def log(self) -> str:
        """What it has written since its latest start."""
        with suppress(FileNotFoundError), self.log_path.open("rb") as file:
            file.seek(self._log_start)
            return file.read().decode(errors="replace")
        return ""

    def trim_log(self) -> None:
        """Empties a log that has grown too large, and keeps its end as NAME.log.1.

        The process keeps the file open for appending, so it is cut in place and not renamed.
        """
        with suppress(OSError):
            if self.log_path.stat().st_size <= MAX_LOG_BYTES:
                return
            with self.log_path.open("r+b") as log:
                log.seek(-MAX_LOG_BYTES, os.SEEK_END)
                end = log.read(MAX_LOG_BYTES)
                log.truncate(0)
            self._log_start = 0
            self.log_path.with_suffix(".log.1").write_bytes(end)

    def spawn(self, command: Sequence[str], keep: Sequence[int] = (), **options: Any) -> None:
        """`keep` lists file descriptors to pass on, and `options` are Popen's."""
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        self.end_orphan()
        with self._pid_path.open("w") as pid_file, self.log_path.open("ab") as log:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            self._log_start = log.tell()
            # In a session of its own, Ctrl-C reaches the parent alone, which stops all in order.
            self._process = self._popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[pid_file.fileno(), *keep],
                start_new_session=True,
                **options,
            )
            pid_file.write(str(self._process.pid))

    def wait_until(self, ready: Callable[[], object], seconds: float = 300) -> None:
        """Raises OntickError, with the end of the log, if it exits or takes too long."""
        deadline = time.monotonic() + seconds
        while not ready():
            if not self.alive:
                raise self._failure(f"exited with status {self.returncode}")
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready in {seconds:g} s")
            time.sleep(POLL_SECONDS)

    def wait(self, seconds: float | None = None) -> int:
        assert self._process, f"{self.name} was never started"
        return self._process.wait(seconds)

    def send_signal(self, number: int) -> None:
        if self._process:
            self._process.send_signal(number)

    def ask_to_stop(self) -> None:
        self.send_signal(self._stop_signal)
        self.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        """SIGKILL for the process alone, as in a crash."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def stop(self, seconds: float = 30) -> int | None:
        """Asks, waits, then kills whatever is left of its group. Returns the exit status."""
        if self.alive:
            self.ask_to_stop()
        return self.reap(seconds)

    def reap(self, seconds: float = 0) -> int | None:
        """The second half of `stop`, for a process that has been asked already."""
        if self._process is None:
            return None
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        if self._pid_path.exists():
            _signal_group(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self.end_orphan()
        return self._process.wait()

    def end_orphan(self) -> None:
        """Ends what an earlier start left running, as when its parent was killed."""
        with suppress(FileNotFoundError), self._pid_path.open() as pid_file:
            pid = pid_file.read()
            for number, seconds in ((self._stop_signal, 15), (signal.SIGKILL, 15)):
                if _released(pid_file, 0) or not pid.isdigit():
                    break
                _signal_group(int(pid), number)
                _released(pid_file, seconds)
            self._pid_path.unlink()

    def _failure(self, what: str) -> OntickError:
        tail = "\n".join(self.log.splitlines()[-15:])
        return OntickError(f"{self.name} {what}. The end of {self.log_path}:\n{tail}")


def _released(file: IO[str], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(POLL_SECONDS)


def _signal_group(leader: int, number: int) -> None:
    # macOS answers EPERM for a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def run(what: str, command: Sequence[str], input: bytes = b"", **options: Any) -> None:
    """Runs a program to its end. Raises OntickError, with the end of its output, if it fails."""
    done = subprocess.run(
        command,
        input=input,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        **options,
    )
    if done.returncode:
        tail = "\n".join(done.stdout.decode(errors="replace").splitlines()[-15:])
        raise OntickError(f"cannot {what}:\n{tail}")
