"""One installation as it grows: saving jobs, restarts, a takeover, and a million idle schedules."""

import argparse
import asyncio
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import available_timezones

import httpx
import psutil

from ontick.infra.local.ports import claim_port
from support.stack import until

from . import rig
from .rig import Row

IDLE_SECONDS = 60
BACKFILL_DAYS = 100


def distant_jobs(numbers, *, local=False):
    """40,320 distinct crons, none of which comes due within months."""
    zones = sorted(available_timezones() - {"localtime", "Factory"}) if local else []
    month = (datetime.now(UTC).month + 5) % 12 + 1
    for n in numbers:
        command = rig.put(f"job-{n}", f"{n % 60} {n // 60 % 24} {n // 1440 % 28 + 1} {month} *")
        if local:
            command["job"]["timezone"] = zones[n % len(zones)]
        yield command


class Installation:
    def __init__(self, stack, client):
        self.stack, self.client = stack, client
        self.port = claim_port()
        self.scheduler = self.start()

    def start(self):
        return self.stack.start("serve", "scheduler", "--health-port", self.port)

    async def decide(self, org="default"):
        await rig.send_all(self.client, [{"type": "org.put", "org": org}])

    async def restart(self):
        """From starting the process to the result of a command that was waiting."""
        self.scheduler.stop()
        with rig.stopwatch() as elapsed:
            self.scheduler = self.start()
            await self.decide()
            return elapsed()

    async def take_over(self):
        """From SIGKILL to the other replica's answer, on every partition."""
        other = self.stack.serve("scheduler")
        await until(lambda: other.log.count("partition restored") == 2)
        await asyncio.sleep(2)
        slowest = 0
        # The one that holds the large org is the one to kill, so each takes a turn.
        for _ in range(2):
            self.scheduler.kill()
            with rig.stopwatch() as elapsed:
                await asyncio.gather(*map(self.decide, ["default", *map(str, range(16))]))
                slowest = max(slowest, elapsed())
            self.scheduler, other = other, self.stack.serve("scheduler")
            await until(lambda other=other: other.log.count("partition restored") == 2)
        other.stop()
        await self.restart()
        return slowest

    async def make_history(self, runs):
        worker = self.stack.worker("--slots", 2000)
        await until(lambda: "worker ready" in worker.log)
        await asyncio.sleep(2)
        names = [f"history-{number}" for number in range(1000)]
        await rig.send_all(self.client, (rig.put(name, "") for name in names))
        for number in range(runs // len(names) // BACKFILL_DAYS):
            last = datetime.now(UTC).date() - timedelta(days=number * BACKFILL_DAYS)
            span = {"from": str(last - timedelta(days=BACKFILL_DAYS - 1)), "to": str(last)}
            backfills = ({"type": "job.backfill", "job_id": name, **span} for name in names)
            await rig.send_all(self.client, backfills)
            await until(self._drained, timeout=600, interval=1)
        worker.stop()

    async def _drained(self):
        async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
            return (
                "ontick_queue_depth{"
                not in (await http.get(f"http://127.0.0.1:{self.port}/metrics")).text
            )

    async def idle(self):
        """Resident GiB, and the share of a core."""
        await asyncio.sleep(15)
        before, began = rig.cpu_seconds(self.scheduler.pid), time.monotonic()
        await asyncio.sleep(IDLE_SECONDS)
        share = (rig.cpu_seconds(self.scheduler.pid) - before) / (time.monotonic() - began)
        return psutil.Process(self.scheduler.pid).memory_info().rss / 2**30, share


def timed(measure, seconds, target):
    return Row(measure, f"{seconds:.1f} s", f"under {target} s", seconds < target)


async def measure(small=100_000, large=1_000_000, history=1_000_000):
    with rig.fresh_stack() as stack:
        async with stack.client() as client:
            site = Installation(stack, client)
            projector = stack.serve("projector")
            await site.decide()
            await rig.until_count(stack, "orgs", 1)
            with rig.stopwatch() as elapsed:
                await rig.send_all(client, distant_jobs(range(small)))
                await rig.until_count(stack, "jobs", small)
                yield timed(f"saving {small:,} jobs, until they are in the view", elapsed(), 20)
            projector.stop()
            await asyncio.sleep(3)
            yield timed(f"restart to first decision, {small:,} jobs", await site.restart(), 5)
            yield timed("a killed scheduler's partitions working again", await site.take_over(), 20)
            await site.make_history(history)
            yield timed(f"restart, {small:,} jobs after {history:,} runs", await site.restart(), 5)
            await rig.send_all(client, [{"type": "org.put", "settings": {"local_schedules": True}}])
            for start in range(small, large, small):
                await rig.send_all(client, distant_jobs(range(start, start + small), local=True))
            gib, share = await site.idle()
            figure = f"{gib:.2f} GiB, {share:.1%} of a core"
            met = gib < 2 and share < 0.03
            yield Row(
                f"{large:,} schedules in mixed zones, none due", figure, "under 2 GiB and 3%", met
            )
            yield timed(f"restart, {large:,} jobs after {history:,} runs", await site.restart(), 30)


async def _print(*sizes):
    async for row in measure(*sizes):
        print(f"{row.measure}: {row.figure}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=100_000)
    parser.add_argument("--large", type=int, default=1_000_000)
    parser.add_argument("--history", type=int, default=1_000_000)
    args = parser.parse_args()
    asyncio.run(_print(args.small, args.large, args.history))
