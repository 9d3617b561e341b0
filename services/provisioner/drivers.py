"""The two ways to start and stop an elastic agent. Doing either twice is harmless."""

import asyncio
import hashlib
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from time import monotonic
from typing import Protocol

import psutil

from ...infra.errors import OntickError
from ...infra.paths import default_data_dir
from ...infra.settings import ElasticAgent, Settings

_POLL_SECONDS = 0.05
# After a second SIGTERM a worker waits 10 s for its runs to stop, and 5 s for its last reports.
_FORCED_STOP_SECONDS = 20


class Driver(Protocol):
    """Both raise OntickError or OSError if they fail."""

    async def start(self) -> None: ...

    async def stop(self) -> None: ...

    async def close(self, hurry: asyncio.Event) -> None:
        """The provisioner is shutting down."""


def driver_for(settings: Settings, org: str, agent: str) -> Driver | None:
    config = settings.elastic_agent(org, agent)
    if config is None:
        return None
    kind = CommandDriver if config.driver == "command" else ProcessDriver
    return kind(settings, org, agent, config)


class CommandDriver:
    """Runs the operator's programs, which must themselves be safe to repeat."""

    def __init__(self, settings: Settings, org: str, agent: str, config: ElasticAgent) -> None:
        self._settings = settings
        self._org = org
        self._agent = agent
        self._config = config

    async def start(self) -> None:
        await self._run(self._config.start)

    async def stop(self) -> None:
        await self._run(self._config.stop)

    async def close(self, hurry: asyncio.Event) -> None:
        """Does nothing: the workers that the commands started outlive the provisioner."""

    async def _run(self, template: tuple[str, ...]) -> None:
        words = [w.replace("{org}", self._org).replace("{agent}", self._agent) for w in template]
        # Output goes to a file. A pipe would stay open while anything that the command started ran.
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                words,
                cwd=self._settings.base_dir,
                env=_environment(self._settings, self._org, self._agent),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            deadline = monotonic() + self._config.timeout_seconds
            try:
                while process.poll() is None:
                    if monotonic() > deadline:
                        limit = self._config.timeout_seconds
                        raise OntickError(f"{words[0]} did not finish in {limit:g} s")
                    await asyncio.sleep(_POLL_SECONDS)
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            if process.returncode:
                output.seek(max(0, output.seek(0, os.SEEK_END) - 500))
                tail = " ".join(output.read().decode(errors="replace").split())
                raise OntickError(f"{words[0]} exited with status {process.returncode}: {tail}")


class ProcessDriver:
    """Runs `ontick worker` on this machine. A pid file lets the next provisioner here adopt it."""

    def __init__(self, settings: Settings, org: str, agent: str, config: ElasticAgent) -> None:
        self._settings = settings
        self._org = org
        self._agent = agent
        self._config = config
        self._child: subprocess.Popen[bytes] | None = None
        identity = "/".join((settings.kafka, settings.prefix, org, agent))
        name = hashlib.sha256(identity.encode()).hexdigest()[:32]
        self._pid_file = default_data_dir() / "agents" / f"{name}.pid"
        self._worker: psutil.Process | None = None

    async def start(self) -> None:
        if self._find():
            return
        self._pid_file.parent.mkdir(parents=True, exist_ok=True)
        flags = [f"--org={self._org}", f"--agent={self._agent}", *self._config.args]
        # The worker gets its own session. Otherwise Ctrl-C would reach it as well as our SIGTERM,
        # and a second signal makes it stop its runs instead of draining.
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "ontick", "worker", *flags],
            cwd=self._settings.base_dir,
            env=_environment(self._settings, self._org, self._agent),
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._worker = psutil.Process(self._child.pid)
        self._pid_file.write_text(_pid_record(self._worker))

    async def stop(self) -> None:
        await self._end(asyncio.Event())

    async def close(self, hurry: asyncio.Event) -> None:
        """Drains and stops the worker, if this provisioner started or adopted one."""
        if self._alive():
            await self._end(hurry)

    async def _end(self, hurry: asyncio.Event) -> None:
        if not self._find():
            self._pid_file.unlink(missing_ok=True)
            return
        assert self._worker
        # The pid file is removed first, so that no provisioner adopts a worker that is exiting.
        with suppress(FileNotFoundError):
            if self._pid_file.read_text() == _pid_record(self._worker):
                self._pid_file.unlink()
        never = asyncio.Event()
        for number, seconds, cut_short in (
            (signal.SIGTERM, self._config.timeout_seconds, hurry),
            (signal.SIGTERM, _FORCED_STOP_SECONDS, never),
            (signal.SIGKILL, _FORCED_STOP_SECONDS, never),
        ):
            with suppress(psutil.NoSuchProcess):
                self._worker.send_signal(number)
            deadline = monotonic() + seconds
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                if not self._alive():
                    return
                if monotonic() > deadline or cut_short.is_set():
                    break

    def _find(self) -> bool:
        if not self._alive():
            with suppress(FileNotFoundError, ValueError, psutil.Error):
                record = self._pid_file.read_text()
                process = psutil.Process(int(record.partition(" ")[0]))
                if _pid_record(process) == record:
                    self._worker = process
        return self._alive()

    def _alive(self) -> bool:
        if self._child:
            self._child.poll()
        with suppress(psutil.NoSuchProcess):
            worker = self._worker
            return bool(worker and worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE)
        return False


def _pid_record(process: psutil.Process) -> str:
    """The pid with its start time, so that another program that reuses the pid is not signalled."""
    return f"{process.pid} {process.create_time():.2f}"


def _environment(settings: Settings, org: str, agent: str) -> dict[str, str]:
    ours = {
        "ONTICK_KAFKA": settings.kafka,
        "ONTICK_PREFIX": settings.prefix,
        "ONTICK_ORG": org,
        "ONTICK_AGENT": agent,
    }
    return os.environ | ours | ({"ONTICK_CONFIG": str(settings.config)} if settings.config else {})
