"""Everyday work at default settings: one worker with its 10 slots, and logs on.

    python -m benchmarks.everyday --work sync duckdb [--n 3000] [--release-1]

This quick form prints the rate, and the CPU time of each run by process. It uses the servers that
ONTICK_TEST_STACK names, if that is set. `python -m benchmarks everyday` sets the peers beside it.
"""

import argparse
import asyncio
import sys
from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from support.stack import new_database

from . import rig, top_of_hour
from .peers.environments import RELEASE_1, python_of_release
from .peers.programs.shapes import deep, wide
from .top_of_hour import Burst

SLOTS = 10
# Enough to load the drivers and to start a process for each slot, as a worker's first runs do.
WARM_UP_RUNS = 30
# Release 1 has no outputs, so a handler tells what its clock read through its row count.
HANDLERS = """
import time
import ontick

@ontick.task("empty")
def empty(run):
    pass

@ontick.task("stamp")
def stamp(run):
    return time.time_ns() // 1000

@ontick.task("sleep")
def sleep(run):
    began = round(time.monotonic() * 1e4)
    time.sleep(0.1)
    took = round(time.monotonic() * 1e4) - began
    return began * 10**6 + took
"""


class Measured(NamedTuple):
    n: int
    burst: Burst
    row_counts: list[int]

    @property
    def rate(self):
        return self.n / self.burst.seconds

    @property
    def hop(self):
        """Seconds from the first line of one `stamp` handler to that of the next."""
        return (max(self.row_counts) - min(self.row_counts)) / (self.n - 1) / 1e6

    @property
    def busy(self):
        """The share of the slots' time in `sleep` handlers, from first start to last end."""
        spans = [divmod(count, 10**6) for count in self.row_counts]
        whole = max(began + took for began, took in spans) - min(began for began, _ in spans)
        return sum(took for _, took in spans) / (SLOTS * whole)


def task(handler):
    return {"kind": "task", "handler": handler}


def query(connection):
    return {"kind": "query", "connection": connection, "sql": "select 1"}


def side_by_side(job, names):
    return [{"id": name, **job} for name in names], names


def followers(job, names):
    jobs = [{"id": name, "after_any": after, **job} for name, after in deep(names).items()]
    return jobs, names[:1]


def pipeline(shape, job, names):
    steps = [{"id": name, "needs": needs, **job} for name, needs in shape(names).items()]
    return [*steps, {"id": "all", "kind": "pipeline", "steps": names}], ["all"]


class Work(NamedTuple):
    n: int
    job: dict
    # Gives the jobs to store, and the ids of those to run.
    arrange: Callable = side_by_side


WORKS = {
    "sync": Work(3000, task("empty")),
    "duckdb": Work(3000, query("duckdb")),
    "postgres": Work(3000, query("postgres")),
    "sleep": Work(600, task("sleep")),
    "chain": Work(200, task("stamp"), followers),
    "pipeline": Work(200, task("stamp"), partial(pipeline, deep)),
    "deep": Work(1000, task("stamp"), partial(pipeline, deep)),
    "wide": Work(1000, task("stamp"), partial(pipeline, wide)),
}


@contextmanager
def serving(servers, *worker_flags, python=sys.executable):
    """A stack whose scheduler, projector and worker are of the ontick that `python` has."""
    with new_database(servers.database_url) as warehouse, rig.stack_on(servers) as stack:
        (stack.dir / "everyday.py").write_text(HANDLERS)
        (stack.dir / "ontick.toml").write_text(
            '[connections.duckdb]\nurl = "duckdb:///warehouse.duckdb"\n'
            f'[connections.postgres]\nurl = "{warehouse}"\n'
        )
        worker = ["worker", "--import", "everyday", *worker_flags]
        for arguments in (["serve", "scheduler"], ["serve", "projector"], worker):
            stack.start(*arguments, program=[python, "-m", "ontick"])
        yield stack


async def store(client, jobs):
    await rig.send_all(client, ({"type": "job.put", "job": job} for job in jobs))


def run_command(job_id, org="default"):
    return {"type": "job.run", "org": org, "job_id": job_id}


async def run_all(stack, client, commands, n=None):
    """Times one batch of commands, which make n runs or else one each."""
    send = partial(rig.send_all, client, commands)
    return await top_of_hour.time_burst(stack, n or len(commands), send=send)


async def measure(servers, name, n=None, *, python=sys.executable, by_cron=False):
    """The runs are asked for in one batch of commands, or `by_cron` are due at a coming minute."""
    work = WORKS[name]
    n = n or work.n
    with serving(servers, python=python) as stack:
        await rig.until_count(stack, "workers", 1)
        async with stack.client() as client:
            warm_up, first = side_by_side(work.job, [f"warm-{i}" for i in range(WARM_UP_RUNS)])
            await store(client, warm_up)
            await run_all(stack, client, list(map(run_command, first)))
            jobs, first = work.arrange(work.job, [f"job-{number}" for number in range(n)])
            due, cron = top_of_hour.coming_minute(n)
            await store(client, [job | {"cron": cron} for job in jobs] if by_cron else jobs)
            await rig.until_count(stack, "jobs", WARM_UP_RUNS + len(jobs))
            if by_cron:
                burst = await top_of_hour.time_burst(stack, n, due=due)
            else:
                burst = await run_all(stack, client, map(run_command, first), len(jobs))
        rows = await stack.sql(
            "select job_id, status, row_count from ontick.runs where job_id like 'job-%'"
        )
    succeeded = {job_id for job_id, status, _ in rows if status == "succeeded"}
    if len(rows) != n or len(succeeded) != n:
        raise RuntimeError(f"{len(rows):,} runs, and {len(succeeded):,} of {n:,} jobs succeeded")
    return Measured(n, burst, [row["row_count"] for row in rows])


def describe(name, found):
    text = top_of_hour.describe(found.burst, found.n)
    if name == "sleep":
        return f"slots busy {found.busy:.1%}; {text}"
    if name in ("chain", "pipeline", "deep"):
        return f"{found.hop * 1000:.1f} ms a hop; {text}"
    return text


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", nargs="+", choices=WORKS, default=["sync"])
    parser.add_argument("--n", type=int, help="runs (default: from 200 to 3,000, by the work)")
    parser.add_argument("--by-cron", action="store_true", help="wait for a minute, not a command")
    parser.add_argument("--release-1", action="store_true", help="measure that, not this tree")
    args = parser.parse_args()
    python = python_of_release(RELEASE_1) if args.release_1 else sys.executable
    with rig.any_servers() as servers:
        for name in args.work:
            found = await measure(servers, name, args.n, python=python, by_cron=args.by_cron)
            print(f"{name}: {describe(name, found)}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
