"""The web role: the HTTP API and the console."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from ...infra.errors import OntickError
from ...infra.runtime import Lifecycle, Role
from ...infra.settings import Settings
from .app import open_app

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process's lifecycle owns the signals."""
        yield


def web_role(host: str, port: int) -> Role:
    async def run_web(settings: Settings, life: Lifecycle) -> None:
        with _listen(host, port) as listener:
            async with open_app(settings, life) as app:
                # No access log of uvicorn's: it would write whatever a query string holds.
                config = uvicorn.Config(
                    app,
                    lifespan="off",
                    ws="none",
                    log_config=None,
                    access_log=False,
                    server_header=False,
                    timeout_graceful_shutdown=5,
                )
                server = _Server(config)
                serving = asyncio.create_task(server.serve([listener]))
                log.info("serving the console and the API", extra={"host": host, "port": port})
                while not (life.stopping.is_set() or serving.done()):
                    life.health.beat("web")
                    await life.pause(1)
                server.should_exit = True
                await serving

    return run_web


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise OntickError(f"cannot listen on {host}:{port}: {error}") from None
