"""A local stack's data folder: its lock, its ports, its env file, and its processes."""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from ..errors import OntickError
from ..paths import ENV_FILE
from .child import Child
from .database import FAST_SHUTDOWN

# Services carry this variable, and so does all that they start, however it detaches itself.
MARK = "ONTICK_STARTED_BY_UP"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The kernel drops the lock with its holder, so one that was killed leaves nothing stale."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = (folder / "up.lock").open("a+")
    except OSError as error:
        reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise OntickError(f"cannot keep data in {folder}: {reason}") from None
    with file:
        file.seek(0)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OntickError(
                f"ontick is already running on {folder} (process {file.read() or 'unknown'}). "
                "Stop that one first, or use another data folder."
            ) from None
        file.truncate(0)
        print(os.getpid(), end="", file=file, flush=True)
        yield


def write_private(path: Path, text: str) -> None:
    """Writes the file atomically, readable only by its owner."""
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    draft.write_text(text, "utf-8")
    draft.replace(path)


def write_env(folder: Path, values: Mapping[str, str]) -> None:
    write_private(folder / ENV_FILE, "".join(f"{name}={value}\n" for name, value in values.items()))


def kept_port(folder: Path, server: str, usual: int) -> int:
    """The port that the server had last time, which links and files may hold."""
    with suppress(FileNotFoundError, ValueError):
        if 0 < (port := int((folder / f"{server}.port").read_text())) < 65536:
            return port
    return usual


def keep_port(folder: Path, server: str, port: int) -> None:
    write_private(folder / f"{server}.port", f"{port}\n")


def end_leftovers(folder: Path) -> None:
    """Ends every process of this folder's stack that has outlived whatever started it."""
    (folder / ENV_FILE).unlink(missing_ok=True)
    strays = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == str(folder) and process.pid != os.getpid():
                # On SIGTERM a worker tells the scheduler, which then need not wait for a time-out.
                process.terminate()
                strays.append(process)
    _, stubborn = psutil.wait_procs(strays, timeout=3)
    for process in stubborn:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(stubborn, timeout=1)
    Child("kafka", folder / "kafka").end_orphan()
    Child("postgres", folder / "postgres", FAST_SHUTDOWN).end_orphan()
