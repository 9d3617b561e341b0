"""Decides when a partition is worth a snapshot, and takes it beside the owner's work."""

import asyncio
import logging
from collections.abc import Iterator
from datetime import datetime

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from ...events.times import DAY
from ...infra.errors import Unreachable
from ...infra.settings import Settings
from . import metrics, snapshots
from .restore import Restored
from .snapshot_format import freeze

log = logging.getLogger(__name__)


class Snapshotter:
    def __init__(self, settings: Settings, place: TopicPartition, restored: Restored) -> None:
        self._settings, self._place, self._core = settings, place, restored.core
        self._taken_at = restored.snapshot_at
        self._events = restored.events_since_snapshot
        self._task: asyncio.Task[None] | None = None

    def committed(self, events: int, anchor: snapshots.Anchor) -> None:
        """Call it while the state is exactly what has been committed."""
        self._events += events
        if (self._task is None or self._task.done()) and self._due():
            self._events, self._taken_at = 0, self._core.now
            self._task = asyncio.create_task(
                self._write(freeze(self._core), anchor, self._core.now)
            )

    def _due(self) -> bool:
        # The topic is kept for three days, so a quiet partition renews its snapshot daily.
        if self._taken_at is not None and self._core.now - self._taken_at >= DAY:
            return True
        if self._events < self._settings.snapshot_events:
            return False
        # In proportion to the state's size, snapshots add a fixed share to the cost of an event.
        size = sum(
            len(org.jobs) + len(org.runs) + len(org.commands) for org in self._core.orgs.values()
        )
        return self._events >= size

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
