"""The web role: the HTTP API and the console."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn

from ...infra.errors import OntickError
from ...infra.migrations import NewerDatabase
from ...infra.postgres import Connection, connect, pool
from ...infra.runtime import Lifecycle, Role
from ...infra.settings import Settings
from ...projections.migrate import migrate
from ..client import Client
from . import tokens
from .app import make_app
from .backend import Backend
from .problems import Problem

log = logging.getLogger(__name__)

_CHECK_SECONDS = 5


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Installs no handlers, because `run_roles` handles the signals for every role."""
        yield


def web_role(host: str, port: int) -> Role:
    async def run_web(settings: Settings, life: Lifecycle) -> None:
        life.health.unready("web", "starting")
        async with connect(settings) as connection:
            await _set_up_database(connection)
        async with pool(settings) as connections, Client(settings) as client:
            backend = Backend(settings, life, connections, client)
            with _listen(host, port) as listener:
                log.info("serving the console and the API", extra={"host": host, "port": port})
                await _serve(backend, listener)

    return run_web


async def _set_up_database(connection: Connection) -> None:
    # A later release only adds to the views, so they can be read as before. That is not promised
    # of the tokens, where to overlook a new rule could let someone in.
    with suppress(NewerDatabase):
        await migrate(connection)
    await tokens.migrate(connection)


async def _serve(backend: Backend, listener: socket.socket) -> None:
    # uvicorn's access log is off, because it would record any secret put in a query string.
    config = uvicorn.Config(
        make_app(backend),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    server, life = _HttpServer(config), backend.life
    serving = asyncio.create_task(server.serve([listener]))
    while not (life.stopping.is_set() or serving.done()):
        life.health.beat("web")
        try:
            # This checks the database, and makes the schemas again if they have been dropped.
            await backend.ask(_set_up_database)
            life.health.ready("web")
        except Problem as problem:
            life.health.unready("web", str(problem))
        await life.pause(_CHECK_SECONDS)
    server.should_exit = True
    await backend.forecasts.close()
    await serving


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise OntickError(f"cannot listen on {host}:{port}: {error}") from None
