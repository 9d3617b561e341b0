"""The web role: the HTTP API and the console."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from ...infra.errors import OntickError
from ...infra.postgres import connect, pool
from ...infra.runtime import Lifecycle, Role
from ...infra.settings import Settings
from ...projections import reads
from ...projections.migrate import migrate
from ..client import Client
from . import tokens
from .app import make_app
from .backend import Backend
from .problems import Problem

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process's lifecycle owns the signals."""
        yield


def web_role(host: str, port: int) -> Role:
    async def run_web(settings: Settings, life: Lifecycle) -> None:
        life.health.unready("web", "starting")
        async with connect(settings) as connection:
            await migrate(connection)
            await tokens.migrate(connection)
        async with pool(settings) as connections, Client(settings) as client:
            backend = Backend(settings, life, connections, client)
            with _listen(host, port) as listener:
                log.info("serving the console and the API", extra={"host": host, "port": port})
                await _serve(backend, listener)

    return run_web


async def _serve(backend: Backend, listener: socket.socket) -> None:
    # No access log of uvicorn's: it would write whatever a query string holds.
    config = uvicorn.Config(
        make_app(backend),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    server, life = _Server(config), backend.life
    serving = asyncio.create_task(server.serve([listener]))
    while not (life.stopping.is_set() or serving.done()):
        life.health.beat("web")
        try:
            await backend.ask(reads.fetch, "SELECT 1")
            life.health.ready("web")
        except Problem as problem:
            life.health.unready("web", str(problem))
        await life.pause(5)
    server.should_exit = True
    await backend.forecasts.close()
    await serving


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise OntickError(f"cannot listen on {host}:{port}: {error}") from None
