"""One worker with `--all-orgs`, and many orgs of which most are idle.

    python -m benchmarks.all_orgs [--orgs 10 1000] [--n 3000] [--idle-seconds 20]

Every org has a schedule that is not due, and has had a run. The idle cost is measured then, and
after it a burst of empty synchronous handlers in ten of the orgs.
"""

import argparse
import asyncio
import time
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition

from ontick.infra.topics import RETENTION_DAYS, open_topics
from ontick.services.worker.all_orgs import LEAVE_AFTER_IDLE_SECONDS

from . import everyday, rig, top_of_hour
from .top_of_hour import Burst

BUSY_ORGS = 10
# The worker stays in an org for a while after its last run, and that is not yet the idle cost.
SETTLE_SECONDS = LEAVE_AFTER_IDLE_SECONDS + 7


class PoolCost(NamedTuple):
    # The share of one core, by process.
    idle_cpu: dict[str, float]
    # With the markers that end transactions.
    idle_records_a_second: float
    n: int
    burst: Burst


async def measure(servers, orgs, n=3000, idle_seconds=20):
    names = [f"org-{number}" for number in range(orgs)]
    cron = time.strftime("%M %H * * *", time.gmtime(time.time() - 3600))
    with everyday.serving(servers, "--all-orgs") as stack:
        async with stack.client() as client:
            await rig.send_all(client, (rig.put("daily", cron, org, "empty") for org in names))
            await rig.until_count(stack, "jobs", orgs)
            first_runs = [everyday.run_command("daily", org) for org in names]
            await everyday.run_all(stack, client, first_runs)
        await asyncio.sleep(SETTLE_SECONDS)
        idle = await _idle_cost(stack, idle_seconds)
        busy = names[:BUSY_ORGS]
        jobs = [(f"job-{number}", busy[number % len(busy)]) for number in range(n)]
        async with stack.client() as client:
            await rig.send_all(client, (rig.put(job, cron, org, "empty") for job, org in jobs))
            await rig.until_count(stack, "jobs", orgs + n)
            burst = await everyday.run_all(stack, client, [everyday.run_command(*j) for j in jobs])
    return PoolCost(*idle, n, burst)


async def _idle_cost(stack, seconds):
    topics = await open_topics(stack.settings)
    partitions = [
        TopicPartition(topics.name(topic), number)
        for topic in RETENTION_DAYS
        for number in range(topics.partitions)
    ]
    async with AIOKafkaConsumer(bootstrap_servers=stack.env["ONTICK_KAFKA"]) as consumer:
        records = sum((await consumer.end_offsets(partitions)).values())
        before = rig.cpu_by_role()
        await asyncio.sleep(seconds)
        cpu = {role: (spent - before[role]) / seconds for role, spent in rig.cpu_by_role().items()}
        records = sum((await consumer.end_offsets(partitions)).values()) - records
    return cpu, records / seconds


def describe_idle(found):
    shares = ", ".join(f"{role} {share:.1%}" for role, share in sorted(found.idle_cpu.items()))
    return (
        f"{sum(found.idle_cpu.values()):.1%} of a core ({shares}), "
        f"{found.idle_records_a_second:.1f} records/s"
    )


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--orgs", type=int, nargs="+", default=[10, 1000])
    parser.add_argument("--n", type=int, default=3000, help="runs in the burst")
    parser.add_argument("--idle-seconds", type=float, default=20)
    args = parser.parse_args()
    with rig.any_servers() as servers:
        for orgs in args.orgs:
            found = await measure(servers, orgs, args.n, args.idle_seconds)
            print(f"{orgs:,} orgs, idle: {describe_idle(found)}")
            print(f"{orgs:,} orgs, burst: {top_of_hour.describe(found.burst, args.n)}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
