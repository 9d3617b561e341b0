"""Brings one elastic agent to the state that it should be in, one step at a time."""

import asyncio
import logging
from contextlib import suppress
from typing import Literal

from prometheus_client import Counter

from ...infra.errors import OntickError
from .drivers import Driver

log = logging.getLogger(__name__)

ACTIONS = Counter("ontick_provisioner_actions", "Starts and stops of agents", ["action", "outcome"])

Action = Literal["start", "stop"]
_FIRST_RETRY_SECONDS = 1
_LAST_RETRY_SECONDS = 60


class AgentController:
    """Each agent has its own controller, so that a slow command holds up no other agent."""

    def __init__(self, org: str, agent: str, driver: Driver) -> None:
        self._details = {"org": org, "agent": agent}
        self._driver = driver
        self._steps: list[Action] = []
        self._changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def request(self, action: Action) -> None:
        # A pending stop is carried out even if a start follows it. The scheduler has dismissed the
        # agent's workers, and a start that found them still exiting would start no new one.
        keep_stop = action == "start" and "stop" in self._steps
        self._steps = ["stop", "start"] if keep_stop else [action]
        self._changed.set()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())

    def release(self) -> None:
        """Leaves the agent to another replica. A step that has begun finishes, with no retry."""
        self._steps = []
        self._changed.set()

    async def close(self, hurry: asyncio.Event) -> None:
        self.release()
        if self._task:
            hurried = asyncio.create_task(hurry.wait())
            await asyncio.wait([self._task, hurried], return_when=asyncio.FIRST_COMPLETED)
            hurried.cancel()
            self._task.cancel()
            await asyncio.wait([self._task])
        await self._driver.close(hurry)

    async def _work(self) -> None:
        delay = _FIRST_RETRY_SECONDS
        while self._steps:
            self._changed.clear()
            action = self._steps.pop(0)
            if await self._try(action) or self._steps or self._changed.is_set():
                delay = _FIRST_RETRY_SECONDS
                continue
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), delay)
                continue
            self._steps = [action]
            delay = min(2 * delay, _LAST_RETRY_SECONDS)

    async def _try(self, action: Action) -> bool:
        try:
            await (self._driver.start() if action == "start" else self._driver.stop())
        except (OntickError, OSError) as error:
            ACTIONS.labels(action, "failed").inc()
            log.error("cannot %s the agent: %s", action, error, extra=self._details)
            return False
        ACTIONS.labels(action, "done").inc()
        log.info("agent started" if action == "start" else "agent stopped", extra=self._details)
        return True
