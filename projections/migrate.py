"""Brings a database up to this release: the tables by numbered steps, then the views over them.

The files in views/ hold the views as they are today. They are run again after any migration and
after a rebuild, so a change to one needs a new migration, even an empty one, and may only add
columns at the end: users' own views and grants hang on them.
"""

import asyncpg

from ..infra.errors import OntickError
from ..infra.postgres import Connection
from .sql import scripts

LIVE_SCHEMA = "ontick_data"


async def migrate(connection: Connection) -> None:
    """Safe to call from many processes at once. On an up-to-date database it only reads."""
    try:
        if await _is_current(connection):
            return
        async with connection.transaction():
            await lock_migrations(connection)
            if not await _is_current(connection):
                await create_tables(connection, LIVE_SCHEMA)
                await replace_views(connection)
    except asyncpg.InsufficientPrivilegeError as error:
        raise OntickError(f"cannot set up the projection database: {error}") from None


async def lock_migrations(connection: Connection) -> None:
    """Until the transaction ends, or this process has been frozen in it for 10 s."""
    await connection.execute(
        "SET LOCAL idle_in_transaction_session_timeout = '10s';"
        "SELECT pg_advisory_xact_lock(hashtext('ontick.migrate'))"
    )


async def create_tables(connection: Connection, schema: str) -> None:
    """Applies the migrations that `schema` lacks. Call it inside a transaction."""
    await connection.execute(
        f"CREATE SCHEMA IF NOT EXISTS {schema}; SET LOCAL search_path = {schema};"
        "CREATE TABLE IF NOT EXISTS migrations (version integer PRIMARY KEY)"
    )
    applied = await _version(connection, schema)
    for version, script in enumerate(scripts("migrations")[applied:], applied + 1):
        await connection.execute(f"{script};\nINSERT INTO migrations VALUES ({version})")


async def replace_views(connection: Connection) -> None:
    """Points the public views at the tables that are now in LIVE_SCHEMA."""
    await connection.execute("CREATE SCHEMA IF NOT EXISTS ontick;\n" + "\n".join(scripts("views")))


async def known_version(connection: Connection) -> int:
    """The live tables' version. Raises OntickError if a later release made them."""
    applied, known = await _version(connection, LIVE_SCHEMA), len(scripts("migrations"))
    if applied > known:
        raise OntickError(
            f"the projection database is at version {applied}, and this ontick knows only up to "
            f"{known}: upgrade ontick"
        )
    return applied


async def _is_current(connection: Connection) -> bool:
    migrated = await known_version(connection) == len(scripts("migrations"))
    return migrated and await _exists(connection, "ontick", "projection_status")


async def _version(connection: Connection, schema: str) -> int:
    if not await _exists(connection, schema, "migrations"):
        return 0
    return int(await connection.fetchval(f"SELECT count(*) FROM {schema}.migrations"))


async def _exists(connection: Connection, schema: str, name: str) -> bool:
    # Not to_regclass, whose cache does not notice what was made while we waited for the lock.
    return bool(
        await connection.fetchval(
            "SELECT true FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
            "WHERE n.nspname = $1 AND c.relname = $2",
            schema,
            name,
        )
    )
