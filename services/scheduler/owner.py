"""The one writer of a partition: fence, restore, then decide and commit until anything fails."""

import asyncio
import logging
import time

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from ...infra.errors import OntickError
from ...infra.health import Health
from ...infra.settings import Settings
from ...infra.topics import Topics
from . import metrics
from .batch import Troubles
from .core.step import Fault
from .inbox import Inbox
from .restore import restore
from .snapshotter import Snapshotter
from .tenure import Tenure
from .ticker import Ticker
from .transaction import fencing_writer

log = logging.getLogger(__name__)

ROUND_SIZE = 500
STALL_SECONDS = 120
# Long enough for a replica that was frozen to learn that it is out, before it fences its successor.
RETRY_SECONDS = 2


class Owner:
    def __init__(
        self, settings: Settings, topics: Topics, number: int, health: Health, ticker: Ticker
    ) -> None:
        self.inbox = Inbox()
        self.tenure: Tenure | None = None
        self._settings, self._topics, self._number = settings, topics, number
        self._health, self._ticker = health, ticker
        self._duty = f"scheduler partition {number}"
        self._troubles = Troubles()
        self._stopping = False
        health.unready(self._duty, "restoring")

    def ask_to_stop(self) -> bool:
        """Returns whether it has work to wind down."""
        self._stopping = True
        self.inbox.wake()
        return self.tenure is not None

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
        except Fault as fault:
            metrics.FAULTS.inc()
            log.exception("the core raised", extra=details | {"org": fault.org})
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
            tenure = Tenure(
                settings, topics, number, restored, self.inbox, writer, snapshotter, self._troubles
            )
            self._ticker.add(number, tenure.clock)
            try:
                await tenure.begin()
                self.tenure = tenure
                details = {
                    "partition": number,
                    "seconds": round(time.monotonic() - began, 2),
                    "from_snapshot": restored.snapshot_at is not None,
                    "events_replayed": restored.events_since_snapshot,
                }
                log.info("partition restored", extra=details)
                await self._work(tenure)
            finally:
                self.tenure = None
                self._ticker.remove(number, tenure.clock)
                self.inbox.close()
                snapshotter.cancel()

    async def _work(self, tenure: Tenure) -> None:
        alerted: tuple[str | None, float] = (None, 0)
        while not self._stopping:
            await tenure.turn()
            self._beat()
            trouble = tenure.trouble()
            if trouble is None:
                self._health.ready(self._duty)
                continue
            self._health.unready(self._duty, trouble)
            if trouble != alerted[0] or time.monotonic() - alerted[1] > 60:
                alerted = trouble, time.monotonic()
                log.error(trouble, extra={"partition": self._number})
        await tenure.finish()

    def _beat(self) -> None:
        self._health.beat(self._duty, STALL_SECONDS)
