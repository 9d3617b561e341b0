"""What every long-running role shares: signals, logs, health and metrics."""

import asyncio
import signal
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

import uvloop

from .health import Health, serve_health
from .logs import configure_logging
from .settings import Settings


class Lifecycle:
    """A role runs until `stopping` is set, then winds down and returns."""

    def __init__(self) -> None:
        self.stopping = asyncio.Event()
        # Set by a second signal: wind down without waiting for work in progress.
        self.hurrying = asyncio.Event()
        self.health = Health()

    def stop(self) -> None:
        (self.hurrying if self.stopping.is_set() else self.stopping).set()

    async def pause(self, seconds: float) -> None:
        """Sleeps, but no longer than until it is time to stop."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), seconds)


Role = Callable[[Settings, Lifecycle], Coroutine[Any, Any, None]]


def run_roles(
    settings: Settings, roles: Sequence[Role], *, health_address: tuple[str, int] | None = None
) -> None:
    """Runs until a signal comes or a role ends. A role's exception stops all, and is raised."""
    configure_logging(settings)
    uvloop.run(_run(settings, roles, health_address))


async def _run(
    settings: Settings, roles: Sequence[Role], health_address: tuple[str, int] | None
) -> None:
    life = Lifecycle()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, life.stop)
    if health_address:
        serve_health(life.health, *health_address)
    tasks = [asyncio.create_task(role(settings, life)) for role in roles]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    life.stopping.set()
    await asyncio.wait(tasks)
    for task in tasks:
        task.result()
