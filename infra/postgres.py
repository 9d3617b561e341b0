"""Connections to the projection database. `jsonb` values go in and come out as Python objects."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import urlsplit

import asyncpg
from msgspec import json

from .errors import OntickError, Unreachable
from .settings import Settings

if TYPE_CHECKING:
    from asyncpg.pool import PoolConnectionProxy

    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record] | PoolConnectionProxy[asyncpg.Record]
    Pool: TypeAlias = asyncpg.Pool[asyncpg.Record]
else:
    Connection = asyncpg.Connection
    Pool = asyncpg.Pool

CONNECT_SECONDS = 5
# What a query raises when the server goes away under it.
CONNECTION_ERRORS = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.AdminShutdownError,
    asyncpg.CrashShutdownError,
    asyncpg.CannotConnectNowError,
    # Between the server's farewell to an idle session and the closing of its socket.
    asyncpg.InternalClientError,
)
_JSONB_VERSION = b"\x01"
_ORIGIN, _UNIT = datetime(2000, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


@asynccontextmanager
async def connect(settings: Settings, *, name: str = "ontick") -> AsyncIterator[Connection]:
    """Raises Unreachable if PostgreSQL does not answer, or goes away during the block."""
    with _reaching(settings):
        connection = await asyncpg.connect(**_options(settings, name))
    try:
        with _reaching(settings):
            await _use_json(connection)
        yield connection
    except (*CONNECTION_ERRORS, asyncpg.InterfaceError) as error:
        # The block may also use files and sockets of its own, whose errors are not ours.
        ours = isinstance(error, asyncpg.PostgresError | asyncpg.InternalClientError)
        if ours or connection.is_closed():
            raise _unreachable(settings, error) from error
        raise
    finally:
        connection.terminate()


@asynccontextmanager
async def pool(settings: Settings, *, size: int = 8) -> AsyncIterator[Pool]:
    """Raises Unreachable at the start. Later, the pool reconnects by itself."""
    with _reaching(settings):
        connections = await asyncpg.create_pool(
            **_options(settings, "ontick"), min_size=1, max_size=size, init=_use_json
        )
    try:
        yield connections
    finally:
        connections.terminate()


def _options(settings: Settings, name: str) -> dict[str, Any]:
    return {
        "dsn": settings.database_url.get_secret_value(),
        "timeout": CONNECT_SECONDS,
        "server_settings": {
            "application_name": name,
            # Compiling takes longer than any of our queries.
            "jit": "off",
            # An optional filter, `$1 IS NULL OR …`, finds its index only once $1 is known.
            "plan_cache_mode": "force_custom_plan",
        },
    }


async def _use_json(connection: Connection) -> None:
    await connection.set_type_codec(
        "jsonb",
        schema="pg_catalog",
        format="binary",
        encoder=lambda value: _JSONB_VERSION + json.encode(value),
        decoder=lambda data: json.decode(data[1:]),
    )


async def remember_times(connection: Connection) -> None:
    """For a writer of many rows that share their times: encoding those is most of its work."""
    await connection.set_type_codec(
        "timestamptz",
        schema="pg_catalog",
        format="binary",
        encoder=lru_cache(4096)(lambda at: ((at - _ORIGIN) // _UNIT).to_bytes(8, signed=True)),
        decoder=lambda data: _ORIGIN + int.from_bytes(data, signed=True) * _UNIT,
    )


@contextmanager
def _reaching(settings: Settings) -> Iterator[None]:
    try:
        yield
    except ValueError:
        # The driver's own message can quote a piece of the password.
        raise OntickError(
            "database_url is not of the form postgresql://user:password@host:5432/database "
            "(percent-encode any of @ : / ? # in the password)"
        ) from None
    except (*CONNECTION_ERRORS, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise _unreachable(settings, error) from error


def _unreachable(settings: Settings, error: Exception) -> Unreachable:
    url = urlsplit(settings.database_url.get_secret_value())
    place = (url.netloc + url.path).rpartition("@")[2]
    reason = str(error) or f"no answer in {CONNECT_SECONDS} s"
    return Unreachable(f"cannot reach PostgreSQL at {place} ({reason})")
