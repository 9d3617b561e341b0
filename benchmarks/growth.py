"""The disk that runs take in Kafka and PostgreSQL, and from that, the disk that a year takes.

    python -m benchmarks.growth

It measures a real stack three times: idle, with runs that come one at a time, and with runs that
are all due together. Runs that share a transaction share its overhead and compress better, so the
last two are the bounds of what a run takes. It runs for about seven minutes.
"""

import asyncio
import math
import time
from collections import Counter
from datetime import UTC, datetime

from ontick.infra.topics import RETENTION_DAYS
from support.stack import until

from . import rig

LONE_RUNS = 500
BURST_RUNS = 10_000
# An idle partition records its position every two minutes.
IDLE_SECONDS = 240
RUNS_A_DAY = (1000, 100_000)
POSTGRES = "PostgreSQL"
# open_runs is left out, because it holds only unfinished runs, and its space is used again.
TABLES = """
    select sum(pg_total_relation_size(oid))::bigint from pg_class
    where relnamespace = 'ontick_data'::regnamespace and relkind = 'r' and relname <> 'open_runs'
"""


async def sizes(stack):
    """Bytes in PostgreSQL's tables and indexes, and in each topic's segments."""
    found = Counter({POSTGRES: (await stack.sql(TABLES))[0][0]})
    for segment in (stack.dir.parent / "kafka").rglob(f"{stack.prefix}.*/*.log"):
        topic = segment.parent.name.removeprefix(f"{stack.prefix}.").rpartition("-")[0]
        found[topic] += segment.stat().st_size
    # Their size follows the number of jobs, and not the number of runs.
    del found["snapshots"]
    return found


async def growth_during(stack, work):
    before, began = await sizes(stack), time.monotonic()
    await work
    return await sizes(stack) - before, time.monotonic() - began


async def succeeded(stack, runs):
    async def reached():
        return await rig.count(stack, "runs", "status = 'succeeded'") >= runs

    await until(reached, timeout=600, interval=1)


async def one_at_a_time(stack, client):
    async with client.statuses("default") as statuses:
        for _ in range(LONE_RUNS):
            await rig.send_all(client, [{"type": "job.run", "job_id": "by-hand"}])
            while (await anext(statuses)).status != "succeeded":
                pass
    await succeeded(stack, LONE_RUNS)


async def measure():
    """Bytes in each place: for a day of idling, for a lone run, and for a run in a burst."""
    with rig.fresh_stack() as stack:
        stack.serve("scheduler", "projector")
        stack.worker("--slots", 2000)
        async with stack.client() as client:
            await rig.send_all(client, [rig.put("by-hand", "")])
            await rig.until_count(stack, "workers", 1)
            idling, seconds = await growth_during(stack, asyncio.sleep(IDLE_SECONDS))
            # Idling only rewrites the same few rows, in pages that are used again.
            del idling[POSTGRES]
            idle = {place: size / seconds for place, size in idling.items()}

            async def per_run(work, runs):
                grown, seconds = await growth_during(stack, work)
                return {at: (size - idle.get(at, 0) * seconds) / runs for at, size in grown.items()}

            lone = await per_run(one_at_a_time(stack, client), LONE_RUNS)
            due = math.ceil(time.time() / 60 + 1) * 60
            cron = datetime.fromtimestamp(due, UTC).strftime("%M %H * * *")
            await rig.send_all(client, (rig.put(f"job-{n}", cron) for n in range(BURST_RUNS)))
            await rig.until_count(stack, "jobs", BURST_RUNS + 1)
            if time.time() > due - 1:
                raise RuntimeError("storing the jobs ran into their minute: is the machine busy?")
            await asyncio.sleep(due - time.time() - 1)
            burst = await per_run(succeeded(stack, LONE_RUNS + BURST_RUNS), BURST_RUNS)
    return {place: size * 86_400 for place, size in idle.items()}, lone, burst


def after_a_year(a_day):
    """GB in the events topic, in the topics that expire, and in PostgreSQL."""
    expiring = sum(size * (RETENTION_DAYS.get(place) or 0) for place, size in a_day.items())
    year = (a_day.get("events", 0) * 365, expiring, a_day.get(POSTGRES, 0) * 365)
    return ", ".join(f"{size / 1e9:.2f}" for size in year)


def main():
    idle, lone, burst = asyncio.run(measure())
    for name, figures in (("an idle day", idle), ("a lone run", lone), ("a run in a burst", burst)):
        print(f"bytes for {name}:", {place: round(size) for place, size in figures.items()})
    print("GB after a year, in events, the other topics and PostgreSQL:")
    print(f"  idle: {after_a_year(idle)}")
    for runs in RUNS_A_DAY:
        for name, each in (("one at a time", lone), ("in bursts", burst)):
            a_day = {at: idle.get(at, 0) + each.get(at, 0) * runs for at in idle | each}
            print(f"  {runs:,} runs a day, {name}: {after_a_year(a_day)}")


if __name__ == "__main__":
    main()
