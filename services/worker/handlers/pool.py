"""Gives each task's run to a handler process, and stops it when told to."""

import asyncio
from collections import deque
from itertools import count
from time import monotonic

from .process import ForkServer
from .routing import OutputRouter
from .task_run import TaskRun
from .wire import ASYNC, SYNC, Answer

# An async run has a process to itself until this many are busy. Further runs share those.
MAX_ASYNC_PROCESSES = 16
# Waking a process costs as much as dozens of quick runs, so a burst of more async runs than this
# is handed out in batches of this size.
_BATCH_RUNS = 64
# How long a cancelled async handler has to clean up before its process is killed.
CANCEL_GRACE_SECONDS = 5
IDLE_SECONDS = 60
# A few processes finish a burst of quick sync runs sooner than one new process for each run would.
# So the pool does not grow while this many processes have begun a run in the last _RECENT_SECONDS.
_ENOUGH_RECENT = 4
_RECENT_SECONDS = 0.01


class _PoolMember:
    """A handler process and the runs in it."""

    def __init__(self, pool: "ProcessPool") -> None:
        self.runs: dict[int, TaskRun] = {}
        # When it last began a run or became idle.
        self.since = monotonic()
        self._pool = pool
        self._retired = False
        self._why_killed: str | None = None
        self._router = OutputRouter(self.runs)
        self.process = pool.server.fork(pool.mode, self._answered, self._ended, self._route)

    def start(self, run: TaskRun) -> None:
        run.stop_in_process, run.started_at = self.stop, monotonic()
        self._router.expect(run, self.process.pid)
        self.runs[run.call.token] = run
        self.process.send(run.call)

    def stop(self, run: TaskRun) -> None:
        self.process.include_programs(since=run.started_at)
        # The process is never used again: even a handler that heeds the cancel may leave a thread
        # or a program running.
        self.retire()
        if self._pool.mode == SYNC:
            self.process.kill()
        else:
            self.process.send(run.call.token)
            asyncio.get_running_loop().call_later(
                CANCEL_GRACE_SECONDS, self._kill_if_still_running, run
            )

    def retire(self) -> None:
        """Gives the process no more runs, and kills it once it has none."""
        self._retired = True
        self._pool.remove(self)
        if not self.runs:
            self.process.kill()

    def _kill_if_still_running(self, run: TaskRun) -> None:
        if run.call.token in self.runs:
            self._why_killed = f"was killed to stop run {run.call.run_id}, which shared it"
            self.process.kill()

    def _route(self, token: int | None, data: bytes) -> None:
        self._router.route(token, data)
        # A flood makes the process wait for its pipe, so no other run should have to share it.
        if self.process.output.has_flooded and self._pool.mode == ASYNC and self.runs:
            self.retire()

    def _answered(self, answers: list[Answer]) -> None:
        for answer in answers:
            run = self.runs.pop(answer.token)
            if answer.error is None:
                run.succeed(answer.row_count, answer.output)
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
        runs = list(self.runs.values())
        self.runs.clear()
        for run in runs:
            run.fail(f"The handler's process {self._why_killed or how + shared}")


class ProcessPool:
    mode: bytes

    def __init__(self, server: ForkServer) -> None:
        self.server = server
        self._members: list[_PoolMember] = []
        self._idle: list[_PoolMember] = []

    def submit(self, run: TaskRun) -> None:
        raise NotImplementedError

    def warm(self) -> None:
        self.release(self._add())

    def release(self, member: _PoolMember) -> None:
        member.since = monotonic()
        self._idle.append(member)

    def remove(self, member: _PoolMember) -> None:
        for members in (self._members, self._idle):
            if member in members:
                members.remove(member)

    def trim(self) -> None:
        for member in self._idle[:-1]:
            if member.since < monotonic() - IDLE_SECONDS:
                member.retire()

    def _add(self) -> _PoolMember:
        self._members.append(_PoolMember(self))
        return self._members[-1]

    def _add_for(self, runs: list[TaskRun]) -> _PoolMember | None:
        try:
            return self._add()
        except OSError as error:
            for run in runs:
                run.fail(f"Cannot start a process for the handler: {error.strerror}")
            return None


class AsyncPool(ProcessPool):
    mode = ASYNC

    def __init__(self, server: ForkServer) -> None:
        super().__init__(server)
        self._turns = count()
        self._burst: list[TaskRun] = []

    def submit(self, run: TaskRun) -> None:
        if not self._burst:
            asyncio.get_running_loop().call_soon(self._distribute)
        self._burst.append(run)

    def _distribute(self) -> None:
        runs, self._burst = [run for run in self._burst if not run.stopping], []
        size = _BATCH_RUNS if len(runs) > _BATCH_RUNS else 1
        for start in range(0, len(runs), size):
            batch = runs[start : start + size]
            if self._idle:
                member: _PoolMember | None = self._idle.pop()
            elif len(self._members) < MAX_ASYNC_PROCESSES:
                member = self._add_for(batch)
            else:
                member = self._members[next(self._turns) % MAX_ASYNC_PROCESSES]
            if member:
                for run in batch:
                    member.start(run)


class SyncPool(ProcessPool):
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

    def release(self, member: _PoolMember) -> None:
        if run := self._next():
            member.since = monotonic()
            member.start(run)
        else:
            super().release(member)

    def _next(self) -> TaskRun | None:
        while self._waiting:
            if not (run := self._waiting.popleft()).stopping:
                return run
        return None

    def _grow(self) -> None:
        cutoff = monotonic() - _RECENT_SECONDS
        recent = sum(
            member.since > cutoff or member.process.pid is None for member in self._members
        )
        for _ in range(_ENOUGH_RECENT - recent):
            if (run := self._next()) and (member := self._add_for([run])):
                member.start(run)
        self._growing = bool(self._waiting)
        if self._growing:
            asyncio.get_running_loop().call_later(_RECENT_SECONDS, self._grow)
