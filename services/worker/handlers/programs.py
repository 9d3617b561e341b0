"""Finds and kills the programs that a handler started, even those that left its process group.

A program leaves the group by starting a session of its own, and a daemon also lets its parent exit.
Only Linux can still trace those back to the handler. Elsewhere these functions do nothing.
"""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
_MAX_ZOMBIES = 100


def adopt_orphans() -> None:
    """Makes this process, and not init, the parent of any descendant whose own parent exits."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def reap_orphans() -> None:
    """Clears away adopted programs that have exited. Call it only while no handler is running.

    They look like a handler's own children, whose exit status a later run may still ask for. So
    nothing is reaped until there are so many that they must be orphans.
    """
    if sys.platform == "linux":
        with suppress(ChildProcessError):
            any_exited = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if any_exited and len(_children(os.getpid())) > _MAX_ZOMBIES:
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass


def kill_programs(handler_pid: int, since: float) -> None:
    """Kills what the process has started from that `monotonic` time on, with all descendants.

    Older programs are spared: an earlier run that succeeded may have meant to leave them running.
    The process itself is left suspended, so that it starts no more. The caller kills it.
    """
    if sys.platform == "linux":
        _signal(handler_pid, signal.SIGSTOP)
        after_boot = time.clock_gettime(time.CLOCK_BOOTTIME) - (time.monotonic() - since)
        first_tick = int(after_boot * os.sysconf("SC_CLK_TCK"))
        seen: set[int] = set()
        # The children of a killed program move to the handler's process, so it is looked at again.
        while found := set(_children(handler_pid)) - seen:
            seen |= found
            targets = [pid for pid in found if _start_tick(pid) >= first_tick]
            while targets:
                pid = targets.pop()
                _signal(pid, signal.SIGKILL)
                targets += _children(pid)


def has_programs(handler_pid: int) -> bool:
    return bool(_children(handler_pid))


def kill_group(pid: int) -> None:
    _signal(-pid, signal.SIGKILL)


def _signal(pid: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def _children(pid: int) -> list[int]:
    """psutil would read every process of the machine, which is too slow for the worker's loop."""
    children: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                children += map(
                    int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split()
                )
    return children


def _start_tick(pid: int) -> int:
    """When the process started, in clock ticks after boot: field 22 of its `stat` file."""
    try:
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])
    except OSError:
        return -1
