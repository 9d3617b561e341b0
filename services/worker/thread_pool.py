"""Runs blocking work on daemon threads, as many as there is work for, and uses them again.

An executor would queue one run behind others, and a stuck run would delay the exit for ever.
"""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Inbox = SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]]

IDLE_SECONDS = 10.0

# The inbox of each idle thread. The last is used first, so that a surplus stays idle and ends.
_idle: list[_Inbox] = []
_lock = threading.Lock()


async def on_thread(work: Callable[[], T]) -> T:
    with _lock:
        inbox = _idle.pop() if _idle else None
    if inbox is None:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=[inbox], name="run", daemon=True).start()
    future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    inbox.put((work, future))
    return await future


def _serve(inbox: _Inbox) -> None:
    while True:
        try:
            _do(*inbox.get(timeout=IDLE_SECONDS), inbox)
        except Empty:
            with _lock:
                # If it is not listed, work is on its way to it.
                if inbox in _idle:
                    _idle.remove(inbox)
                    return


def _do(work: Callable[[], Any], future: asyncio.Future[Any], inbox: _Inbox) -> None:
    settle: Callable[[Any], None]
    outcome: Any
    try:
        settle, outcome = future.set_result, work()
    except BaseException as error:
        # An asyncio future cannot carry StopIteration or exceptions such as SystemExit.
        ordinary = isinstance(error, Exception) and not isinstance(error, StopIteration)
        settle, outcome = future.set_exception, error if ordinary else RuntimeError(repr(error))
    with _lock:
        _idle.append(inbox)
    # The loop is closed if the worker is exiting without this run.
    with suppress(RuntimeError):
        future.get_loop().call_soon_threadsafe(lambda: None if future.done() else settle(outcome))
