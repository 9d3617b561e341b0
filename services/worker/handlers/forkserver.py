"""The program that imports users' modules once, then forks a handler process on each request.

It runs no handler itself, so it always notices when the worker dies, and then kills its children.
"""

import gc
import os
import select
import signal
import socket
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from inspect import iscoroutinefunction
from pathlib import Path
from typing import NoReturn

from ..tasks import HANDLERS
from . import capture
from .child import serve_async, serve_sync
from .programs import adopt_orphans, kill_group
from .wire import ASYNC, Exited, Forked, Loaded, LoadFailed, frame


def main(control: socket.socket, modules: list[str]) -> None:
    control.set_inheritable(False)
    capture.install()
    sys.path.insert(0, os.getcwd())
    for module in modules:
        if reason := _load(module):
            control.sendall(frame(LoadFailed(f"cannot import {module}: {reason}")))
            return
    kinds = {name: iscoroutinefunction(handler) for name, handler in HANDLERS.items()}
    control.sendall(frame(Loaded(kinds)))
    # Without this, each child's first garbage collection would write to, and so copy, every page of
    # memory that it shares with this process.
    gc.freeze()
    _ForkLoop(control).serve()


def _load(module: str) -> str | None:
    if module.endswith(".py"):
        path = Path(module).resolve()
        if not path.is_file():
            return "no such file"
        sys.path.insert(0, str(path.parent))
        module = path.stem
    try:
        import_module(module)
    except BaseException as error:
        reason = "".join(traceback.format_exception_only(error)).strip()
        theirs = [
            place for place in traceback.extract_tb(error.__traceback__) if place.name == "<module>"
        ]
        return f"{reason} ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else reason
    return None


class _ForkLoop:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._children: set[int] = set()
        self._woken, self._waker = socket.socketpair()

    def serve(self) -> None:
        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        try:
            while True:
                readable, _, _ = select.select([self._control, self._woken], [], [])
                if self._woken in readable:
                    self._woken.recv(4096)
                    self._reap()
                if self._control in readable:
                    mode, descriptors, _, _ = socket.recv_fds(self._control, 1, 2)
                    if not mode:
                        return
                    with socket.socket(fileno=descriptors[0]) as connection:
                        self._fork(mode, connection, descriptors[1])
                    os.close(descriptors[1])
        finally:
            for pid in self._children:
                kill_group(pid)
            for pid in self._children:
                os.waitpid(pid, 0)

    def _fork(self, mode: bytes, connection: socket.socket, pipe: int) -> None:
        pid = os.fork()
        if pid == 0:
            self._become_child(mode, connection, pipe)
        # The child gets its own process group, so that one signal also reaches the programs that
        # its handler starts. Both processes set it, since either may run first.
        with suppress(OSError):
            os.setpgid(pid, pid)
        self._children.add(pid)
        self._control.sendall(frame(Forked(pid)))

    def _become_child(self, mode: bytes, connection: socket.socket, pipe: int) -> NoReturn:
        try:
            os.setpgid(0, 0)
            adopt_orphans()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (self._control, self._woken, self._waker):
                inherited.close()
            connection.set_inheritable(False)
            capture.redirect(pipe)
            (serve_async if mode == ASYNC else serve_sync)(connection)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _reap(self) -> None:
        for pid in list(self._children):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                self._children.remove(pid)
                kill_group(pid)
                self._control.sendall(frame(Exited(pid, os.waitstatus_to_exitcode(status))))


if __name__ == "__main__":
    with suppress(ConnectionError):
        main(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
    # A thread that a module started must not keep this process alive.
    os._exit(0)
