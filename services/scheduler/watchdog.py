"""Ends a stuck scheduler. Its heartbeats run in a thread, so it would keep its partitions."""

import faulthandler
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ...infra.health import Health

log = logging.getLogger(__name__)
EXIT_STATUS = 70


@contextmanager
def watchdog(health: Health, interval_seconds: float = 5) -> Iterator[None]:
    done = threading.Event()

    def watch() -> None:
        # A stall must be seen twice in a row, because a process that was frozen, and has just
        # been resumed, needs a moment to show that it is alive.
        before: set[str] = set()
        while not done.wait(interval_seconds):
            stalls = {each for each in health.stalls() if each.startswith("scheduler")}
            if stalls & before:
                log.critical("the scheduler is stuck; exiting", extra={"stalls": sorted(stalls)})
                faulthandler.dump_traceback()
                os._exit(EXIT_STATUS)
            before = stalls

    threading.Thread(target=watch, name="watchdog", daemon=True).start()
    try:
        yield
    finally:
        done.set()
