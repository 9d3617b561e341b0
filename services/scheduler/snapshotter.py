"""Decides when a partition is worth a snapshot, and writes it while the owner works on."""

import asyncio
import logging
import time
from collections.abc import Iterator
from datetime import datetime

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from ...events.times import DAY
from ...infra.errors import Unreachable
from ...infra.settings import Settings
from . import metrics, snapshots
from .restore import Restored
from .snapshot_format import snapshot_lines

log = logging.getLogger(__name__)

QUIET_SECONDS = 2
# A quiet partition has time to spare, so it takes a snapshot after this many times fewer events.
QUIET_FACTOR = 8


class Snapshotter:
    def __init__(self, settings: Settings, place: TopicPartition, restored: Restored) -> None:
        self._settings, self._place, self._core = settings, place, restored.core
        self._taken_at = restored.snapshot_at
        self._events = restored.events_since_snapshot
        self._task: asyncio.Task[None] | None = None
        self._anchor: snapshots.Anchor | None = None
        self._committed_at = 0.0

    def committed(self, events: int, anchor: snapshots.Anchor) -> None:
        """Call it while the state is exactly what has been committed."""
        self._events += events
        self._anchor, self._committed_at = anchor, time.monotonic()
        self._consider(factor=1)

    def idled(self) -> None:
        """Call it after a batch that had nothing to commit."""
        if time.monotonic() - self._committed_at >= QUIET_SECONDS:
            self._consider(QUIET_FACTOR)

    def _consider(self, factor: int) -> None:
        if self._anchor and (self._task is None or self._task.done()) and self._due(factor):
            self._events, self._taken_at = 0, self._core.now
            self._task = asyncio.create_task(
                self._write(snapshot_lines(self._core), self._anchor, self._core.now)
            )

    def _due(self, factor: int) -> bool:
        # The topic is kept for three days, so a quiet partition renews its snapshot daily.
        if self._taken_at is not None and self._core.now - self._taken_at >= DAY:
            return True
        if self._events < self._settings.snapshot_events:
            return False
        # A larger state costs more to write, so it waits for more events. That keeps snapshots to a
        # fixed share of the work, however large the state is.
        size = sum(
            len(org.jobs) + len(org.runs) + len(org.commands) for org in self._core.orgs.values()
        )
        return self._events * factor >= size

    async def _write(self, lines: Iterator[bytes], anchor: snapshots.Anchor, at: datetime) -> None:
        details = {"partition": self._place.partition, "offset": anchor.offset}
        try:
            await snapshots.write(self._settings, self._place, lines, anchor, at)
        except (KafkaError, OSError, Unreachable) as error:
            log.warning("cannot write a snapshot", extra=details | {"error": repr(error)})
        else:
            metrics.SNAPSHOTS.inc()
            log.info("snapshot written", extra=details)

    def cancel(self) -> None:
        if self._task is not None:
            self._task.cancel()
