"""Brings a database up to this release: the tables by numbered steps, then the views over them.

The files in views/ hold the views as they are today. They are run again after any migration and
after a rebuild, so a change to one needs a new migration, even an empty one. It may only add
columns at the end, because users' own views and grants depend on ours.
"""

import asyncio
import logging

import asyncpg

from ..infra.errors import OntickError
from ..infra.migrations import Migrations, has_relation, lock_migrations
from ..infra.postgres import Connection
from . import schedules
from .sql import HERE, scripts

log = logging.getLogger(__name__)

LIVE_SCHEMA = "ontick_data"
MIGRATIONS = Migrations(HERE / "migrations")


async def migrate(connection: Connection) -> None:
    """Safe to call from many processes at once. On an up-to-date database it only reads."""
    while True:
        try:
            if not await _is_current(connection):
                await _apply(connection)
            return
        except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
            log.info("waiting for queries on the views to end")
            await asyncio.sleep(0.5)
        except asyncpg.InsufficientPrivilegeError as error:
            raise OntickError(f"cannot set up the projection database: {error}") from None


async def _apply(connection: Connection) -> None:
    async with connection.transaction():
        await lock_migrations(connection)
        if not await _is_current(connection):
            await _lock_views(connection)
            await MIGRATIONS.apply(connection, LIVE_SCHEMA)
            await schedules.match_jobs(connection)
            await replace_views(connection)


async def _lock_views(connection: Connection) -> None:
    """Locks the views and their tables, or gives up before PostgreSQL would look for a deadlock.

    A query locks a view and then its tables. A migration changes the tables first, so without
    this either of the two could be ended as a deadlock.
    """
    views = await connection.fetchval(
        "SELECT string_agg(format('ontick.%I', viewname), ', ') FROM pg_views "
        "WHERE schemaname = 'ontick' AND viewowner = current_user"
    )
    if views:
        await connection.execute(f"SET LOCAL lock_timeout = '250ms'; LOCK TABLE {views}")
        await connection.execute("SET LOCAL lock_timeout = DEFAULT")


async def replace_views(connection: Connection) -> None:
    """Points the public views at the tables that are now in LIVE_SCHEMA."""
    await connection.execute("CREATE SCHEMA IF NOT EXISTS ontick;\n" + "\n".join(scripts("views")))


async def _is_current(connection: Connection) -> bool:
    migrated = await MIGRATIONS.are_applied(connection, LIVE_SCHEMA)
    return migrated and await has_relation(connection, "ontick", "projection_status")
