"""A lone occurrence, from its time to the first line of its task.

Crons fire once a minute, which would make a hundred samples take hours. So each second one job is
stored whose occurrence is the current minute. The look-back leaves that due, and it fires on the
next tick by the same path as any other: its time is that tick's whole second.
"""

import argparse
import asyncio
import math
import statistics
import time

from . import rig

HANDLER = """
import time
import ontick

@ontick.task("stamp")
def stamp(run):
    return int(time.time() * 1e6)
"""


async def measure(samples=200):
    """Sorted seconds. The handler is a plain function, so it runs in a process of its own."""
    with rig.fresh_stack() as stack:
        (stack.dir / "stamps.py").write_text(HANDLER)
        stack.serve("scheduler")
        stack.serve("projector")
        stack.worker("--import", "stamps")
        await rig.until_count(stack, "workers", 1)
        due = {}
        async with stack.client() as client:
            for number in range(samples):
                await asyncio.sleep((0.5 - time.time()) % 1)
                cron = time.strftime("%M %H * * *", time.gmtime())
                result = await client.send(rig.put(f"job-{number}", cron, handler="stamp"))
                due[result.job_id] = math.ceil(result.at.timestamp())
        await rig.until_count(stack, "runs", samples)
        await asyncio.sleep(2)
        rows = await stack.sql("select job_id, row_count from ontick.runs")
        return sorted(started / 1e6 - due[job_id] for job_id, started in rows)


def p99(seconds):
    return seconds[math.ceil(0.99 * len(seconds)) - 1]


def describe(seconds):
    median, worst = statistics.median(seconds), seconds[-1]
    return (
        f"p99 {p99(seconds) * 1000:.0f} ms "
        f"(median {median * 1000:.0f}, worst {worst * 1000:.0f}, of {len(seconds)})"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=200)
    print(describe(asyncio.run(measure(parser.parse_args().samples))))
