"""The worker's end of the fork server, and of each process that it forks."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf

from ....infra.errors import OntickError
from . import forkserver
from .output_pipe import OutputPipe
from .programs import kill_group, kill_programs
from .wire import (
    ANSWERS,
    NOTICE,
    READ_BYTES,
    Answer,
    Exited,
    Forked,
    Frames,
    Loaded,
    LoadFailed,
    Notice,
    Request,
    frame,
)


class HandlerProcess:
    """One handler process. Requests sent before it has been forked wait in its socket."""

    def __init__(
        self,
        connection: socket.socket,
        output: OutputPipe,
        on_answers: Callable[[list[Answer]], None],
        on_end: Callable[[str], None],
    ) -> None:
        self.pid: int | None = None
        self.killed = False
        self.output = output
        self._kill_programs_since = inf
        self._ended = False
        self._connection = connection
        self._on_answers = on_answers
        self._on_end = on_end
        self._frames = Frames(ANSWERS)
        self._requests: list[Request] = []
        self._unsent = bytearray()
        self._awaits_writable = False
        self._loop = asyncio.get_running_loop()
        connection.setblocking(False)
        self._loop.add_reader(connection.fileno(), self._read)

    def send(self, request: Request) -> None:
        """Requests that are sent in one iteration of the event loop are written together."""
        if not self._requests:
            self._loop.call_soon(self._flush)
        self._requests.append(request)

    def include_programs(self, since: float) -> None:
        """Makes `kill` also reach programs outside the process group, if started since then."""
        self._kill_programs_since = min(self._kill_programs_since, since)

    def kill(self) -> None:
        self.killed = True
        if self.pid is not None and not self._ended:
            if self._kill_programs_since < inf:
                kill_programs(self.pid, self._kill_programs_since)
            kill_group(self.pid)

    def forked(self, pid: int) -> None:
        self.pid = pid
        if self.killed:
            self.kill()

    def ended(self, how: str) -> None:
        # Answers that the process wrote before it died still count, so they are read first.
        while self._read():
            pass
        self.output.drain()
        self._ended = True
        self._loop.remove_reader(self._connection.fileno())
        self._loop.remove_writer(self._connection.fileno())
        self._connection.close()
        self._on_end(how)

    def _flush(self) -> None:
        # A process can be killed before it has been forked. It must then get no request, or it
        # could start a handler before the signal arrives.
        if not (self._ended or self.killed):
            self._unsent += frame(self._requests)
            self._write()
        self._requests.clear()

    def _write(self) -> None:
        try:
            del self._unsent[: self._connection.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()
        if self._unsent:
            self._loop.add_writer(self._connection.fileno(), self._write)
        elif self._awaits_writable:
            self._loop.remove_writer(self._connection.fileno())
        self._awaits_writable = bool(self._unsent)

    def _read(self) -> bool:
        try:
            data = self._connection.recv(READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            # The process has died or closed its socket. The fork server will say how it ended.
            self._loop.remove_reader(self._connection.fileno())
            self.kill()
        for answers in self._frames.feed(data):
            # What a call wrote is in the pipe before its answer is sent.
            self.output.drain()
            self._on_answers(answers)
        return bool(data)


class ForkServer:
    """The worker's handle on the fork server. If that dies, the next request starts another."""

    def __init__(self, modules: Sequence[str]) -> None:
        self._modules = modules
        self._loop = asyncio.get_running_loop()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._pending: deque[HandlerProcess] = deque()
        self._children: dict[int, HandlerProcess] = {}
        self._loaded: asyncio.Future[dict[str, bool]] = self._loop.create_future()

    async def load(self) -> dict[str, bool]:
        """For each handler, whether it is async. Raises OntickError if an import fails."""
        self._control()
        return await self._loaded

    def fork(
        self,
        mode: bytes,
        on_answers: Callable[[list[Answer]], None],
        on_end: Callable[[str], None],
        on_output: Callable[[int | None, bytes], None],
    ) -> HandlerProcess:
        """Raises OSError if the machine has no room for another."""
        control = self._control()
        ours, theirs = socket.socketpair()
        with theirs:
            reading, writing = os.pipe()
            output = OutputPipe(reading, on_output)
            try:
                socket.send_fds(control, [mode], [theirs.fileno(), writing])
            finally:
                os.close(writing)
        process = HandlerProcess(ours, output, on_answers, on_end)
        self._pending.append(process)
        return process

    def close(self, how: str = "was shut down with its worker") -> None:
        if self._running is None:
            return
        (server, control), self._running = self._running, None
        processes = [*self._children.values(), *self._pending]
        self._children.clear()
        self._pending.clear()
        for process in processes:
            process.kill()
        self._loop.remove_reader(control.fileno())
        control.close()
        with suppress(subprocess.TimeoutExpired):
            server.wait(1)
        kill_group(server.pid)
        server.wait()
        for process in processes:
            process.ended(how)

    def _control(self) -> socket.socket:
        if self._running is None:
            control, theirs = socket.socketpair()
            # -P keeps a file in the working folder from hiding a module that ontick needs.
            program = [sys.executable, "-P", "-m", forkserver.__name__]
            with theirs:
                # It gets its own session, so that Ctrl-C drains the worker and spares the runs.
                server = subprocess.Popen(
                    [*program, str(theirs.fileno()), *self._modules],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            self._running = server, control
            self._loop.add_reader(control.fileno(), self._read, control, Frames(NOTICE))
        return self._running[1]

    def _read(self, control: socket.socket, frames: Frames[Notice]) -> None:
        try:
            data = control.recv(READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._fail("the process that imports the handlers died")
        for notice in frames.feed(data):
            match notice:
                case Loaded(handlers) if not self._loaded.done():
                    self._loaded.set_result(handlers)
                case LoadFailed(reason):
                    self._fail(reason)
                case Forked(pid):
                    self._children[pid] = self._pending.popleft()
                    self._children[pid].forked(pid)
                case Exited(pid, code):
                    self._children.pop(pid).ended(_describe_exit(code))

    def _fail(self, reason: str) -> None:
        if not self._loaded.done():
            self._loaded.set_exception(OntickError(reason))
        self.close(f"was lost: {reason}")


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-code).name}"
    return f"was killed by signal {-code}"
