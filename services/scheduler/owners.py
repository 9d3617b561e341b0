"""The partitions that this replica owns, through the group's rebalances.

A rebalance revokes every partition and then hands most of them back. Their owners carry on with
the state that they have: if another replica had one meanwhile, its next commit is fenced.

A partition that a newer release has written is declined, and the group gives it to another replica.
"""

import asyncio
import logging
import time

from ...events.versions import NewerFormat
from ...infra.runtime import Lifecycle
from ...infra.settings import Settings
from ...infra.topics import Topics
from .command_buffer import Cursor, Fetched
from .core.partition import OUTAGE
from .owner import PartitionOwner
from .ticker import Ticker

log = logging.getLogger(__name__)
STUCK_CONSUMER_SECONDS = 60
_GROUP = "scheduler group"


class PartitionOwners:
    def __init__(self, settings: Settings, topics: Topics, life: Lifecycle, ticker: Ticker) -> None:
        self.by_partition: dict[int, PartitionOwner] = {}
        self.declined: set[int] = set()
        self._settings, self._topics, self._life, self._ticker = settings, topics, life, ticker
        self._tasks: dict[PartitionOwner, asyncio.Task[None]] = {}
        self._assigned = asyncio.Event()
        self._fetched_at = time.monotonic()
        life.health.unready(_GROUP, "joining")

    @property
    def consumer_stuck(self) -> bool:
        """Ticks are being written, so Kafka is up, and yet Faust has long stopped fetching."""
        ownerships = [owner.ownership for owner in self.by_partition.values() if owner.ownership]
        behind = any(
            ownership.clock.lag_seconds > STUCK_CONSUMER_SECONDS for ownership in ownerships
        )
        return behind and time.monotonic() - self._fetched_at > STUCK_CONSUMER_SECONDS

    @property
    def without_owner(self) -> list[int]:
        """Assigned partitions whose owner has ended. Only a new process would give them one."""
        return [number for number, owner in self.by_partition.items() if owner not in self._tasks]

    def cursors(self) -> dict[int, Cursor | None]:
        self._fetched_at = time.monotonic()
        return {number: owner.buffer.wanted for number, owner in self.by_partition.items()}

    def deliver(self, partition: int, fetched: Fetched) -> None:
        if owner := self.by_partition.get(partition):
            owner.buffer.accept(fetched)

    def excuse_workers(self) -> None:
        """Gives the grace that follows an outage, while `ontick up` starts or stops its worker."""
        for owner in self.by_partition.values():
            if owner.ownership:
                core = owner.ownership.core
                core.grace_until = max(core.grace_until, core.now + OUTAGE)

    def suspend(self) -> None:
        """During a rebalance no owner starts a producer, which could fence the next owner."""
        self._assigned.clear()

    def assign(self, partitions: set[int]) -> None:
        log.info("partitions assigned", extra={"partitions": sorted(partitions)})
        for number in self.by_partition.keys() - partitions:
            self._tasks[self.by_partition.pop(number)].cancel()
        for owner in self.by_partition.values():
            owner.buffer.refetch()
        for number in partitions - self.by_partition.keys():
            owner = PartitionOwner(
                self._settings, self._topics, number, self._life.health, self._ticker
            )
            self.by_partition[number] = owner
            self._tasks[owner] = asyncio.create_task(self._run(number, owner))
            self._tasks[owner].add_done_callback(lambda _, owner=owner: self._tasks.pop(owner))  # type: ignore[misc]
        self._assigned.set()
        self._life.health.ready(_GROUP)

    async def _run(self, number: int, owner: PartitionOwner) -> None:
        try:
            await owner.run(self._assigned)
        except NewerFormat as error:
            reason = f"partition {number} is left to a newer replica, so upgrade this one: {error}"
            log.error(reason)
            self._life.health.unready(f"scheduler handover {number}", reason)
            self.declined.add(number)
            # The task is canceled when the group takes the partition away.
            await asyncio.Event().wait()

    async def stop(self, seconds: float) -> None:
        """Gives the owners `seconds` to finish their transactions, and then cancels them."""
        self._life.health.unready(_GROUP, "stopping")
        for owner, task in self._tasks.items():
            if not owner.ask_to_stop():
                task.cancel()
        if self._tasks:
            _, slow = await asyncio.wait(self._tasks.values(), timeout=seconds)
            for task in slow:
                task.cancel()
            await asyncio.gather(*slow, return_exceptions=True)
