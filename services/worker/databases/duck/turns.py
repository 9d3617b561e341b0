"""The lock file by which a command or dbt run has a DuckDB file to itself.

Such a run holds `FILE.lock` while it waits for the file and while its program runs. Every worker on
the machine starts no session meanwhile. The system frees the lock if its worker crashes.
"""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ...execution import RunFailed


@contextmanager
def program_turn(database: Path, wait: Callable[[], None]) -> Iterator[None]:
    """Waits until no other program has its turn."""
    try:
        lock = _lock_path(database).open("ab")
    except OSError as error:
        raise RunFailed(f"Cannot make {error.filename}: {error.strerror}") from None
    with lock:
        while not _try_lock(lock, fcntl.LOCK_EX):
            wait()
        yield


@contextmanager
def between_turns(database: Path | None) -> Iterator[bool]:
    """Whether no program has its turn. If so, none gets one until the block ends."""
    with ExitStack() as stack:
        lock = None
        # There is no lock file until a program has needed one.
        with suppress(OSError):
            lock = stack.enter_context(_lock_path(database).open("rb")) if database else None
        yield lock is None or _try_lock(lock, fcntl.LOCK_SH)


def _lock_path(database: Path) -> Path:
    return Path(f"{database}.lock")


def _try_lock(file: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
