"""Starts `ontick` processes by forking one that has already imported the libraries.

Imports are most of the CPU time that a short-lived service or command takes. A forked process has
its own session, folder, environment and output, and ends as any Python program does. The tests of
`ontick up` start every role in the ordinary way.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module

# None of them starts a thread on import, or makes anything that two processes must not share.
PRELOADED = (
    "aiokafka.admin",
    "aiosmtplib",
    "asyncpg",
    "croniter",
    "fastapi",
    "faust.app",
    "faust.transport.drivers.aiokafka",
    "httpx",
    "jinja2",
    "prometheus_client",
    "psutil",
    "psycopg",
    "rich.table",
    "sqlglot.dialects.duckdb",
    "sqlglot.dialects.postgres",
    "uvicorn",
    "uvloop",
    "yaml",
    "ontick.events.intake",
    "ontick.events.log",
    "ontick.infra.settings",
)
# The interpreter and the C library read these once, as they start.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_")


class ForkServer:
    """The tests' end. The server starts when it is first needed."""

    def __init__(self):
        self._lock = threading.Lock()
        self._process = self._control = None
        self._env = dict(os.environ)

    def popen(self, command, *, env, **options):
        """As subprocess.Popen, which it falls back on for anything that a fork cannot be."""
        is_python = command[0] == sys.executable and command[1] in ("-m", "-c")
        if not is_python or _read_at_start(env) != _read_at_start(self._env):
            return subprocess.Popen(command, env=env, **options)
        ours, theirs = socket.socketpair()
        with self._lock, theirs, open(os.devnull) as nothing:
            stdin = nothing if options["stdin"] == subprocess.DEVNULL else options["stdin"]
            files = [
                each.fileno() for each in (theirs, stdin, options["stdout"], options["stderr"])
            ]
            socket.send_fds(self._started(), [b"+"], [*files, *options.get("pass_fds", ())])
        ours.sendall(json.dumps([command[1:], str(options["cwd"]), env]).encode() + b"\n")
        return Forked(command, ours)

    def _started(self):
        if self._control is None:
            self._control, theirs = socket.socketpair()
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", __file__],
                    stdin=theirs,
                    stdout=subprocess.DEVNULL,
                    env=self._env,
                    start_new_session=True,
                )
        return self._control

    def close(self):
        if self._control:
            self._control.close()
            self._process.wait()


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


class Forked:
    """The part of Popen that the tests use. The channel gives the pid, and later the status."""

    def __init__(self, command, channel):
        self.args, self._channel = command, channel
        self._lock = threading.Lock()
        self.returncode = None
        self.pid = self._number()

    def _number(self):
        data = self._channel.recv(4, socket.MSG_WAITALL)
        assert data, "the fork server has ended: see the captured stderr"
        return int.from_bytes(data, signed=True)

    def poll(self):
        with self._lock:
            if self.returncode is None and _is_readable(self._channel):
                self.returncode = self._number()
                self._channel.close()
        return self.returncode

    def wait(self, timeout=None):
        started = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - started >= timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _is_readable(channel):
    poller = select.poll()
    poller.register(channel, select.POLLIN)
    return bool(poller.poll(0))


def _serve():
    """Forks a parent for each request. Returns only in that parent, with the request's files."""
    with socket.socket(fileno=os.dup(0)) as control:
        while files := socket.recv_fds(control, 1, 16)[1]:
            if os.fork() == 0:
                return files
            for file in files:
                os.close(file)
            _reap()
    _reap()
    os._exit(0)


def _reap():
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _fork_and_report(channel, files):
    """Returns in the child. The parent stays to tell the tests how it ended."""
    if pid := os.fork():
        for file in files:
            os.close(file)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with suppress(OSError):
            channel.sendall(status.to_bytes(4, signed=True))
        os._exit(0)
    # The pid is told only once it names a process group too.
    os.setsid()
    channel.sendall(os.getpid().to_bytes(4, signed=True))


def _main():
    gc.disable()
    for name in PRELOADED:
        import_module(name)
    # The collector would otherwise walk, and so copy, all of these in every child.
    gc.freeze()
    gc.enable()

    first, *files = _serve()
    with socket.socket(fileno=first) as channel, channel.makefile() as request:
        (flag, program, *arguments), cwd, env = json.loads(request.readline())
        _fork_and_report(channel, files)
    for number, file in enumerate(files[:3]):
        os.dup2(file, number)
        os.close(file)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.argv = [flag, *arguments]
    sys.path.insert(0, cwd)
    if flag == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(compile(program, "<string>", "exec"), {"__name__": "__main__"})


if __name__ == "__main__":
    _main()
