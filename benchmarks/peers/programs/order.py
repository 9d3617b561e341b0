"""What the harness asks of a peer's process. These programs run in the peer's own environment."""

import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime


@dataclass(frozen=True)
class Order:
    url: str
    n: int
    due: int
    processes: int
    # How many synchronous handlers this process may run at once. With 0 there is no limit.
    threads: int
    index: int

    @property
    def cron(self) -> str:
        """Daily, so that a slow peer does not meet a second round."""
        at = datetime.fromtimestamp(self.due, UTC)
        return f"{at.minute} {at.hour} * * *"

    @property
    def share(self) -> range:
        """The schedules of this process, for a peer that divides them."""
        return range(self.index, self.n, self.processes)


def say_ready() -> None:
    print("[ready]", flush=True)


def obey(store: Callable[[Order], None], serve: Callable[[Order], None]) -> None:
    """`store` runs once, and then `serve` in each process until it is killed."""
    url, *numbers = input().split()
    threading.Thread(target=_end_with_harness, daemon=True).start()
    {"store": store, "serve": serve}[sys.argv[1]](Order(url, *map(int, numbers)))


def _end_with_harness() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
