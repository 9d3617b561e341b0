"""Forecasts, shared between callers for a short while.

Each is made in a child process: it is bound by the CPU, so a thread would slow every page, and it
holds a whole org in memory, which an exit gives back.
"""

import asyncio
import logging
import pickle
import sys
from contextlib import suppress
from typing import NamedTuple

from ...infra.settings import Settings
from .problems import Problem
from .timeline import Timeline

log = logging.getLogger(__name__)

_FRESH_SECONDS = 30
_WORK_SECONDS = 120
_AT_ONCE = 2


class Made(NamedTuple):
    json: bytes
    timeline: Timeline


class _Entry(NamedTuple):
    hours: int
    task: asyncio.Task[Made]


class Forecasts:
    """An org has one forecast in progress at a time, so that it cannot keep others waiting."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._places = asyncio.Semaphore(_AT_ONCE)
        self._latest: dict[str, _Entry] = {}
        self._outdated: set[str] = set()

    async def get(self, org: str, hours: int) -> Made:
        while entry := self._latest.get(org):
            if entry.hours == hours and org not in self._outdated:
                return await asyncio.shield(entry.task)
            if entry.task.done():
                break
            await asyncio.wait([entry.task])
        self._outdated.discard(org)
        entry = self._latest[org] = _Entry(hours, asyncio.create_task(self._make(org, hours)))
        entry.task.add_done_callback(lambda _: self._expire(org, entry))
        return await asyncio.shield(entry.task)

    def outdate(self, org: str) -> None:
        self._outdated.add(org)

    async def close(self) -> None:
        tasks = [entry.task for entry in self._latest.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _expire(self, org: str, entry: _Entry) -> None:
        def forget() -> None:
            if self._latest.get(org) is entry:
                del self._latest[org]

        failed = entry.task.cancelled() or entry.task.exception()
        asyncio.get_running_loop().call_later(0 if failed else _FRESH_SECONDS, forget)

    async def _make(self, org: str, hours: int) -> Made:
        try:
            async with asyncio.timeout(_WORK_SECONDS), self._places:
                answer = await _in_child(pickle.dumps((self._settings, org, hours)))
        except TimeoutError:
            message = f"the forecast took more than {_WORK_SECONDS} s; ask for fewer hours"
            raise Problem("unavailable", message) from None
        if isinstance(answer, Made):
            return answer
        log.warning("a forecast failed", extra={"org": org, "error": answer})
        raise Problem("unavailable", "no forecast: the org's state could not be read from Kafka")


async def _in_child(question: bytes) -> object:
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        # -P: nothing is imported from whatever folder the server was started in.
        *(sys.executable, "-P", "-m", f"{__package__}.forecast_child"),
        stdin=pipe,
        stdout=pipe,
    )
    try:
        output, _ = await child.communicate(question)
    finally:
        with suppress(ProcessLookupError):
            child.kill()
    if child.returncode:
        raise RuntimeError(f"the forecast's process ended with status {child.returncode}")
    return pickle.loads(output)
