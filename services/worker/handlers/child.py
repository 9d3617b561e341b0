"""Inside a handler process: takes calls from the worker, and answers each once."""

import asyncio
import operator
import reprlib
import socket
import traceback
from collections.abc import Awaitable
from contextlib import suppress
from inspect import isawaitable
from typing import Any, cast

import uvloop
from msgspec import json

from ..tasks import HANDLERS, RunContext
from .programs import reap_orphans
from .wire import READ_BYTES, REQUESTS, Answer, Call, Frames, frame

_MAX_TEXT = 16_384


def serve_sync(connection: socket.socket) -> None:
    """Runs one call at a time. To stop a call, the worker kills this process."""
    frames = Frames(REQUESTS)
    while data := connection.recv(READ_BYTES):
        for (call,) in frames.feed(data):
            assert isinstance(call, Call)
            try:
                result = _invoke(call)
                # An async function under a sync decorator looks sync until it is called.
                if isawaitable(result):
                    result = asyncio.run(_awaited(result))
                answer = _returned(call, result)
            except BaseException as error:
                answer = _raised(call, error)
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
        try:
            answer = _returned(call, await _invoke(call))
        except BaseException as error:
            answer = _raised(call, error)
        del self._tasks[call.token]
        if not self._answers:
            self._loop.call_soon(self._flush)
        self._answers.append(answer)

    def _flush(self) -> None:
        self._transport.write(frame(self._answers))
        self._answers.clear()
        if not self._tasks:
            reap_orphans()


def _invoke(call: Call) -> Any:
    return HANDLERS[call.handler](
        RunContext(
            run_id=call.run_id,
            job_id=call.job_id,
            run_date=call.run_date,
            run_date_end=call.run_date_end,
            scheduled_for=call.scheduled_for,
            params=json.decode(call.params),
            org=call.org,
            attempt=call.attempt,
            full_refresh=call.full_refresh,
        )
    )


async def _awaited(result: Awaitable[object]) -> object:
    return await result


def _returned(call: Call, result: Any) -> Answer:
    if result is None:
        return Answer(call.token)
    # operator.index accepts NumPy's integers as well as Python's.
    with suppress(TypeError):
        if not isinstance(result, bool) and 0 <= (count := operator.index(result)) < 2**63:
            return Answer(call.token, count)
    reason = f"The handler returned {reprlib.repr(result)}; it must return a row count or None"
    return Answer(call.token, error=_bounded_text(reason))


def _raised(call: Call, error: BaseException) -> Answer:
    if isinstance(error, SystemExit):
        reason = f"The handler called sys.exit({'' if error.code is None else repr(error.code)})"
    else:
        reason = "".join(traceback.format_exception_only(error)).strip()
    trace = "".join(traceback.format_exception(error))
    return Answer(
        call.token, error=_bounded_text(reason), traceback=_bounded_text(trace[-_MAX_TEXT:])
    )


def _bounded_text(text: str) -> str:
    return text[:_MAX_TEXT].encode(errors="replace").decode()
