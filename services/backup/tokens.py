"""API tokens are the one thing in PostgreSQL that no event holds. Sign-in sessions are left out."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

import asyncpg

from ...infra.errors import OntickError
from ...infra.postgres import Connection, connect
from ...infra.settings import Settings
from ..web.tokens import migrate

# A token that has been revoked since the backup stays revoked.
_INSERT = """
insert into ontick_auth.tokens as existing
select * from jsonb_populate_record(null::ontick_auth.tokens, $1::text::jsonb)
on conflict (token_id) do update set revoked_at = coalesce(existing.revoked_at, excluded.revoked_at)
"""


async def read_tokens(settings: Settings) -> list[bytes]:
    """Each row as JSON. It changes nothing in the database."""
    async with _database(settings) as connection:
        if await connection.fetchval("select to_regclass('ontick_auth.tokens') is null"):
            return []
        rows = await connection.fetch("select to_jsonb(t)::text from ontick_auth.tokens t")
    return [row[0].encode() for row in rows]


async def write_tokens(settings: Settings, rows: Iterable[bytes]) -> None:
    async with _database(settings) as connection:
        await migrate(connection)
        await connection.executemany(_INSERT, ((row.decode(),) for row in rows))


@asynccontextmanager
async def _database(settings: Settings) -> AsyncIterator[Connection]:
    try:
        async with connect(settings) as connection:
            yield connection
    except (OntickError, asyncpg.PostgresError) as error:
        raise OntickError(
            f"cannot copy the API tokens: {error}\nTo go on without them, pass --no-tokens."
        ) from error
