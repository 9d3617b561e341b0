"""Gives each task's run to a handler process, and stops it when told to."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from itertools import count
from time import monotonic

from ....events.work import Update, clip
from .process import ForkServer
from .wire import ASYNC, SYNC, Answer, Call

log = logging.getLogger(__name__)

# An async run has a process to itself until this many are busy. More share them.
MAX_ASYNC_PROCESSES = 16
# Waking a process costs as much as dozens of quick runs, so a larger burst goes in such shares.
_SHARE = 64
# How long a cancelled async handler has to clean up before its process is killed.
CANCEL_GRACE_SECONDS = 5
IDLE_SECONDS = 60
# A burst of quick sync runs is soonest done by a few processes in turn. So no process is added
# while this many have begun a run within the last moment.
_ENOUGH_FRESH = 4
_MOMENT_SECONDS = 0.01


class TaskRun:
    __slots__ = ("call", "host", "report", "stopping")

    def __init__(self, call: Call, report: Callable[[Update], None]) -> None:
        self.call = call
        self.report = report
        self.host: _Host | None = None
        self.stopping = False

    def stop(self) -> None:
        if self.stopping:
            return
        self.stopping = True
        if self.host is None:
            self.fail("")
        else:
            self.host.stop(self)

    def fail(self, reason: str, traceback: str | None = None) -> None:
        call = self.call
        if self.stopping:
            self.report(Update(call.run_id, call.attempt, "stopped"))
            return
        details = {"org": call.org, "job_id": call.job_id, "run_id": call.run_id}
        log.warning("task failed: %s", traceback or reason, extra=details)
        self.report(Update(call.run_id, call.attempt, "failed", error=clip(reason)))


class _Host:
    """A handler process and the runs in it."""

    def __init__(self, pool: "Pool") -> None:
        self.runs: dict[int, TaskRun] = {}
        self.since = monotonic()
        self._pool = pool
        self._retired = False
        self._why_killed: str | None = None
        self.process = pool.server.fork(pool.mode, self._answered, self._ended)

    def start(self, run: TaskRun) -> None:
        run.host = self
        self.runs[run.call.token] = run
        self.process.send(run.call)

    def stop(self, run: TaskRun) -> None:
        # Even a handler that heeds the cancel may leave a thread or a program running.
        self.retire()
        if self._pool.mode == SYNC:
            self.process.kill()
        else:
            self.process.send(run.call.token)
            asyncio.get_running_loop().call_later(CANCEL_GRACE_SECONDS, self._insist, run)

    def retire(self) -> None:
        """It takes no more runs, and is killed once it has none."""
        self._retired = True
        self._pool.remove(self)
        if not self.runs:
            self.process.kill()

    def _insist(self, run: TaskRun) -> None:
        if run.call.token in self.runs:
            self._why_killed = f"was killed to stop run {run.call.run_id}, which shared it"
            self.process.kill()

    def _answered(self, answers: list[Answer]) -> None:
        for answer in answers:
            run = self.runs.pop(answer.token)
            if answer.error is None:
                run.report(Update(run.call.run_id, run.call.attempt, "succeeded", answer.row_count))
            else:
                run.fail(answer.error, answer.traceback)
        if self.runs:
            return
        if self._retired:
            self.process.kill()
        else:
            self._pool.release(self)

    def _ended(self, how: str) -> None:
        self._pool.remove(self)
        shared = f" while it held {len(self.runs)} runs" if len(self.runs) > 1 else ""
        runs, self.runs = self.runs, {}
        for run in runs.values():
            run.fail(f"The handler's process {self._why_killed or how + shared}")


class Pool:
    mode: bytes

    def __init__(self, server: ForkServer) -> None:
        self.server = server
        self._hosts: list[_Host] = []
        self._idle: list[_Host] = []

    def submit(self, run: TaskRun) -> None:
        raise NotImplementedError

    def warm(self) -> None:
        self.release(self._add())

    def release(self, host: _Host) -> None:
        host.since = monotonic()
        self._idle.append(host)

    def remove(self, host: _Host) -> None:
        for hosts in (self._hosts, self._idle):
            if host in hosts:
                hosts.remove(host)

    def trim(self) -> None:
        for host in self._idle[:-1]:
            if host.since < monotonic() - IDLE_SECONDS:
                host.retire()

    def _add(self) -> _Host:
        self._hosts.append(_Host(self))
        return self._hosts[-1]

    def _add_for(self, runs: list[TaskRun]) -> _Host | None:
        try:
            return self._add()
        except OSError as error:
            for run in runs:
                run.fail(f"Cannot start a process for the handler: {error.strerror}")
            return None


class AsyncPool(Pool):
    mode = ASYNC

    def __init__(self, server: ForkServer) -> None:
        super().__init__(server)
        self._turns = count()
        self._burst: list[TaskRun] = []

    def submit(self, run: TaskRun) -> None:
        if not self._burst:
            asyncio.get_running_loop().call_soon(self._share_out)
        self._burst.append(run)

    def _share_out(self) -> None:
        runs, self._burst = [run for run in self._burst if not run.stopping], []
        size = _SHARE if len(runs) > _SHARE else 1
        for start in range(0, len(runs), size):
            share = runs[start : start + size]
            if self._idle:
                host: _Host | None = self._idle.pop()
            elif len(self._hosts) < MAX_ASYNC_PROCESSES:
                host = self._add_for(share)
            else:
                host = self._hosts[next(self._turns) % MAX_ASYNC_PROCESSES]
            if host:
                for run in share:
                    host.start(run)


class SyncPool(Pool):
    mode = SYNC

    def __init__(self, server: ForkServer) -> None:
        super().__init__(server)
        self._waiting: deque[TaskRun] = deque()
        self._growing = False

    def submit(self, run: TaskRun) -> None:
        self._waiting.append(run)
        if self._idle:
            self.release(self._idle.pop())
        elif not self._growing:
            self._growing = True
            asyncio.get_running_loop().call_soon(self._grow)

    def release(self, host: _Host) -> None:
        if run := self._next():
            host.since = monotonic()
            host.start(run)
        else:
            super().release(host)

    def _next(self) -> TaskRun | None:
        while self._waiting:
            if not (run := self._waiting.popleft()).stopping:
                return run
        return None

    def _grow(self) -> None:
        lately = monotonic() - _MOMENT_SECONDS
        fresh = sum(host.since > lately or host.process.pid is None for host in self._hosts)
        for _ in range(_ENOUGH_FRESH - fresh):
            if (run := self._next()) and (host := self._add_for([run])):
                host.start(run)
        self._growing = bool(self._waiting)
        if self._growing:
            asyncio.get_running_loop().call_later(_MOMENT_SECONDS, self._grow)
