"""Handlers that write in every way. Tests copy this file into a worker's folder."""

import asyncio
import ctypes
import io
import itertools
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from urllib.parse import quote_plus

import ontick

log = logging.getLogger("etl")
audit = logging.getLogger("audit")
audit.addHandler(logging.StreamHandler())
POOL = ThreadPoolExecutor(1)
OUTPUTS = {"nan": {"a": [float("nan")]}, "date": {"a": date.min}, "key": {1: 2}}


@ontick.task("chatty")
def chatty(run):
    print("out")
    print("err", file=sys.stderr)
    log.debug("hidden")
    log.info("info")
    audit.warning("once")
    ctypes.CDLL(None).printf(b"from C\n")
    subprocess.run(["echo", "from a program"], check=True)
    sys.stdout.buffer.write(b"\xff\x00 bytes\r\n")
    print("unfinished", end="")
    return {}["id"]


@ontick.task("shares")
async def shares(run):
    print(run.run_id, end=" ")
    Path(run.run_id).touch()
    while not Path("release").exists():
        await asyncio.sleep(0.05)
    print("began")
    await asyncio.create_task(asyncio.to_thread(log.info, run.run_id))
    await asyncio.wrap_future(POOL.submit(print, run.run_id, "pool"))
    thread = threading.Thread(target=print, args=[run.run_id, "thread"])
    thread.start()
    thread.join()


@ontick.task("unmarked")
async def unmarked(run):
    os.write(1, f"whose? {run.secret('key')}\n".encode())


@ontick.task("rewraps")
def rewraps(run):
    print("first")
    sys.stdout = io.TextIOWrapper(sys.stdout.detach())
    sys.stderr = io.StringIO()
    print("buffered")


@ontick.task("dies")
def dies(run):
    print("last words", end="")
    os.kill(os.getpid(), signal.SIGKILL)


@ontick.task("floods")
def floods(run):
    for number in itertools.count():
        sys.stdout.write(f"{number:099}\n" * 40)
        if number == 600:
            Path("flooded").touch()


@ontick.task("leaks")
def leaks(run):
    key = run.secret("key")
    for character in key:
        print(character, end="", flush=True)
        time.sleep(0.005)
    print("", quote_plus(key), run.secret("pem"))
    raise ValueError("x" * 8170 + key)


@ontick.task("returns")
def returns(run):
    if "secret" in run.params:
        return {"url": f"https://host/?key={quote_plus(run.secret(run.params['secret']))}"}
    if "bad" in run.params:
        return OUTPUTS[run.params["bad"]]
    if "say" in run.params:
        print(run.params["say"])
    return {"params": run.params, "inputs": run.inputs}


@ontick.task("connects")
def connects(run):
    database = run.connect(run.params["name"])
    database.execute("create table made as select 7 as n")
    return database.execute("select n from made").fetchone()[0]
