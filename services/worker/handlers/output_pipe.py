"""The worker's end of the pipe that has a handler process's stdout and stderr."""

import asyncio
import os
import time
from collections.abc import Callable

from .wire import unmarked

# Each read is followed by a pause, in proportion to the CPU time that it took. A process that
# prints without end fills its pipe and waits, so it takes little from the worker and other runs.
_MIN_PAUSE_SECONDS = 0.01
_PAUSE_PER_CPU_SECOND = 20
_NEARLY_FULL_BYTES = 48 * 1024
# As much as any pipe can hold, so that a read never ends in the middle of a marked piece.
_BUFFER = memoryview(bytearray(1024 * 1024))


class OutputPipe:
    """It stays open while any program has the other end, even after the process has ended."""

    def __init__(self, descriptor: int, on_output: Callable[[int | None, bytes], None]) -> None:
        """`on_output` is given the token of the call that wrote the bytes, if that is known."""
        # Whether the process has ever written faster than it is read.
        self.has_flooded = False
        self._descriptor: int | None = descriptor
        self._on_output = on_output
        self._loop = asyncio.get_running_loop()
        os.set_blocking(descriptor, False)
        self._listen()

    def drain(self) -> None:
        """Hands on all that has been written so far."""
        if self._descriptor is None:
            return
        try:
            size = os.readv(self._descriptor, [_BUFFER])
        except BlockingIOError:
            return
        if not size:
            self._loop.remove_reader(self._descriptor)
            os.close(self._descriptor)
            self._descriptor = None
        self.has_flooded |= size >= _NEARLY_FULL_BYTES
        for token, data in unmarked(bytes(_BUFFER[:size])):
            self._on_output(token, data)

    def _listen(self) -> None:
        if self._descriptor is not None:
            self._loop.add_reader(self._descriptor, self._read, self._descriptor)

    def _read(self, descriptor: int) -> None:
        self._loop.remove_reader(descriptor)
        began = time.thread_time()
        self.drain()
        pause = (time.thread_time() - began) * _PAUSE_PER_CPU_SECOND
        self._loop.call_later(max(_MIN_PAUSE_SECONDS, pause), self._listen)
