"""The one writer of a partition: fence, restore, then decide and commit until anything fails."""

import asyncio
import logging
import time

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from ...events.versions import NewerFormat
from ...infra.errors import OntickError
from ...infra.health import Health
from ...infra.settings import Settings
from ...infra.topics import Topics
from . import metrics
from .batch import KnownFaults
from .command_buffer import CommandBuffer
from .core.fault import Fault
from .ownership import Ownership
from .restore import restore
from .snapshotter import Snapshotter
from .ticker import Ticker
from .transaction import TransactionWriter, fencing_writer

log = logging.getLogger(__name__)

ROUND_SIZE = 500
STALL_SECONDS = 120
# A replica that was frozen may have lost the partition meanwhile. This pause lets it hear of that
# from the group before it starts a producer, which would fence the rightful owner.
RETRY_SECONDS = 2


class PartitionOwner:
    def __init__(
        self, settings: Settings, topics: Topics, number: int, health: Health, ticker: Ticker
    ) -> None:
        self.buffer = CommandBuffer()
        self.ownership: Ownership | None = None
        self._settings, self._topics, self._number = settings, topics, number
        self._health, self._ticker = health, ticker
        self._duty = f"scheduler partition {number}"
        self._faults = KnownFaults()
        self._stopping = False
        health.unready(self._duty, "restoring")

    def ask_to_stop(self) -> bool:
        """Returns whether it is serving the partition, and so has a last transaction to commit."""
        self._stopping = True
        self.buffer.wake()
        return self.ownership is not None

    async def run(self, assigned: asyncio.Event) -> None:
        try:
            while not self._stopping:
                self._beat()
                if assigned.is_set():
                    await self._attempt()
                else:
                    await asyncio.sleep(0.1)
        finally:
            self._health.forget(self._duty)

    async def _attempt(self) -> None:
        details: dict[str, object] = {"partition": self._number}
        try:
            await self._serve()
            return
        except NewerFormat:
            # Trying again cannot help, so PartitionOwners hands the partition over.
            raise
        except Fault as fault:
            metrics.note_fault(fault)
        except (KafkaError, OSError, OntickError) as error:
            log.warning("reloading the partition", extra=details | {"error": repr(error)})
        except Exception:
            log.exception("reloading the partition", extra=details)
        metrics.RELOADS.inc()
        self._health.unready(self._duty, "reloading after an error")
        if not self._stopping:
            await asyncio.sleep(RETRY_SECONDS)

    async def _serve(self) -> None:
        settings, topics, number = self._settings, self._topics, self._number
        began = time.monotonic()
        async with fencing_writer(settings, topics, number) as writer:
            restored = await restore(
                settings, topics, number, round_size=ROUND_SIZE, on_progress=self._beat
            )
            place = TopicPartition(topics.name("snapshots"), number)
            snapshotter = Snapshotter(settings, place, restored)
            ownership = Ownership(
                settings, topics, number, restored, self.buffer, writer, snapshotter, self._faults
            )
            self._ticker.add(number, ownership.clock)
            try:
                await ownership.begin()
                self.ownership = ownership
                details = {
                    "partition": number,
                    "seconds": round(time.monotonic() - began, 2),
                    "from_snapshot": restored.snapshot_at is not None,
                    "events_replayed": restored.events_since_snapshot,
                }
                log.info("partition restored", extra=details)
                await self._work(ownership, writer)
            finally:
                self.ownership = None
                self._ticker.remove(number, ownership.clock)
                self.buffer.close()
                snapshotter.cancel()

    async def _work(self, ownership: Ownership, writer: TransactionWriter) -> None:
        alerted: tuple[str | None, float] = (None, 0)
        while not self._stopping:
            writer.hung.check()
            await ownership.process_batch()
            self._beat()
            reason = ownership.unready_reason()
            if reason is None:
                self._health.ready(self._duty)
                continue
            self._health.unready(self._duty, reason)
            if reason != alerted[0] or time.monotonic() - alerted[1] > 60:
                alerted = reason, time.monotonic()
                log.error(reason, extra={"partition": self._number})
        await ownership.finish()

    def _beat(self) -> None:
        self._health.beat(self._duty, STALL_SECONDS)
