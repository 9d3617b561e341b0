"""The projector role. One replica at a time projects, and the others stand by."""

import asyncio
import logging
import time

import asyncpg
from aiokafka.errors import KafkaError
from prometheus_client import Counter, Gauge

from ..infra import postgres
from ..infra.errors import Unreachable
from ..infra.runtime import Lifecycle
from ..infra.settings import Settings
from ..infra.topics import open_topics
from .feed import Feed, open_feed
from .migrate import migrate
from .store import Store, Superseded

logger = logging.getLogger(__name__)

DUTY = "projector"
# While idle, how often the lease is renewed and the log's end is looked up.
_CHECK_SECONDS = 1.0
_STANDBY_SECONDS = 0.5
_SAVE_SECONDS = 120
# Under load, a batch lingers in proportion to the one before. A run that starts and ends within
# one batch is written once, and a lone event still waits for nothing.
_LINGER_SECONDS_AN_EVENT = 0.0005
_MAX_LINGER_SECONDS = 1.0

LAG = Gauge("ontick_projection_lag", "Offsets of the events topic not yet projected", ["partition"])
ACTIVE = Gauge("ontick_projector_active", "1 on the replica that projects, 0 on a standby")
EVENTS = Counter("ontick_projected_events", "Events written to the projections")
FAILURES = Counter("ontick_projector_failures", "Times that the projector had to start over")


async def run_projector(settings: Settings, life: Lifecycle) -> None:
    """Raises OntickError if it cannot start, or if the database was made from another log."""
    work = asyncio.create_task(_Projector(settings, life).run())
    stopping = asyncio.create_task(life.stopping.wait())
    try:
        # There is nothing to wind down: a transaction cut short is done again by the next holder.
        await asyncio.wait([work, stopping], return_when=asyncio.FIRST_COMPLETED)
        if work.done():
            work.result()
    finally:
        work.cancel()
        stopping.cancel()
        await asyncio.wait([work, stopping])
        life.health.forget(DUTY)


class _Projector:
    def __init__(self, settings: Settings, life: Lifecycle) -> None:
        self._settings = settings
        self._life = life
        self._started = False
        self._trouble = ""

    async def run(self) -> None:
        while not self._life.stopping.is_set():
            self._life.health.beat(DUTY)
            try:
                await self._session()
            except (Superseded, asyncpg.LockNotAvailableError):
                logger.info("gave way to another projector, or to a rebuild")
            except (Unreachable, KafkaError, asyncpg.PostgresError, TimeoutError) as error:
                if isinstance(error, Unreachable) and not self._started:
                    raise
                self._note_trouble(str(error) or repr(error))
                await self._life.pause(1)
            finally:
                ACTIVE.set(0)
                LAG.clear()

    async def _session(self) -> None:
        settings = self._settings
        async with postgres.connect(settings, name="ontick-projector") as connection:
            await migrate(connection)
            store = Store(connection)
            await store.prepare()
            await store.check_prefix(settings.prefix)
            topics = await open_topics(settings)
            self._started = True
            logger.info("standing by for the lease")
            while not await store.claim(settings.prefix):
                await store.check_prefix(settings.prefix)
                self._note_health()
                await asyncio.sleep(_STANDBY_SECONDS)
            await store.load(topics.partitions)
            async with open_feed(settings, topics) as feed:
                await feed.resume(store.progress)
                logger.info("projecting %s", topics.name("events"))
                ACTIVE.set(1)
                await self._project(feed, store)

    async def _project(self, feed: Feed, store: Store) -> None:
        wait = linger = 0.0
        next_check = time.monotonic() + _CHECK_SECONDS
        # A library may swallow the cancellation, so the flag is looked at too.
        while not self._life.stopping.is_set():
            batch = store.batch()
            await feed.fill(batch, wait, linger)
            if not batch.events and time.monotonic() >= next_check:
                await feed.ends()
                next_check = time.monotonic() + _CHECK_SECONDS / 2
            lags = await feed.lags()
            async with asyncio.timeout(_SAVE_SECONDS):
                await store.save(batch, lags)
            EVENTS.inc(batch.events)
            for partition, lag in lags.items():
                LAG.labels(partition).set(lag)
            self._note_health()
            wait = _CHECK_SECONDS
            linger = min(_MAX_LINGER_SECONDS, batch.events * _LINGER_SECONDS_AN_EVENT)

    def _note_health(self) -> None:
        self._life.health.beat(DUTY)
        self._life.health.ready(DUTY)
        self._trouble = ""

    def _note_trouble(self, trouble: str) -> None:
        FAILURES.inc()
        self._life.health.unready(DUTY, trouble)
        if trouble != self._trouble:
            logger.warning("%s; trying again every second", trouble)
        self._trouble = trouble
