"""How soon a printed line can be read, and what handlers that print without end cost other runs."""

import argparse
import asyncio
import time

from ontick.infra import postgres
from ontick.projections.run_logs import read_logs

from . import rig
from .latency import describe

HANDLERS = """
import asyncio
import time
import ontick

@ontick.task("stamps")
async def stamps(run):
    for _ in range(run.params["lines"]):
        print(time.time())
        await asyncio.sleep(0.13)

@ontick.task("waits")
async def waits(run):
    await asyncio.sleep(3600)

@ontick.task("floods")
def floods(run):
    while True:
        print("x" * 80)

@ontick.task("floods-async")
async def floods_async(run):
    while True:
        print("x" * 80)
        await asyncio.sleep(0)
"""
# Up to this many async runs have a process each. Any more share those.
ASYNC_PROCESSES = 16


async def start(client, handler, count=1, **params):
    job = {"id": handler, "kind": "task", "handler": handler, "overlap": "allow", "params": params}
    runs = [{"type": "job.run", "job_id": handler}] * count
    results = await rig.send_all(client, [{"type": "job.put", "job": job}, *runs])
    return results[-1].run_ids[0]


async def line_delays(stack, client, samples):
    """Sorted seconds from a print to a reader that looks every 20 ms."""
    run_id, cursor, delays = await start(client, "stamps", lines=samples), 0, []
    async with postgres.connect(stack.settings) as connection:
        while len(delays) < samples:
            await asyncio.sleep(0.02)
            if page := await read_logs(connection, "default", run_id, None, cursor):
                delays += [time.time() - float(line.text) for line in page.lines]
                cursor = page.cursor
    return sorted(delays)


async def round_trips(client, samples):
    """Sorted seconds from asking for a run that does nothing to hearing that it has ended."""
    seconds = []
    async with client.statuses(job_id="noop") as statuses:
        for _ in range(samples):
            with rig.stopwatch() as elapsed:
                run_id = await start(client, "noop")
                async for run in statuses:
                    if run.run_id == run_id and run.finished_at:
                        break
                seconds.append(elapsed())
    return sorted(seconds)


async def main(samples):
    with rig.any_servers() as servers, rig.stack_on(servers) as stack:
        (stack.dir / "printers.py").write_text(HANDLERS)
        stack.serve("scheduler")
        stack.serve("projector")
        stack.worker("--import", "printers", "--slots", "100")
        await rig.until_count(stack, "workers", 1)
        async with stack.client() as client:
            await start(client, "waits", ASYNC_PROCESSES)
            for printer in (None, "floods", "floods-async"):
                if printer:
                    await start(client, printer)
                    # By then it is past its first MiB, which is sent whole.
                    await asyncio.sleep(3)
                print(f"beside {printer or 'no printer'}:")
                print(
                    "  a line to its reader:", describe(await line_delays(stack, client, samples))
                )
                print("  a run of noop:", describe(await round_trips(client, samples)), flush=True)
                if printer:
                    await client.send({"type": "job.cancel", "job_id": printer})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=200)
    asyncio.run(main(parser.parse_args().samples))
