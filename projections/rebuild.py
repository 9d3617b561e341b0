"""Makes the projections again beside the live ones, then points the views at them."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress

import asyncpg
from aiokafka.errors import KafkaError

from ..events.versions import NewerFormat
from ..infra import postgres
from ..infra.errors import OntickError, Unreachable
from ..infra.migrations import lock_migrations
from ..infra.postgres import Connection
from ..infra.settings import Settings
from ..infra.topics import open_topics
from . import retention
from .feed import Feed, open_feed
from .migrate import LIVE_SCHEMA, MIGRATIONS, replace_views
from .store import ProjectionStore, Superseded

BUILD_SCHEMA = "ontick_data_next"
_OLD_SCHEMA = "ontick_data_old"
SET_ASIDE_SCHEMA = "ontick_data_before_restore"
_NAME = "ontick-rebuild"
# With `history_days`, old rows are deleted this often, so the whole history never needs room.
_EVENTS_BETWEEN_EXPIRIES = 1_000_000
_MISSING = (asyncpg.UndefinedTableError, asyncpg.InvalidSchemaNameError)

# Is called often, with how far the rebuild has got.
Report = Callable[[str], None]


async def rebuild(
    settings: Settings, *, force: bool = False, report: Report = lambda progress: None
) -> int:
    """Returns how many events it read. `force` replaces even another prefix's projections."""
    try:
        async with postgres.connect(settings, name=_NAME) as connection:
            await postgres.require_own_session(settings, connection)
            await _check(connection, settings, force)
            await _discard(connection)
            events = await _build(connection, settings, report)
            await connection.execute("RESET lock_timeout")
            await _discard(connection)
            return events
    except KafkaError as error:
        raise Unreachable(f"lost Kafka at {settings.kafka} ({error!r})") from error
    except (asyncpg.PostgresError, NewerFormat, Superseded) as error:
        reason = str(error) or "something else wrote to its tables"
        raise OntickError(f"the rebuild failed: {reason}") from error


async def start_over(connection: Connection, store: ProjectionStore) -> None:
    """Points the views at empty tables. `store` must hold the lease, and is of no use afterwards.

    The old tables are kept, because they may be the only record of what the log has lost.
    """
    async with connection.transaction():
        await lock_migrations(connection)
        await store.renew()
        await connection.execute(
            f"UPDATE {LIVE_SCHEMA}.source SET lease_pid = NULL;"
            f"DROP SCHEMA IF EXISTS {SET_ASIDE_SCHEMA} CASCADE;"
            f"ALTER SCHEMA {LIVE_SCHEMA} RENAME TO {SET_ASIDE_SCHEMA}"
        )
        await MIGRATIONS.apply(connection, LIVE_SCHEMA)
        await replace_views(connection)


async def _check(connection: Connection, settings: Settings, force: bool) -> None:
    if not await connection.fetchval("SELECT pg_try_advisory_lock(hashtext('ontick.rebuild'))"):
        raise OntickError("another rebuild of this database is under way")
    # This raises if a later release made the live tables, which ours must not replace.
    await MIGRATIONS.are_applied(connection, LIVE_SCHEMA)
    if not force:
        await connection.execute(f"SET search_path = {LIVE_SCHEMA}")
        with suppress(*_MISSING):
            await ProjectionStore(connection).check_prefix(settings.prefix)


async def _discard(connection: Connection) -> None:
    await connection.execute(f"DROP SCHEMA IF EXISTS {BUILD_SCHEMA}, {_OLD_SCHEMA} CASCADE")


async def _build(connection: Connection, settings: Settings, report: Report) -> int:
    topics = await open_topics(settings)
    async with connection.transaction():
        await MIGRATIONS.apply(connection, BUILD_SCHEMA)
    store = ProjectionStore(connection, BUILD_SCHEMA)
    await store.prepare()
    await store.claim(settings.prefix)
    await store.load(topics.partitions)
    async with open_feed(settings, topics) as feed, postgres.connect(settings, name=_NAME) as other:
        await feed.resume(store.progress)
        events = 0
        while read := await _catch_up(feed, store, report, _EVENTS_BETWEEN_EXPIRIES):
            events += read
            await retention.expire(other, settings.history_days, BUILD_SCHEMA)
            if read < _EVENTS_BETWEEN_EXPIRIES:
                break
        await _analyze(connection)
        live = ProjectionStore(other)
        await live.prepare()
        while True:
            events += await _catch_up(feed, store)
            try:
                async with other.transaction():
                    await _stop_projectors(other)
                    # The live tables cannot change now, so after this the new ones hold all that
                    # they do, and no view goes back in time at the swap.
                    events += await _catch_up(feed, store)
                    await _swap(other)
                return events
            except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
                report("waiting for queries on the views to end")
                with suppress(*_MISSING):
                    await live.evict_frozen()
                await asyncio.sleep(0.5)


async def _catch_up(
    feed: Feed, store: ProjectionStore, report: Report | None = None, enough: float = math.inf
) -> int:
    """Projects what is committed at this moment, or `enough` events. Returns how many it read."""
    ends, events = await feed.ends(), 0
    while True:
        positions = await feed.positions()
        left = sum(max(0, end - positions[number]) for number, end in ends.items())
        if report:
            report(f"reading the events: {1 - left / (sum(ends.values()) or 1):.0%}")
        if not left or events >= enough:
            return events
        batch = store.batch()
        await feed.fill(batch, 0.2, 0.2)
        if not batch.events:
            await feed.ends()
        await store.save(batch, await feed.lags())
        events += batch.events


async def _analyze(connection: Connection) -> None:
    """The first query after the swap should not have to wait for autovacuum's statistics."""
    tables = await connection.fetchval(
        "SELECT string_agg(oid::regclass::text, ', ') FROM pg_class "
        "WHERE relnamespace = $1::text::regnamespace AND relkind IN ('r', 'p') "
        "AND NOT relispartition",
        BUILD_SCHEMA,
    )
    await connection.execute(f"ANALYZE (SKIP_LOCKED) {tables}")


async def _stop_projectors(connection: Connection) -> None:
    await lock_migrations(connection)
    # A later release may have migrated the live tables while ours were being filled.
    await MIGRATIONS.are_applied(connection, LIVE_SCHEMA)
    with suppress(*_MISSING):
        async with connection.transaction():
            await connection.execute(f"LOCK TABLE {LIVE_SCHEMA}.source IN EXCLUSIVE MODE")


async def _swap(connection: Connection) -> None:
    """Makes the new tables live. Their lease is free, so a projector reconnects and claims it."""
    await connection.execute(
        # New readers queue behind a swap that waits for a lock, so it gives up soon and is retried.
        "SET LOCAL lock_timeout = '250ms';"
        f"UPDATE {BUILD_SCHEMA}.source SET lease_pid = NULL;"
        f"CREATE SCHEMA IF NOT EXISTS {LIVE_SCHEMA};"
        f"ALTER SCHEMA {LIVE_SCHEMA} RENAME TO {_OLD_SCHEMA};"
        f"ALTER SCHEMA {BUILD_SCHEMA} RENAME TO {LIVE_SCHEMA}"
    )
    await replace_views(connection)
