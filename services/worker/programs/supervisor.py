"""The small process that stands between a worker and one program.

A worker that crashes cannot clean up after itself. This process sees its socket close, kills the
program and removes the run's temporary folder. It imports little, because every run starts one.

The worker sends a line of JSON that describes the program, and later any byte to stop it. The
answers are lines too: `started PID`, and then `exited STATUS`; or only `failed REASON`.
"""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from math import inf
from typing import Any

from ..handlers.programs import adopt_orphans, kill_group

# Nothing announces that a process group has emptied, so it is looked at this often.
_POLL_SECONDS = 0.2
_KILL_WAIT_SECONDS = 5


def main(worker: socket.socket) -> None:
    with worker.makefile("rb") as lines:
        request = json.loads(lines.readline())
    try:
        _supervise(request, worker)
    except ConnectionError:
        shutil.rmtree(request["scratch"], ignore_errors=True)


def _supervise(request: dict[str, Any], worker: socket.socket) -> None:
    adopt_orphans()
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # A worker that a shell put in the background ignores SIGINT. The program must not.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        program = subprocess.Popen(
            request["argv"], cwd=request["cwd"], env=request["env"], process_group=0
        )
    except (OSError, ValueError) as error:
        worker.sendall(f"failed {_reason(error)}\n".encode(errors="replace"))
        return
    status = None
    try:
        worker.sendall(b"started %d\n" % program.pid)
        status = _wait(program.pid, request, worker, woken)
    finally:
        if status != 0:
            _kill_everything(program.pid)
    worker.sendall(b"exited %d\n" % (-signal.SIGKILL if status is None else status))


def _wait(
    pid: int, request: dict[str, Any], worker: socket.socket, woken: socket.socket
) -> int | None:
    """The program's exit status, or None if it was stopped or the worker has gone.

    After a success it also waits for what the program put in the background, since that is a part
    of the work. A daemon leaves the process group, and is not waited for.
    """
    status, deadline, has_told = None, inf, False
    while time.monotonic() < deadline:
        status = _reap().get(pid, status)
        is_stopping = deadline < inf
        has_failed = bool(status) and not is_stopping
        if has_failed or (status is not None and not _signal_group(pid, 0)):
            return None if is_stopping else status
        readable, _, _ = select.select([worker, woken], [], [], _POLL_SECONDS)
        if woken in readable:
            woken.recv(4096)
        if worker in readable:
            if not worker.recv(4096):
                break
            if not is_stopping:
                deadline = time.monotonic() + request["grace_seconds"]
                _signal_group(pid, request["stop_signal"])
        elif status == 0 and not (readable or has_told or is_stopping):
            has_told = True
            print("ontick: waiting for what the program left in the background", flush=True)
    return None


def _reap() -> dict[int, int]:
    """The exit status of each child that has ended, adopted ones included."""
    statuses = {}
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return statuses


def _signal_group(group: int, number: int) -> bool:
    """Whether the group has any process that could be signalled."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _kill_everything(group: int) -> None:
    """Kills the group and every descendant that has left it, and waits until they are gone."""
    import psutil

    kill_group(group)
    killed: set[psutil.Process] = set()
    while found := set(psutil.Process().children(recursive=True)) - killed:
        killed |= found
        for process in found:
            with suppress(psutil.Error):
                process.kill()
    psutil.wait_procs(killed, timeout=_KILL_WAIT_SECONDS)


def _reason(error: OSError | ValueError) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


if __name__ == "__main__":
    with suppress(ConnectionError):
        main(socket.socket(fileno=int(sys.argv[1])))
