"""Run statuses as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ....events.records import RunStatus
from ....infra.errors import Unreachable
from ..backend import Backend
from ..problems import Problem
from ..sessions import token_of_id
from ..tokens import Token

_KEEP_ALIVE_SECONDS = 15
_HEADERS = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]


class StatusStream(Response):
    """Starts only once Kafka is being followed: no change after the headers can be missed."""

    def __init__(self, backend: Backend, token: Token, job_id: str | None) -> None:
        super().__init__()
        self._backend = backend
        self._token = token
        self._job_id = job_id

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        backend, token = self._backend, self._token
        try:
            with backend.stream_limit.hold(token.token_id):
                async with backend.client.statuses(token.org, self._job_id) as statuses:
                    await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
                    await self._stream(statuses, receive, send)
        except Unreachable:
            raise Problem("unavailable", "Kafka is not answering") from None

    async def _stream(
        self, statuses: AsyncIterator[RunStatus], receive: Receive, send: Send
    ) -> None:
        duties = (
            _relay(statuses, send),
            _keep_alive(send),
            _until_disconnected(receive),
            self._until_revoked(),
        )
        tasks = [asyncio.create_task(duty) for duty in duties]
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        await send({"type": "http.response.body"})
        for task in ended:
            task.result()

    async def _until_revoked(self) -> None:
        """Returns when the token is revoked or cannot be checked, or when the server stops."""
        backend = self._backend
        with suppress(Problem):
            while not backend.life.stopping.is_set():
                if not await backend.ask(token_of_id, self._token.token_id):
                    return
                await backend.life.pause(1)


async def _relay(statuses: AsyncIterator[RunStatus], send: Send) -> None:
    async for status in statuses:
        await _write(send, b"data: %b\n\n" % msgspec.json.encode(status))
        # In a burst neither the read nor the write ever blocks, so other requests need a turn.
        await asyncio.sleep(0)


async def _keep_alive(send: Send) -> None:
    while True:
        await _write(send, b":\n\n")
        await asyncio.sleep(_KEEP_ALIVE_SECONDS)


async def _until_disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _write(send: Send, data: bytes) -> None:
    await send({"type": "http.response.body", "body": data, "more_body": True})
