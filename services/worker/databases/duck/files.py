"""Keeps a DuckDB file open for just as long as this process's runs use it.

DuckDB gives a file to one process at a time, so the runs of one worker share one instance.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import duckdb

from ...attempt_log import AttemptLog
from ...execution import RunFailed, StopSignal
from .bursts import QueryBurst
from .opening import connect_bare, open_file, open_session
from .turns import between_turns, program_turn

T = TypeVar("T")

BUSY_WAIT_SECONDS = 60.0
# The name of the lock that users' scripts share if they may write. It cannot be a table's, because
# no table's name starts with a dot.
SCRIPTS = ".scripts"
_POLL_SECONDS = 0.05
# DuckDB caches all that it reads, up to most of the machine's memory. An archive reads nothing
# twice, so each gets only this much.
_LOW_MEMORY_MIB = 224
# Each thread needs memory of its own, so a merge on many cores would not fit in that.
_LOW_MEMORY_THREADS = 2
_ALL_BUT_CACHE = """SELECT sum(memory_usage_bytes) + 8 * 1024 * 1024 FROM duckdb_memory()
    WHERE tag <> 'BASE_TABLE'"""

# By their real paths, and by the paths that connections give.
_files: dict[Path, "DuckFile"] = {}
_last_found: dict[Path, "DuckFile"] = {}
# How many sessions each thread has, on any file.
_sessions_of_thread: Counter[int] = Counter()


class _Busy(NamedTuple):
    reason: str


# This wait has no limit but the run's own time-out, because a program may rightly take hours.
_ANOTHER_RUN = _Busy("which another run is using")
_PAUSE = _Busy("which is left to other programs for a moment")


def duck_file(path: Path | None) -> "DuckFile":
    """With no path, a database in memory that no other run sees."""
    if path is None:
        return DuckFile(None)
    # Following links costs a small query a tenth of its time, so an open file is found without.
    if (file := _last_found.get(path)) is None or not file.is_open:
        real = path.resolve()
        file = _last_found[path] = _files.setdefault(real, DuckFile(real))
    return file


class DuckFile:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._burst = QueryBurst(self._lock)
        self._root: duckdb.DuckDBPyConnection | None = None
        self._external = False
        self._sessions = 0
        self._low_memory_sessions = 0
        # Those that `low_memory` was too little for: DuckDB compresses 122,880 rows at a time.
        self.wide_tables: set[str] = set()
        # None while DuckDB's own limit is in force.
        self._limit_mib: int | None = None
        # How many runs share each name; -1 while one has it alone.
        self._holders: Counter[str] = Counter()

    @property
    def is_open(self) -> bool:
        return self._root is not None

    @contextmanager
    def session(
        self,
        external: bool,
        zone: str | None,
        stop: StopSignal,
        log: AttemptLog,
        *,
        is_plain: bool = False,
    ) -> Iterator[duckdb.DuckDBPyConnection]:
        wait = self._waiter(stop, log)
        session = self._when_free(lambda: self._try_session(external, zone, is_plain), wait)
        thread = threading.get_ident()
        _sessions_of_thread[thread] += 1
        try:
            yield session
        except BaseException:
            with self._lock:
                self._burst.session_failed()
            raise
        finally:
            _sessions_of_thread[thread] -= 1
            with self._lock:
                if not self._burst.keep(session, zone):
                    with suppress(duckdb.Error):
                        session.close()
                self._sessions -= 1
                if self._sessions:
                    self._fit_memory()
                elif self._root and not self._burst.hand_over():
                    root, self._root = self._root, None
                    self._burst.file_closed()
                    with suppress(duckdb.Error):
                        root.close()

    @contextmanager
    def lent(self, stop: StopSignal, log: AttemptLog) -> Iterator[None]:
        """Waits until the file is closed, and keeps it so, for another program to open."""
        if self._path is None:
            raise RunFailed("A program cannot open a DuckDB database that is in memory")
        wait = self._waiter(stop, log)
        with program_turn(self._path, lambda: wait(_ANOTHER_RUN)):
            self._when_free(self._try_lending, wait)
            yield

    @contextmanager
    def low_memory(self) -> Iterator[None]:
        """While every session is in such a block, the instance has little memory for each."""

        def count(change: int) -> None:
            with self._lock:
                self._low_memory_sessions += change
                self._fit_memory()

        count(1)
        try:
            yield
        finally:
            count(-1)

    def drop_cache(self) -> None:
        """Call it between statements, in `low_memory`. It does nothing if other runs are active."""
        with self._lock:
            if self._root is None or self._sessions > 1 or self._limit_mib is None:
                return
            # Lowering the limit is the only way to make DuckDB let go of blocks.
            with suppress(duckdb.Error):
                try:
                    [(needed,)] = self._root.execute(_ALL_BUT_CACHE).fetchall()
                    self._root.execute(f"SET memory_limit = '{needed}B'")
                finally:
                    self._root.execute(f"SET memory_limit = '{self._limit_mib}MiB'")

    @contextmanager
    def locked(self, name: str, stop: StopSignal, *, shared: bool = False) -> Iterator[None]:
        """Waits until no other run holds the lock of this name, or all that do share it."""
        name, change = name.lower(), 1 if shared else -1
        while True:
            with self._lock:
                if self._holders[name] == 0 or (shared and self._holders[name] > 0):
                    self._holders[name] += change
                    break
            stop.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            with self._lock:
                self._holders[name] -= change

    def _waiter(self, stop: StopSignal, log: AttemptLog) -> Callable[[_Busy], None]:
        """A run that waits is shown as running, so its log says why it is doing nothing."""
        said: set[_Busy] = set()

        def wait(busy: _Busy) -> None:
            if busy not in said:
                said.add(busy)
                log.line(f"-- waiting for {self._path}, {busy.reason}")
            stop.sleep(_POLL_SECONDS * 4)

        return wait

    def _when_free(self, attempt: Callable[[], T | _Busy], wait: Callable[[_Busy], None]) -> T:
        deadline = time.monotonic() + BUSY_WAIT_SECONDS
        while isinstance(result := attempt(), _Busy):
            if result is _ANOTHER_RUN:
                deadline = time.monotonic() + BUSY_WAIT_SECONDS
            elif time.monotonic() > deadline:
                raise RunFailed(f"Waited {BUSY_WAIT_SECONDS:g} s for {self._path}, {result.reason}")
            wait(result)
        return result

    def _try_lending(self) -> _Busy | None:
        with self._lock:
            if self._root:
                return _ANOTHER_RUN
            try:
                if self._path and self._path.exists():
                    connect_bare(self._path).close()
            except duckdb.Error as error:
                # Any other error is for the program to meet: its DuckDB may be newer than ours.
                return _held_elsewhere(error)
            return None

    def _try_session(
        self, external: bool, zone: str | None, is_plain: bool
    ) -> duckdb.DuckDBPyConnection | _Busy:
        with self._lock, between_turns(self._path) as is_free:
            # The program waits for the runs that have a session, so they must get any others.
            if not is_free and not (self._root and _sessions_of_thread[threading.get_ident()]):
                return _ANOTHER_RUN
            if self._burst.is_paused():
                return _PAUSE
            if self._root and self._external != external:
                return _Busy("which a connection with another allow_external_access is using")
            try:
                root = self._root or open_file(self._path, external)
                session = (is_plain and self._burst.take(zone)) or open_session(root, zone)
            except duckdb.Error as error:
                if busy := _held_elsewhere(error):
                    return busy
                raise RunFailed(str(error)) from None
            if self._root is None:
                self._limit_mib = None
            self._burst.session_began(is_plain)
            self._root, self._external = root, external
            self._sessions += 1
            self._fit_memory()
            return session

    def _fit_memory(self) -> None:
        all_low = self._sessions == self._low_memory_sessions
        limit = _LOW_MEMORY_MIB * self._sessions if all_low else None
        if self._root is None or limit == self._limit_mib:
            return
        # RESET changes what the setting shows, but not the limit in force.
        with suppress(duckdb.Error):
            self._root.execute("RESET memory_limit")
            [(usual,)] = self._root.execute("SELECT current_setting('memory_limit')").fetchall()
            self._root.execute(f"SET memory_limit = '{f'{limit}MiB' if limit else usual}'")
            self._limit_mib = limit
            self._root.execute("RESET threads")
            if limit:
                most = _LOW_MEMORY_THREADS * self._sessions
                self._root.execute(f"SET threads = least(current_setting('threads'), {most})")


def _held_elsewhere(error: duckdb.Error) -> _Busy | None:
    if "Could not set lock" in str(error):
        return _Busy(f"which another program has open. {error}")
    if isinstance(error, duckdb.ConnectionException):
        return _Busy(f"which a task's own code has open. {error}")
    return None
