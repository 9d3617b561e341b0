"""The partitions that this replica owns, through the group's rebalances.

A rebalance revokes every partition and then hands most of them back. Their owners carry on with
the state that they have: if another replica had one meanwhile, its next commit is fenced.
"""

import asyncio
import logging
import time

from ...infra.runtime import Lifecycle
from ...infra.settings import Settings
from ...infra.topics import Topics
from .inbox import Cursor, Fetched
from .owner import Owner
from .ticker import Ticker

log = logging.getLogger(__name__)
STARVED_SECONDS = 60
_GROUP = "scheduler group"


class Owners:
    def __init__(self, settings: Settings, topics: Topics, life: Lifecycle, ticker: Ticker) -> None:
        self.by_partition: dict[int, Owner] = {}
        self._settings, self._topics, self._life, self._ticker = settings, topics, life, ticker
        self._tasks: dict[Owner, asyncio.Task[None]] = {}
        self._assigned = asyncio.Event()
        self._fetched_at = time.monotonic()
        life.health.unready(_GROUP, "joining")

    @property
    def starved(self) -> bool:
        """Ticks are being written, so Kafka is up, and yet Faust has long stopped fetching."""
        tenures = [owner.tenure for owner in self.by_partition.values() if owner.tenure]
        behind = any(tenure.clock.lag_seconds > STARVED_SECONDS for tenure in tenures)
        return behind and time.monotonic() - self._fetched_at > STARVED_SECONDS

    @property
    def orphaned(self) -> list[int]:
        """Assigned partitions whose owner has ended. Only a new process would give them one."""
        return [number for number, owner in self.by_partition.items() if owner not in self._tasks]

    def cursors(self) -> dict[int, Cursor | None]:
        self._fetched_at = time.monotonic()
        return {number: owner.inbox.wanted for number, owner in self.by_partition.items()}

    def deliver(self, partition: int, fetched: Fetched) -> None:
        if owner := self.by_partition.get(partition):
            owner.inbox.accept(fetched)

    def suspend(self) -> None:
        """Until the next assignment, no owner may fence another."""
        self._assigned.clear()

    def assign(self, partitions: set[int]) -> None:
        log.info("partitions assigned", extra={"partitions": sorted(partitions)})
        for number in self.by_partition.keys() - partitions:
            self._tasks[self.by_partition.pop(number)].cancel()
        for owner in self.by_partition.values():
            owner.inbox.refetch()
        for number in partitions - self.by_partition.keys():
            owner = Owner(self._settings, self._topics, number, self._life.health, self._ticker)
            self.by_partition[number] = owner
            self._tasks[owner] = asyncio.create_task(owner.run(self._assigned))
            self._tasks[owner].add_done_callback(lambda _, owner=owner: self._tasks.pop(owner))  # type: ignore[misc]
        self._assigned.set()
        self._life.health.ready(_GROUP)

    async def stop(self, seconds: float) -> None:
        """Lets each finish its transaction, for so long."""
        self._life.health.unready(_GROUP, "stopping")
        for owner, task in self._tasks.items():
            if not owner.ask_to_stop():
                task.cancel()
        if self._tasks:
            _, slow = await asyncio.wait(self._tasks.values(), timeout=seconds)
            for task in slow:
                task.cancel()
            await asyncio.gather(*slow, return_exceptions=True)
