"""Inside a handler process: takes calls from the worker, and answers each once."""

import asyncio
import socket
from collections.abc import Awaitable
from contextlib import suppress
from inspect import isawaitable
from typing import Any, cast

import uvloop
from msgspec import json

from ....events.zones import rules_of
from ..tasks import HANDLERS, RunContext
from .access import RUNNING, AttemptAccess
from .capture import CALL, restore_streams
from .programs import reap_orphans
from .results import raised, returned
from .wire import READ_BYTES, REQUESTS, Answer, Call, Frames, frame


def serve_sync(connection: socket.socket) -> None:
    """Runs one call at a time. To stop a call, the worker kills this process."""
    frames = Frames(REQUESTS)
    while data := connection.recv(READ_BYTES):
        for (call,) in frames.feed(data):
            assert isinstance(call, Call)
            access = _begin(call)
            try:
                result = _invoke(call)
                # An async function under a sync decorator looks sync until it is called.
                if isawaitable(result):
                    result = asyncio.run(_awaited(result))
                answer = returned(call.token, result, access)
            except BaseException as error:
                answer = raised(call.token, error, access)
            _end(call)
            connection.sendall(frame([answer]))
            reap_orphans()


def serve_async(connection: socket.socket) -> None:
    loop = uvloop.new_event_loop()
    asyncio.set_event_loop(loop)
    calls = _AsyncCalls(loop)
    loop.run_until_complete(loop.connect_accepted_socket(lambda: calls, connection))
    while not calls.closed:
        # asyncio lets these two escape the loop when a task that a handler made raises them. The
        # handler that awaits the task gets them as well, and fails, so the loop can go on.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


class _AsyncCalls(asyncio.Protocol):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.closed = False
        self._loop = loop
        self._frames = Frames(REQUESTS)
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._answers: list[Answer] = []

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = True
        self._loop.stop()

    def data_received(self, data: bytes) -> None:
        for requests in self._frames.feed(data):
            for request in requests:
                if isinstance(request, Call):
                    self._tasks[request.token] = self._loop.create_task(self._run(request))
                elif task := self._tasks.get(request):
                    # The cancel waits for the task's first step. A task that is cancelled before
                    # it starts never runs, and so would never answer.
                    self._loop.call_soon(task.cancel)

    async def _run(self, call: Call) -> None:
        access = _begin(call)
        try:
            answer = returned(call.token, await _invoke(call), access)
        except BaseException as error:
            answer = raised(call.token, error, access)
        _end(call)
        del self._tasks[call.token]
        if not self._answers:
            self._loop.call_soon(self._flush)
        self._answers.append(answer)

    def _flush(self) -> None:
        self._transport.write(frame(self._answers))
        self._answers.clear()
        if not self._tasks:
            reap_orphans()


def _begin(call: Call) -> AttemptAccess:
    CALL.set(call.token)
    access = RUNNING[call.run_id, call.attempt] = AttemptAccess(call.access, call.timezone)
    return access


def _end(call: Call) -> None:
    # Nothing here may keep the call from being answered.
    with suppress(Exception):
        RUNNING.pop((call.run_id, call.attempt)).close()
    with suppress(Exception):
        restore_streams(is_last_call=not RUNNING)


def _invoke(call: Call) -> Any:
    zone = rules_of(call.timezone)
    return HANDLERS[call.handler](
        RunContext(
            run_id=call.run_id,
            job_id=call.job_id,
            run_date=call.run_date.astimezone(zone),
            run_date_end=call.run_date_end and call.run_date_end.astimezone(zone),
            scheduled_for=call.scheduled_for and call.scheduled_for.astimezone(zone),
            params=json.decode(call.params) | (call.run_params or {}),
            inputs=call.inputs or {},
            org=call.org,
            attempt=call.attempt,
            full_refresh=call.full_refresh,
        )
    )


async def _awaited(result: Awaitable[object]) -> object:
    return await result
