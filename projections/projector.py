"""The projector role. One replica at a time projects, and the others stand by."""

import asyncio
import logging
import time

import asyncpg
from aiokafka.errors import KafkaError
from prometheus_client import Counter, Gauge

from ..events.versions import NewerFormat
from ..infra import postgres
from ..infra.errors import Unreachable
from ..infra.migrations import NewerDatabase
from ..infra.runtime import Lifecycle
from ..infra.settings import Settings
from ..infra.topics import open_topics
from . import retention
from .batch import EventBatch
from .feed import AnotherLog, Feed, open_feed
from .log_projector import keep_expiring_logs, keep_projecting_logs
from .migrate import migrate
from .rebuild import SET_ASIDE_SCHEMA, start_over
from .store import ProjectionStore, Superseded

logger = logging.getLogger(__name__)

DUTY = "projector"
# While idle, how often the lease is renewed and the log's end is looked up.
_CHECK_SECONDS = 1.0
_STANDBY_SECONDS = 0.5
_SAVE_SECONDS = 120
# Deleting an org's rows takes time in proportion to its history.
_DELETE_ORG_SECONDS = 3600
# A batch waits for more events in proportion to the size of the one before. So under load most runs
# start and end within one batch and are written once, while a lone event is written at once.
_LINGER_SECONDS_AN_EVENT = 0.0005
_MAX_LINGER_SECONDS = 1.0
# A save for each of the scheduler's transactions would cost as much CPU as the scheduler does.
# So after a batch of few events the projector rests, and the next batch is larger.
_FEW_EVENTS = 100
_REST_SECONDS = 0.04

LAG = Gauge("ontick_projection_lag", "Offsets of the events topic not yet projected", ["partition"])
ACTIVE = Gauge("ontick_projector_active", "1 on the replica that projects, 0 on a standby")
EVENTS = Counter("ontick_projected_events", "Events written to the projections")
FAILURES = Counter("ontick_projector_failures", "Times that the projector had to start over")


async def run_projector(settings: Settings, life: Lifecycle) -> None:
    """Raises OntickError if it cannot start, or if the database is another prefix's."""
    work = asyncio.create_task(_Projector(settings, life).run())
    stopping = asyncio.create_task(life.stopping.wait())
    try:
        # There is nothing to wind down: the next projector repeats a transaction that is cut short.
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
            except (NewerFormat, NewerDatabase) as error:
                await self._retire(error)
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
            await postgres.require_own_session(settings, connection)
            await migrate(connection)
            store = ProjectionStore(connection)
            await store.prepare()
            await store.check_prefix(settings.prefix)
            topics = await open_topics(settings)
            self._started = True
            logger.info("standing by for the lease")
            while not await store.claim(settings.prefix):
                await migrate(connection)
                await store.check_prefix(settings.prefix)
                self._note_health()
                await asyncio.sleep(_STANDBY_SECONDS)
            await store.load(topics.partitions)
            async with open_feed(settings, topics) as feed:
                try:
                    await feed.resume(store.progress)
                except AnotherLog as error:
                    await start_over(connection, store)
                    logger.warning(
                        "%s; the views are being made again from the log, and the old tables are "
                        "in the schema %s, which you can drop",
                        *(error, SET_ASIDE_SCHEMA),
                    )
                    return
                logger.info("projecting %s", topics.name("events"))
                ACTIVE.set(1)
                beside = [
                    asyncio.create_task(retention.keep_expiring(settings)),
                    asyncio.create_task(keep_projecting_logs(settings, topics)),
                    asyncio.create_task(keep_expiring_logs(settings)),
                ]
                try:
                    await self._project(feed, store)
                finally:
                    for task in beside:
                        task.cancel()
                    await asyncio.wait(beside, timeout=5)

    async def _project(self, feed: Feed, store: ProjectionStore) -> None:
        wait = linger = 0.0
        next_check = time.monotonic() + _CHECK_SECONDS
        # A library may swallow the cancellation, so the flag is looked at too.
        while not self._life.stopping.is_set():
            batch = store.batch()
            try:
                await feed.fill(batch, wait, linger)
            except NewerFormat:
                await self._save(store, batch, await feed.lags())
                raise
            if not batch.events and time.monotonic() >= next_check:
                await feed.ends()
                next_check = time.monotonic() + _CHECK_SECONDS / 2
            lags = await feed.lags()
            await self._save(store, batch, lags)
            for partition, lag in lags.items():
                LAG.labels(partition).set(lag)
            self._note_health()
            wait = 0 if store.schedules_due else _CHECK_SECONDS
            linger = min(_MAX_LINGER_SECONDS, batch.events * _LINGER_SECONDS_AN_EVENT)
            if 0 < batch.events < _FEW_EVENTS:
                await asyncio.sleep(_REST_SECONDS)

    async def _save(self, store: ProjectionStore, batch: EventBatch, lags: dict[int, int]) -> None:
        seconds = _DELETE_ORG_SECONDS if batch.deleted_orgs else _SAVE_SECONDS
        self._life.health.beat(DUTY, seconds)
        async with asyncio.timeout(seconds):
            await store.save(batch, lags)
        EVENTS.inc(batch.events)

    async def _retire(self, reason: Exception) -> None:
        """Leaves the lease to a newer projector. The process stays, for its other roles' sake."""
        ACTIVE.set(0)
        LAG.clear()
        self._life.health.forget(DUTY)
        self._life.health.unready(DUTY, str(reason))
        logger.error("%s; leaving the views to a newer projector", reason)
        await self._life.stopping.wait()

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
