"""N stored schedules, all due at one minute: the time until every run is recorded as succeeded."""

import argparse
import asyncio
import math
import time
from datetime import UTC, datetime
from typing import NamedTuple

import asyncpg
import psutil

from . import rig

SUCCEEDED = "select count(*) from ontick.runs where status = 'succeeded'"
PROJECTED = "select sum(next_offset) from ontick_data.progress"
# Idle time between the last job being stored and the minute.
SETTLE_SECONDS = 5
STALL_SECONDS = 60
HANDLERS = """
import ontick

@ontick.task("async")
async def on_the_loop(run):
    pass
"""


class Burst(NamedTuple):
    seconds: float
    # CPU microseconds for each run, by process.
    costs: dict[str, float]
    # The share of the cores' time that the host gave to other virtual machines.
    stolen: float


async def measure(n, orgs=1, slots=None, handler="noop"):
    names = [f"org-{number}" for number in range(orgs)]
    with rig.fresh_stack() as stack:
        stack.serve("scheduler")
        stack.serve("projector")
        slots = slots or max(2000 // orgs, 100)
        (stack.dir / "idle.py").write_text(HANDLERS)
        imports = [] if handler == "noop" else ["--import", "idle"]
        stack.worker("--slots", slots, *imports, *(f"--org={name}" for name in names))
        await rig.until_count(stack, "workers", orgs)
        due, cron = coming_minute(n)
        async with stack.client() as client:
            jobs = (rig.put(f"job-{each}", cron, names[each % orgs], handler) for each in range(n))
            await rig.send_all(client, jobs)
        await rig.until_count(stack, "jobs", n)
        burst = await time_burst(stack, n, due=due)
        await asyncio.sleep(1)
        (row,) = await stack.sql("select count(*), count(distinct job_id) from ontick.runs")
        if tuple(row) != (n, n):
            raise RuntimeError(f"{row[0]:,} runs of {row[1]:,} jobs, not {n:,}")
        return burst


def coming_minute(n):
    """The first that leaves time to store n jobs, with a cron that names it."""
    due = math.ceil((time.time() + SETTLE_SECONDS + 3 + n / 4000) / 60) * 60
    return due, datetime.fromtimestamp(due, UTC).strftime("%M %H * * *")


async def time_burst(stack, n, *, due=None, send=None):
    """Until n more runs have succeeded: from the time `due`, or else from calling `send`."""
    connection = await asyncpg.connect(stack.database_url)
    wanted = n + await connection.fetchval(SUCCEEDED)
    if due:
        if time.time() > due - 1:
            raise RuntimeError("storing the jobs ran into their minute: is the machine busy?")
        await asyncio.sleep(due - time.time() - 0.2)
    before = rig.cpu_by_role()
    psutil.cpu_times_percent()
    began = due or time.time()
    if send:
        await send()
    seconds = await _finish(connection, wanted, began) - began
    stolen = psutil.cpu_times_percent().steal / 100
    costs = {role: (spent - before[role]) / n * 1e6 for role, spent in rig.cpu_by_role().items()}
    await connection.close()
    return Burst(seconds, costs, stolen)


async def _finish(connection, n, began):
    """When a query first saw them all. Counting costs CPU, so it is done only after a write."""
    done, counted_at, moved = 0, None, began
    while time.time() < moved + STALL_SECONDS:
        await asyncio.sleep(0.02)
        if (projected := await connection.fetchval(PROJECTED)) != counted_at:
            before, done, counted_at = done, await connection.fetchval(SUCCEEDED), projected
            moved = time.time() if done > before else moved
            if done >= n:
                return time.time()
    error = await connection.fetchval("select max(error) from ontick.runs")
    raise RuntimeError(f"only {done:,} of {n:,} runs succeeded; an error: {error}")


def describe(burst, n):
    costs = ", ".join(f"{role} {cost:.0f}" for role, cost in sorted(burst.costs.items()))
    details = f"{burst.seconds:.2f} s, {burst.stolen:.0%} stolen; CPU µs a run: {costs}"
    return f"{n / burst.seconds:,.0f} runs/s ({details})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=10_000)
    parser.add_argument("--orgs", type=int, default=1)
    parser.add_argument(
        "--slots", type=int, help="for each org (default: 2,000 in all, at least 100)"
    )
    parser.add_argument(
        "--handler", choices=["noop", "async"], default="noop", help="built in, or a user's own"
    )
    args = parser.parse_args()
    print(describe(asyncio.run(measure(args.n, args.orgs, args.slots, args.handler)), args.n))
