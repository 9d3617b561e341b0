"""What the API and the console share: PostgreSQL, the Kafka client, forecasts and limits."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Annotated, Concatenate, ParamSpec, TypeVar

import asyncpg
from fastapi import Depends, Request

from ...infra.errors import OntickError
from ...infra.postgres import CONNECTION_ERRORS, Connection, Pool
from ...infra.runtime import Lifecycle
from ...infra.settings import Settings
from ...projections import reads
from ...projections.sql import statements
from ..client import Client
from .forecasts import Forecasts
from .limits import RateLimit, StreamLimit
from .problems import Problem
from .tokens import Token

log = logging.getLogger(__name__)

_P = ParamSpec("_P")
_T = TypeVar("_T")
_SQL = statements("../services/web/reads.sql") | statements("../services/web/forms.sql")
_DATABASE_SECONDS = 10
# The server answers, but for now it cannot serve us: it is full or refuses our login, or the
# database or a schema has been dropped or is being migrated.
_DATABASE_ABSENT = (
    asyncpg.InsufficientResourcesError,
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.InvalidSchemaNameError,
    asyncpg.UndefinedTableError,
    asyncpg.ObjectNotInPrerequisiteStateError,
    asyncpg.DeadlockDetectedError,
    asyncpg.InvalidCachedStatementError,
)


class Backend:
    def __init__(self, settings: Settings, life: Lifecycle, pool: Pool, client: Client) -> None:
        self.life = life
        self.client = client
        self.forecasts = Forecasts(settings)
        self.rate_limit = RateLimit()
        self.stream_limit = StreamLimit()
        self._pool = pool

    async def ask(
        self,
        query: Callable[Concatenate[Connection, _P], Awaitable[_T]],
        *args: _P.args,
        **kwargs: _P.kwargs,
    ) -> _T:
        """Calls `query` with a connection to PostgreSQL."""
        try:
            async with (
                self._pool.acquire(timeout=_DATABASE_SECONDS / 2) as connection,
                asyncio.timeout(_DATABASE_SECONDS),
            ):
                return await query(connection, *args, **kwargs)
        except asyncpg.DataError:
            raise Problem("invalid", "a value holds a NUL character, or is out of range") from None
        except (
            *CONNECTION_ERRORS,
            asyncpg.InterfaceError,
            *_DATABASE_ABSENT,
            OntickError,
        ) as error:
            # The cause can name hosts, so it goes to the log and not to the caller.
            log.warning("PostgreSQL did not answer", extra={"error": repr(error)})
            raise Problem("unavailable", "PostgreSQL is not answering; jobs still run") from None

    async def rows(self, name: str, *args: object) -> list[reads.Row]:
        """Runs a statement of reads.sql or forms.sql."""
        return await self.ask(reads.fetch, _SQL[name], *args)

    async def row(self, name: str, *args: object) -> reads.Row | None:
        return next(iter(await self.rows(name, *args)), None)


def found(row: reads.Row | None, what: str, name: str) -> reads.Row:
    if row is None:
        raise Problem("not_found", f"there is no {what} {name[:128]!r}")
    return row


def backend_of(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _backend(request: Request) -> Backend:
    return backend_of(request)


async def _caller(request: Request) -> Token:
    token: Token = request.state.token
    return token


Served = Annotated[Backend, Depends(_backend)]
Caller = Annotated[Token, Depends(_caller)]
