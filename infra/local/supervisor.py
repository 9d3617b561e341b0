"""Keeps the local stack's processes running, and their logs from filling the disk."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..errors import OntickError
from .broker import Kafka
from .child import Child
from .database import Postgres
from .services import Service

MAX_RESTART_PAUSE_SECONDS = 30
TRIM_SECONDS = 0.2

Supervised = Kafka | Postgres | Service


@dataclass
class _Restarts:
    pause: float = 0.5
    last: float = 0
    due: float | None = None


class Supervisor:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._restarts: dict[Child, _Restarts] = {}

    def check(self, process: Supervised) -> None:
        """Starts it again if it has ended, after a pause that grows while it keeps ending."""
        if isinstance(process, Kafka) and process.alive and process.stuck():
            self._say("kafka has failed without exiting, so it is killed. Is the disk full?")
            process.kill()
        if not process.alive:
            self._restart(process)

    def _restart(self, process: Supervised) -> None:
        now, restarts = time.monotonic(), self._restarts.setdefault(process, _Restarts())
        if restarts.due is None:
            flapping = restarts.last and now - restarts.last < 2 * MAX_RESTART_PAUSE_SECONDS
            restarts.pause = min(2 * restarts.pause, MAX_RESTART_PAUSE_SECONDS) if flapping else 1
            restarts.due = now + restarts.pause
            self._say(
                f"{process.name} exited with status {process.reap()}; starting it again "
                f"in {restarts.pause:g} s. Its log: {process.log_path}"
            )
        elif now >= restarts.due:
            restarts.last, restarts.due = now, None
            try:
                process.launch()
            except (OntickError, OSError) as error:
                self._say(f"cannot start {process.name}: {error}")


@contextmanager
def trimming_logs(processes: Callable[[], Iterable[Child]]) -> Iterator[None]:
    """Works in a thread, because the main one can be waiting for a process or for the terminal."""
    done = threading.Event()

    def trim() -> None:
        while not done.wait(TRIM_SECONDS):
            for process in processes():
                process.trim_log()

    thread = threading.Thread(target=trim, name="logs", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
