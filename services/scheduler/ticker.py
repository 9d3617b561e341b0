"""Writes the clock's ticks to the partitions that this replica owns."""

import asyncio
import logging
import time
from typing import Any

from aiokafka.errors import KafkaError

from ...events.intake import TICK_RECORD
from ...infra.errors import Unreachable
from ...infra.kafka import producer
from ...infra.settings import Settings
from ...infra.topics import Topics
from .clock import LogClock

log = logging.getLogger(__name__)
WRITE_SECONDS = 10


class Ticker:
    def __init__(self, settings: Settings, topics: Topics) -> None:
        self._settings, self._topic = settings, topics.name("commands")
        self._clocks: dict[int, LogClock] = {}
        self._added = asyncio.Event()

    def add(self, partition: int, clock: LogClock) -> None:
        """The partition's first tick is written at once."""
        self._clocks[partition] = clock
        self._added.set()

    def remove(self, partition: int, clock: LogClock) -> None:
        if self._clocks.get(partition) is clock:
            del self._clocks[partition]

    async def run(self) -> None:
        while True:
            try:
                async with producer(self._settings, compression_type=None) as client:
                    while True:
                        await self._tick(client)
                        await self._wait()
            except (KafkaError, OSError, Unreachable) as error:
                log.warning("cannot write a tick", extra={"error": repr(error)})
                await asyncio.sleep(1)

    async def _tick(self, client: Any) -> None:
        self._added.clear()
        async with asyncio.timeout(WRITE_SECONDS):
            sent = [
                (clock, await client.send(self._topic, TICK_RECORD, partition=partition))
                for partition, clock in list(self._clocks.items())
            ]
            for clock, receipt in sent:
                written = await receipt
                clock.wrote_tick(written.offset, written.timestamp)

    async def _wait(self) -> None:
        interval = self._settings.tick_seconds
        due = (time.time() // interval + 1) * interval
        # A timer can wake a little early, and a tick stamped 59.999 fires nothing.
        while not self._added.is_set() and 0 < (left := due - time.time()) <= interval:
            timer = asyncio.get_running_loop().call_later(left + 0.001, self._added.set)
            await self._added.wait()
            timer.cancel()
            if time.time() < due and all(clock.ticking for clock in self._clocks.values()):
                self._added.clear()
