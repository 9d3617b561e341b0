"""The worker's end of the fork server, and of each process that it forks."""

import asyncio
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from ....infra.errors import OntickError
from . import forkserver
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
    """Takes requests from the moment it is asked for; they wait in its socket until it exists."""

    def __init__(
        self,
        line: socket.socket,
        on_answers: Callable[[list[Answer]], None],
        on_end: Callable[[str], None],
    ) -> None:
        self.pid: int | None = None
        self.killed = False
        self._ended = False
        self._line = line
        self._on_answers = on_answers
        self._on_end = on_end
        self._frames = Frames(ANSWERS)
        self._requests: list[Request] = []
        self._unsent = bytearray()
        self._awaits_room = False
        self._loop = asyncio.get_running_loop()
        line.setblocking(False)
        self._loop.add_reader(line.fileno(), self._read)

    def send(self, request: Request) -> None:
        """All that is sent in one turn of the loop goes in one write."""
        if not self._requests:
            self._loop.call_soon(self._flush)
        self._requests.append(request)

    def kill(self) -> None:
        self.killed = True
        if self.pid is not None and not self._ended:
            forkserver.kill_group(self.pid)

    def forked(self, pid: int) -> None:
        self.pid = pid
        if self.killed:
            self.kill()

    def ended(self, how: str) -> None:
        # What it answered before it died stands.
        while self._read():
            pass
        self._ended = True
        self._loop.remove_reader(self._line.fileno())
        self._loop.remove_writer(self._line.fileno())
        self._line.close()
        self._on_end(how)

    def _flush(self) -> None:
        # One that is to be killed once it exists must not start a handler first.
        if not (self._ended or self.killed):
            self._unsent += frame(self._requests)
            self._write()
        self._requests.clear()

    def _write(self) -> None:
        try:
            del self._unsent[: self._line.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()
        if self._unsent:
            self._loop.add_writer(self._line.fileno(), self._write)
        elif self._awaits_room:
            self._loop.remove_writer(self._line.fileno())
        self._awaits_room = bool(self._unsent)

    def _read(self) -> bool:
        try:
            data = self._line.recv(READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            # It is dead, or of no more use. The fork server will say how it ended.
            self._loop.remove_reader(self._line.fileno())
            self.kill()
        for answers in self._frames.feed(data):
            self._on_answers(answers)
        return bool(data)


class ForkServer:
    """Started again on the next request, should it ever die."""

    def __init__(self, modules: Sequence[str]) -> None:
        self._modules = modules
        self._loop = asyncio.get_running_loop()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._unborn: deque[HandlerProcess] = deque()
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
    ) -> HandlerProcess:
        """Raises OSError if the machine has no room for another."""
        control = self._control()
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(control, [mode], [theirs.fileno()])
        process = HandlerProcess(ours, on_answers, on_end)
        self._unborn.append(process)
        return process

    def close(self, how: str = "was shut down with its worker") -> None:
        if self._running is None:
            return
        (server, control), self._running = self._running, None
        processes = [*self._children.values(), *self._unborn]
        self._children.clear()
        self._unborn.clear()
        for process in processes:
            process.kill()
        self._loop.remove_reader(control.fileno())
        control.close()
        with suppress(subprocess.TimeoutExpired):
            server.wait(1)
        forkserver.kill_group(server.pid)
        server.wait()
        for process in processes:
            process.ended(how)

    def _control(self) -> socket.socket:
        if self._running is None:
            control, theirs = socket.socketpair()
            # -P: a file in the working folder must not stand in for a module that ontick needs.
            program = [sys.executable, "-P", "-m", forkserver.__name__]
            with theirs:
                # In a session of its own, so that Ctrl-C drains the worker and spares its runs.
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
                    self._children[pid] = self._unborn.popleft()
                    self._children[pid].forked(pid)
                case Exited(pid, code):
                    self._children.pop(pid).ended(_how(code))

    def _fail(self, reason: str) -> None:
        if not self._loaded.done():
            self._loaded.set_exception(OntickError(reason))
        self.close(f"was lost: {reason}")


def _how(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-code).name}"
    return f"was killed by signal {-code}"
