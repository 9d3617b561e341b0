"""Connections to the projection database. `jsonb` values go in and come out as Python objects."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import urlsplit

import asyncpg
from msgspec import json

from .errors import OntickError, Unreachable
from .postgres_url import connect_arguments, options_of
from .settings import Settings

if TYPE_CHECKING:
    from asyncpg.pool import PoolConnectionProxy

    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record] | PoolConnectionProxy[asyncpg.Record]
    Pool: TypeAlias = asyncpg.Pool[asyncpg.Record]
else:
    Connection = asyncpg.Connection
    Pool = asyncpg.Pool

OLDEST_VERSION = 15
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
    with _connection_errors(settings):
        connection = await asyncpg.connect(**_arguments(settings, name))
    try:
        with _connection_errors(settings):
            await _set_up_session(connection)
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
    with _connection_errors(settings):
        connections = await asyncpg.create_pool(
            **_arguments(settings, "ontick"),
            min_size=1,
            max_size=size,
            init=_set_up_session,
            reset=_keep_settings,
        )
    try:
        yield connections
    finally:
        connections.terminate()


async def require_own_session(settings: Settings, connection: Connection) -> None:
    """Raises OntickError behind a pooler that lends one server session to many clients."""
    ours = await connection.fetchval("SELECT pg_backend_pid()")
    async with connect(settings) as other:
        # Such a pooler lends the session that was used last, which is the one just given back.
        if await other.fetchval("SELECT pg_backend_pid()") == ours:
            raise OntickError(
                "database_url leads to a pooler in transaction or statement mode: use session "
                "mode (PgBouncer's pool_mode = session), or connect to PostgreSQL directly"
            )


def _arguments(settings: Settings, name: str) -> dict[str, Any]:
    url = settings.database_url.get_secret_value()
    return connect_arguments(url) | {"server_settings": {"application_name": name}}


async def _keep_settings(connection: Connection) -> None:
    """Replaces the pool's RESET ALL, which would undo `_set_up_session`."""


async def _set_up_session(connection: Connection) -> None:
    if (version := connection.get_server_version().major) < OLDEST_VERSION:
        raise OntickError(
            f"the server is PostgreSQL {version}, and ontick needs {OLDEST_VERSION} or later"
        )
    # These are statements, because PgBouncer refuses them as startup parameters.
    await connection.execute(
        # Compiling takes longer than any of our queries.
        "SET jit = off;"
        # An optional filter, `$1 IS NULL OR …`, finds its index only once $1 is known.
        "SET plan_cache_mode = force_custom_plan"
    )
    await connection.set_type_codec(
        "jsonb",
        schema="pg_catalog",
        format="binary",
        encoder=lambda value: _JSONB_VERSION + json.encode(value),
        decoder=lambda data: json.decode(data[1:]),
    )
    await connection.set_type_codec(
        "json", schema="pg_catalog", format="binary", encoder=json.encode, decoder=json.decode
    )


async def cache_encoded_times(connection: Connection) -> None:
    """Caches encoded times. Rows written together share most, and encoding them is slow."""
    await connection.set_type_codec(
        "timestamptz",
        schema="pg_catalog",
        format="binary",
        encoder=lru_cache(4096)(lambda at: ((at - _ORIGIN) // _UNIT).to_bytes(8, signed=True)),
        decoder=lambda data: _ORIGIN + int.from_bytes(data, signed=True) * _UNIT,
    )


@contextmanager
def _connection_errors(settings: Settings) -> Iterator[None]:
    """Turns what connecting can raise into a message that names the cause, and no password."""
    try:
        yield
    # This comes first, because a certificate's fault is an OSError and also a ValueError.
    except (*CONNECTION_ERRORS, asyncpg.PostgresError) as error:
        if option := _refused_option(settings, error):
            raise OntickError(
                f"database_url: the server does not know the option {option}; remove it"
            ) from None
        raise _unreachable(settings, error) from error
    except ValueError as error:
        raise _bad_url(error) from None
    except asyncpg.InterfaceError as error:
        raise _unreachable(settings, error) from error


def _refused_option(settings: Settings, error: Exception) -> str | None:
    # The first wording is PostgreSQL's, and the second PgBouncer's.
    found = re.search(r'configuration parameter "(.+)"|startup parameter: (\S+)', str(error))
    name = found and (found[1] or found[2])
    return name if name in options_of(settings.database_url.get_secret_value()) else None


def _bad_url(error: ValueError) -> OntickError:
    reason = str(error).partition("\n")[0]
    if reason.startswith("root certificate file"):
        return OntickError(
            f"database_url: the {reason}; add sslrootcert=FILE with the certificate of the "
            "server's authority, or sslrootcert=system if that is a public one"
        )
    if reason.startswith(("`ssl", "direct TLS", "target_session_attrs", "Unsupported TLS")):
        return OntickError(f"database_url: {reason}")
    # The driver's other messages can quote a piece of the password.
    return OntickError(
        "database_url is not of the form postgresql://user:password@host:5432/database "
        "(percent-encode any of @ : / ? # in the password)"
    )


def _unreachable(settings: Settings, error: Exception) -> Unreachable:
    url = urlsplit(settings.database_url.get_secret_value())
    place = (url.netloc + url.path).rpartition("@")[2]
    return Unreachable(f"cannot reach PostgreSQL at {place} ({str(error) or 'no answer in time'})")
