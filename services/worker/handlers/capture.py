"""Inside the handlers' processes: marks what Python writes with the run that wrote it.

A process has one pipe to the worker, for both stdout and stderr. Nothing is buffered on the way, so
a crash loses nothing. C code and child programs write to the pipe too, but with no mark.
"""

import ctypes
import faulthandler
import io
import logging
import os
import select
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from .wire import marked

# The token of the call that this task or thread works for.
CALL: ContextVar[int | None] = ContextVar("ontick_call", default=None)

# Writes of up to PIPE_BUF bytes are never mixed with others. The rest is room for the mark.
_PIECE_BYTES = select.PIPE_BUF - 32
_pipe: int | None = None
# sys.stdout and sys.stderr, as they were once users' modules had been imported.
_streams = (sys.stdout, sys.stderr)


class _ThisThread(threading.local):
    writes = 0


_this_thread = _ThisThread()


def install() -> None:
    """Call it before users' modules are imported, since those may keep hold of `sys.stderr`."""
    sys.stdout = sys.__stdout__ = _text_stream(1, "<stdout>")  # type: ignore[misc]
    sys.stderr = sys.__stderr__ = _text_stream(2, "<stderr>")  # type: ignore[misc]
    # Python programs that a handler starts would otherwise write only as they exit.
    os.environ.setdefault("PYTHONUNBUFFERED", "1")
    _show_logging_records()
    _hand_calls_to_threads()


def redirect(pipe: int) -> None:
    """Sends this process's output, and its programs', to the pipe."""
    global _pipe, _streams
    _pipe, _streams = pipe, (sys.stdout, sys.stderr)
    os.set_inheritable(pipe, False)
    if sys.platform == "linux":
        # C's stdout keeps what is written to a pipe until it has several KiB.
        libc = ctypes.CDLL(None)
        libc.fflush(None)
        libc.setlinebuf(ctypes.c_void_p.in_dll(libc, "stdout"))
    for descriptor in (1, 2):
        os.dup2(pipe, descriptor)
    faulthandler.enable(pipe, all_threads=False)


def restore_streams(*, is_last_call: bool) -> None:
    """A handler may leave its own streams in place, which would swallow later runs' lines."""
    left = (sys.stdout, sys.stderr)
    if is_last_call:
        sys.stdout, sys.stderr = _streams
    for stream in left:
        stream.flush()


def _current_call() -> int | None:
    token = CALL.get()
    return getattr(threading.current_thread(), "ontick_call", None) if token is None else token


class _MarkedStream(io.RawIOBase):
    def __init__(self, descriptor: int, name: str) -> None:
        self._descriptor = descriptor
        self.name = name

    def fileno(self) -> int:
        return self._descriptor

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        """Does nothing, because later runs in this process need the stream."""

    def write(self, data: Any) -> int:
        _this_thread.writes += 1
        data, token = bytes(data), _current_call()
        for start in range(0, len(data), _PIECE_BYTES):
            piece = data[start : start + _PIECE_BYTES]
            if _pipe is None or token is None:
                _write(self._descriptor, piece)
            else:
                _write(_pipe, marked(token, piece))
        return len(data)


def _write(descriptor: int, data: bytes) -> None:
    while True:
        # A program that shares the pipe, such as Node.js, may have made it non-blocking.
        with suppress(BlockingIOError):
            os.write(descriptor, data)
            return
        select.select([], [descriptor], [])


class _TextStream(io.TextIOWrapper):
    def detach(self) -> Any:
        """Keeps its buffer, because later runs in this process need the stream."""
        return self.buffer


def _text_stream(descriptor: int, name: str) -> _TextStream:
    stream: Any = _MarkedStream(descriptor, name)
    return _TextStream(stream, "utf-8", "backslashreplace", write_through=True)


def _show_logging_records() -> None:
    """Writes each record from INFO up to stderr, unless one of the user's own handlers did.

    A handler on the root logger would make the user's `logging.basicConfig` do nothing.
    """
    ours = logging.StreamHandler(sys.stderr)
    ours.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
    call_handlers = logging.Logger.callHandlers

    def call_and_show(logger: logging.Logger, record: logging.LogRecord) -> None:
        writes = _this_thread.writes
        call_handlers(logger, record)
        if _this_thread.writes == writes:
            ours.handle(record)

    logging.root.setLevel(logging.INFO)
    logging.lastResort = logging.NullHandler()
    logging.Logger.callHandlers = call_and_show  # type: ignore[assignment]


def _hand_calls_to_threads() -> None:
    """A thread works for the call that started it, and a pool's for the one that gave it work."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_for_call(thread: threading.Thread) -> None:
        thread.ontick_call = _current_call()  # type: ignore[attr-defined]
        start(thread)

    def submit_for_call(pool: Any, work: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
        token = _current_call()

        def for_call() -> Any:
            CALL.set(token)
            return work(*args, **named)

        return submit(pool, for_call)

    threading.Thread.start = start_for_call  # type: ignore[assignment]
    ThreadPoolExecutor.submit = submit_for_call  # type: ignore[method-assign]
