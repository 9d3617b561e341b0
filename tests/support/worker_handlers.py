"""Handlers, well and badly behaved. Tests copy this file into a worker's folder."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import ontick


def both(function):
    """Registers NAME, and async_NAME, which does the same without ever yielding to its loop."""

    async def blocking(run):
        return function(run)

    ontick.task(f"async_{function.__name__}")(blocking)
    return ontick.task(function.__name__)(function)


def announce(run, pid=None):
    Path(run.params["pid_file"]).write_text(str(pid or os.getpid()))


@both
def give(run):
    return run.params.get("value")


@both
def describe(run):
    Path("context").write_text(repr(run))


@both
def tally(run):
    with open("tally", "a") as file:
        file.write(f"{run.run_id}\n")


@both
def nap(run):
    time.sleep(run.params["seconds"])


@both
def pid(run):
    return os.getpid()


@both
def throw(run):
    raise ValueError(run.params.get("text", "bad \ud800 row\0") * run.params.get("times", 1))


@both
def leave(run):
    sys.exit(3)


@both
def vanish(run):
    os._exit(7)


@both
def crash(run):
    os.kill(os.getpid(), signal.SIGSEGV)


@both
def hold(run):
    """Until the file `release` exists."""
    announce(run)
    while not Path("release").exists():
        time.sleep(0.02)
    return 1


@both
def spin(run):
    """In C, holding the interpreter's lock."""
    announce(run)
    re.match(r"(a+)+$", "a" * 80 + "b")


@both
def delegate(run):
    program = subprocess.Popen(["sleep", "600"])
    announce(run, program.pid)
    program.wait()


@ontick.task("detach")
def detach(run):
    """Starts a program in a new session. A daemon's parent exits, and leaves it an orphan."""
    script = 'sleep 600 & echo $! > "$0"; ' + ("" if run.params.get("daemon") else "wait")
    shell = subprocess.Popen(
        ["sh", "-c", script, run.params["pid_file"]], start_new_session=True, env={}
    )
    shell.wait()
    time.sleep(run.params.get("seconds", 0))
    return os.getpid()


@ontick.task("async_detach")
async def async_detach(run):
    await asyncio.to_thread(detach, run)


@ontick.task("litter")
def litter(run):
    """Leaves behind 120 programs that exit at once."""
    subprocess.run("for n in $(seq 120); do (true &); done", shell=True, check=True)
    return os.getpid()


@ontick.task("polite")
async def polite(run):
    try:
        announce(run)
        while not Path("release").exists():
            await asyncio.sleep(0.02)
    finally:
        Path("cleaned").touch()


@ontick.task("stubborn")
async def stubborn(run):
    announce(run)
    while True:
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(600)
