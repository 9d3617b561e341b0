"""The rate and the peak memory of `ontick backup` and `ontick restore`, at two sizes of log."""

import asyncio
import subprocess
import tempfile
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import psutil
from msgspec import json

from ontick.events.log import Decision
from ontick.infra import kafka
from ontick.infra.topics import open_topics
from ontick.services.simulator.workers import WorkerSpec
from support.backups import empty_stack
from support.projections import START, Story
from support.stack import ONTICK, start_servers

SIZES = (100_000, 1_000_000)
ORGS = [f"org-{number}" for number in range(100)]


def sample():
    """The real core's decisions for an hourly job in each of 100 orgs, over half a day."""
    story = Story(START, [WorkerSpec("worker", org=org) for org in ORGS])
    for org in ORGS:
        story.put("hourly", cron="@hourly", org=org)
    story.run_until(START + timedelta(hours=12))
    return [
        (each.org, json.encode(each)) for each in story.journal.entries if type(each) is Decision
    ]


async def fill(stack, records, count):
    """Repeats the sample, which is far longer than what gzip looks back over."""
    topics, size = await open_topics(stack.settings), 0
    async with kafka.producer(stack.settings, linger_ms=50) as producer:
        for index in range(count):
            org, value = records[index % len(records)]
            await producer.send(
                topics.name("events"), value, org.encode(), topics.partition_of(org)
            )
            size += len(value)
        await producer.flush()
    return size


def measure(stack, count, *args):
    began, peak, cpu = time.monotonic(), 0, 0
    process = psutil.Popen(
        [*ONTICK, *args], cwd=stack.dir, env=stack.env, stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak, cpu = max(peak, process.memory_info().rss), sum(process.cpu_times()[:2])
        time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"ontick {args[0]} failed")
    seconds = time.monotonic() - began
    print(
        f"  {args[0]}: {seconds:.1f} s, {count / seconds:,.0f} records/s; {cpu:.1f} s of CPU; "
        f"peak {peak / 2**20:.0f} MiB",
        flush=True,
    )


def main():
    records = sample()
    with (
        tempfile.TemporaryDirectory(prefix="ontick-bench-") as name,
        start_servers(Path(name)) as servers,
    ):
        for count in SIZES:
            folder = Path(name, f"backup-{count}")
            with (
                empty_stack(servers, Path(name, "old")) as old,
                empty_stack(servers, Path(name, "new")) as new,
            ):
                print(f"{count:,} records, {asyncio.run(fill(old, records, count)) / 1e6:.0f} MB")
                measure(old, count, "backup", folder)
                measure(new, count, "restore", folder, "--partitions", "7")
            print(
                f"  on disk: {sum(each.stat().st_size for each in folder.iterdir()) / 1e6:.1f} MB"
            )


if __name__ == "__main__":
    main()
