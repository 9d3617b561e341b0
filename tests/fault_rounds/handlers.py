"""The handlers that the harness's workers import. Each execution leaves a mark, before all else."""

import asyncio
import os
import secrets
import time
from pathlib import Path

import ontick

# This module is imported by a child of the worker.
WORKER_PID = os.getppid()


def mark(run):
    """The token goes back as the row count, which ties a recorded outcome to one execution."""
    token = secrets.randbits(40)
    with open("marks", "a") as file:
        file.write(f"{run.run_id} {run.attempt} {WORKER_PID} {token}\n")
    if token % 100 < run.params.get("fail_percent", 0):
        raise RuntimeError("this handler fails now and then")
    return token


@ontick.task("sync")
def blocking(run):
    token = mark(run)
    time.sleep(run.params["seconds"])
    return token


@ontick.task("async")
async def yielding(run):
    token = mark(run)
    await asyncio.sleep(run.params["seconds"])
    return token


@ontick.task("gate")
async def gate(run):
    token = mark(run)
    while not Path("open").exists():
        await asyncio.sleep(0.5)
    return token
