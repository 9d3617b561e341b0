"""How late one org's scheduled runs start, while another org on its partition has a burst.

The quiet org has an occurrence every second, as in `latency.py`, from the start of the burst until
some seconds after its last command is answered.
"""

import argparse
import asyncio
import math
import time
from datetime import UTC, datetime, timedelta

from . import latency, rig
from .rig import Row

RUNS = 59_000
BACKFILL_RUNS = 1000
PIPELINE_STEPS = 5000
# A burst goes on after its commands are answered: its runs start, and a snapshot follows.
SAMPLES_AFTER = 6
HELD = {"type": "org.put", "settings": {"max_parallel": 0}}


def put(job_id, **fields):
    return {"type": "job.put", "job": {"id": job_id, "kind": "task", "handler": "noop", **fields}}


def bursts(runs):
    """By name: what the busy org does, the commands that prepare for that, and the burst itself."""
    ids = [f"job-{number}" for number in range(runs // BACKFILL_RUNS)]
    first = datetime(2020, 1, 1, tzinfo=UTC)
    days = {"from": str(first.date()), "to": str(first.date() + timedelta(BACKFILL_RUNS - 1))}
    backfills = [{"type": "job.backfill", "job_id": each, **days} for each in ids]
    held = [HELD, *(put(each, metered=True) for each in ids)]
    by_hand = [{"type": "job.run", "job_id": ids[0]}] * runs
    steps = [f"step-{number}" for number in range(PIPELINE_STEPS)]
    pipelines = [f"pipeline-{number}" for number in range(runs // PIPELINE_STEPS)]
    definitions = [
        *map(put, steps),
        *(
            {"type": "job.put", "job": {"id": each, "kind": "pipeline", "steps": steps}}
            for each in pipelines
        ),
    ]

    def each_of(job_ids, kind):
        return [{"type": kind, "job_id": each} for each in job_ids]

    return {
        "backfills": (f"backfills {runs:,} runs", list(map(put, ids)), backfills),
        "back-runs": (
            f"stores jobs with {runs:,} back runs",
            [],
            [put(each, cron="@daily", back_runs=BACKFILL_RUNS) for each in ids],
        ),
        "cancels": (
            f"cancels backfills of {runs:,} runs",
            held + backfills,
            each_of(ids, "job.cancel"),
        ),
        "apply": (f"stores {runs:,} jobs", [], [put(f"job-{n}") for n in range(runs)]),
        "by-hand": (f"asks for {runs:,} runs, one by one", held, by_hand),
        "pipelines": (
            f"starts {len(pipelines)} pipelines of {PIPELINE_STEPS:,} steps",
            definitions,
            each_of(pipelines, "job.run"),
        ),
        "delete-job": (
            f"deletes a job with {runs:,} runs",
            held + by_hand,
            each_of(ids[:1], "job.delete"),
        ),
        "delete-org": (
            f"is deleted with {runs:,} runs",
            held + backfills,
            [{"type": "org.delete"}],
        ),
    }


async def _send(stack, org, commands):
    """On a thread of its own, so that writing a burst does not delay the quiet org's client."""

    async def send():
        async with stack.client() as client:
            await rig.send_all(client, (each | {"org": org} for each in commands))

    with rig.stopwatch() as seconds:
        await asyncio.to_thread(asyncio.run, send())
        return seconds()


async def _delays(client, burst):
    """Starts are read from the run-status topic, because the views may lag behind a burst."""
    due, puts, after = {}, [], 0
    async with client.statuses() as statuses:
        while after < SAMPLES_AFTER:
            await asyncio.sleep((0.5 - time.time()) % 1)
            second = math.ceil(time.time())
            due[f"job-{second}"] = second
            cron = time.strftime("%M %H * * *", time.gmtime(second))
            command = rig.put(f"job-{second}", cron, handler="stamp")
            puts.append(asyncio.create_task(rig.send_all(client, [command])))
            after += burst.done()
        await asyncio.gather(*puts)
        delays = []
        async with asyncio.timeout(120):
            async for run in statuses:
                if run.status == "succeeded" and run.job_id in due:
                    delays.append(run.row_count / 1e6 - due.pop(run.job_id))
                if not due:
                    break
    return sorted(delays)


async def measure(names=(), runs=RUNS):
    chosen = {name: each for name, each in bursts(runs).items() if not names or name in names}
    with rig.fresh_stack() as stack:
        stack.env["ONTICK_PARTITIONS"] = "1"
        (stack.dir / "stamps.py").write_text(latency.HANDLER)
        scheduler = stack.serve("scheduler")
        stack.serve("projector")
        stack.worker("--import", "stamps")
        stack.worker(*(f"--org={name}" for name in chosen))
        await rig.until_count(stack, "workers", 1 + len(chosen))
        async with stack.client() as client:
            await _delays(client, asyncio.create_task(asyncio.sleep(0)))
            for org, (what, preparation, commands) in chosen.items():
                await _send(stack, org, preparation)
                await _until_projected(stack)
                cpu_before = rig.cpu_seconds(scheduler.pid)
                burst = asyncio.create_task(_send(stack, org, commands))
                delays = await _delays(client, burst)
                cpu = rig.cpu_seconds(scheduler.pid) - cpu_before
                figure = (
                    f"worst {delays[-1] * 1000:,.0f} ms of {len(delays)}; the burst was answered "
                    f"in {await burst:.1f} s, and the scheduler used {cpu:.1f} CPU s"
                )
                yield Row(f"a start while a neighbour {what}", figure, "1 s", delays[-1] < 1)
                # So that what is left of this burst does not count against the next.
                await _send(stack, org, [{"type": "org.put"}, {"type": "org.delete"}])


async def _until_projected(stack):
    marker = f"marker-{time.time_ns()}"
    await _send(stack, "default", [put(marker)])
    await rig.until(lambda: rig.count(stack, "jobs", f"job_id = '{marker}'"), timeout=600)


async def main(names, runs):
    async for row in measure(names, runs):
        print(f"{row.measure}: {row.figure}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bursts", nargs="*", help=f"of {', '.join(bursts(RUNS))}; or all")
    parser.add_argument("--runs", type=int, default=RUNS)
    args = parser.parse_args()
    asyncio.run(main(args.bursts, args.runs))
