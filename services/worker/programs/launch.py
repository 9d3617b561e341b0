"""Starts a program under a supervisor, copies its output to the log, and waits for its end."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from ....events.jobs import CommandJob, DbtJob
from ..databases.connections import adapter_for
from ..execution import Execution, RunFailed
from ..handlers.programs import kill_group
from . import supervisor

# How long a program has, from the signal that asks it to stop, until it is killed.
GRACE_SECONDS = 10.0
_POLL_SECONDS = 0.1
_READ_BYTES = 64 * 1024
# A program that prints without end must not take the worker's time from its other runs.
_PAUSE_SECONDS_A_BYTE = 0.01 / _READ_BYTES
# The most that a pipe holds on Linux, unless root has raised the limit.
_MAX_PIPE_BYTES = 1024 * 1024


def run_program(
    execution: Execution[CommandJob | DbtJob],
    argv: Sequence[str],
    cwd: Path,
    env: dict[str, str],
    scratch: str,
    stop_signal: signal.Signals = signal.SIGTERM,
) -> int:
    """The exit status, which is minus the signal if one ended the program. Raises Stopped.

    `scratch` is the run's temporary folder, which the supervisor removes if the worker crashes.
    """
    if not cwd.is_dir():
        raise RunFailed(f"Cannot start the program: there is no folder {cwd}")
    request = {"argv": argv, "cwd": str(cwd), "env": env, "scratch": scratch}
    stopping = {"stop_signal": stop_signal, "grace_seconds": GRACE_SECONDS}
    with _turn_on_database(execution):
        execution.stop.check()
        answers = _supervise(execution, json.dumps(request | stopping))
        if "started" in answers and "exited" not in answers:
            kill_group(int(answers["started"]))
    status = int(answers["exited"]) if "exited" in answers else None
    if status != 0:
        execution.stop.check()
    if "failed" in answers:
        raise RunFailed(f"Cannot start the program: {answers['failed']}")
    if status is None:
        raise RunFailed("The process that supervised the program was killed", in_doubt=True)
    return status


def describe_failure(execution: Execution[CommandJob | DbtJob], program: str, status: int) -> str:
    """How the program ended, and the last lines that it printed."""
    if status < 0:
        how = f"was killed by signal {-status} ({signal.strsignal(-status)})"
    else:
        how = f"exited with status {status}"
    lines = execution.log.last_lines()
    return f"{program} {how}:\n{lines}" if lines else f"{program} {how}, and printed nothing"


def _turn_on_database(execution: Execution[CommandJob | DbtJob]) -> AbstractContextManager[None]:
    name = execution.job.connection
    if name is None:
        return nullcontext()
    connection = execution.settings.connection(execution.org, name)
    lend = getattr(adapter_for(execution.org, name, connection), "lend", None)
    return lend(name, connection, execution) if lend else nullcontext()


def _supervise(execution: Execution[CommandJob | DbtJob], request: str) -> dict[str, str]:
    control, theirs = socket.socketpair()
    with control:
        with theirs:
            # It gets its own session, so that a signal to the worker's whole group spares it.
            process = subprocess.Popen(
                [sys.executable, "-S", "-P", "-m", supervisor.__name__, str(theirs.fileno())],
                env={"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUTF8": "1"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        assert process.stdout
        # The socket closes first, so that even after an error here the supervisor ends.
        with process, control:
            with suppress(ConnectionError):
                control.sendall(request.encode() + b"\n")
            answers = _follow(execution, control, process.stdout.fileno())
    execution.log.end_line()
    lines = (line.partition(" ") for line in answers.decode().splitlines())
    return {word: rest for word, _, rest in lines}


def _follow(execution: Execution[CommandJob | DbtJob], control: socket.socket, pipe: int) -> bytes:
    """Copies the output until the supervisor has ended, and returns all that it answered."""
    answers, has_asked_to_stop = b"", False
    # select() cannot watch a descriptor above 1023, and a busy worker has those.
    watched = select.poll()
    for descriptor in (control.fileno(), pipe):
        watched.register(descriptor, select.POLLIN)
    with suppress(ConnectionError):
        while True:
            ready = dict(watched.poll(_POLL_SECONDS * 1000))
            if pipe in ready:
                execution.log.write(data := os.read(pipe, _READ_BYTES))
                time.sleep(len(data) * _PAUSE_SECONDS_A_BYTE)
            if control.fileno() in ready:
                if not (data := control.recv(4096)):
                    break
                answers += data
            elif answers and execution.stop.requested and not has_asked_to_stop:
                has_asked_to_stop = True
                with suppress(ConnectionError):
                    control.sendall(b"\n")
    # A daemon may keep the pipe open for ever, so only what is already in it is read.
    os.set_blocking(pipe, False)
    with suppress(BlockingIOError):
        execution.log.write(os.read(pipe, _MAX_PIPE_BYTES))
    return answers
