"""How long the console's pages and the API's reads take in a large org.

    python -m benchmarks.console [--jobs 10000] [--steps 1000] [--dates 30] [--samples 30]

It starts its own Kafka, PostgreSQL and services. Every job is run twice and then has a third run
held in the queue, and one in fifty has failed and notified its owner. The org also has a pipeline,
in layers of 50 steps that each need two of the layer before, backfilled with one step failing.
"""

import argparse
import asyncio
import statistics
import time
from datetime import date, timedelta

import httpx

from ontick.infra.local.ports import claim_port
from ontick.infra.postgres import connect
from ontick.services.web.limits import REQUESTS_PER_SECOND
from ontick.services.web.tokens import make_token
from support.stack import until

from .rig import fresh_stack, send_all

ORG = "large"
TARGET_MS = 200
PIPELINE_TARGET_MS = 300
_LAYER = 50
_TEAMS = ("billing", "catalog", "finance", "growth", "logistics", "search", "support")
_WORK = ("export", "rollup", "sync", "cleanup", "snapshot")


def job(number):
    team, work = _TEAMS[number % 7], _WORK[number % 5]
    minute, hour = number % 60, number // 60 % 24
    crons = (f"{minute} {hour} * * *", f"{minute} {hour} * * 1-5", f"{minute} {hour} 1 * *", "")
    failing = {"handler": "absent", "after_any": "loaded"} if number % 50 == 49 else {}
    return {
        "id": f"{team}-{work}-{number:05}",
        "name": f"{team.title()} {work}",
        "kind": "task",
        "handler": "noop",
        "metered": True,
        "cron": crons[number % 4],
    } | failing


def step(number, count):
    layer = number - number % _LAYER
    needs = [f"step-{layer - _LAYER + (number * 7 + each) % _LAYER:04}" for each in (0, 3)]
    handler = "absent" if number == count * 2 // 3 else "noop"
    fields = {"kind": "task", "handler": handler, "needs": needs if layer else []}
    return {"id": f"step-{number:04}", **fields}


async def fill_pipeline(stack, count, dates):
    async def ended():
        query = "select from ontick.runs where job_id = 'nightly' and finished_at is not null"
        return len(await stack.sql(query)) == dates

    steps = [step(number, count) for number in range(count)]
    pipeline = {"id": "nightly", "kind": "pipeline", "steps": [each["id"] for each in steps]}
    first = date(2024, 1, 1)
    span = {"from": str(first), "to": str(first + timedelta(days=dates - 1)), "parallel": 4}
    await until(lambda: stack.sql("select from ontick.workers where org = $1", ORG))
    async with stack.client(org=ORG) as client:
        puts = [{"type": "job.put", "job": each} for each in (*steps, pipeline)]
        await send_all(client, [*puts, {"type": "job.backfill", "job_id": "nightly", **span}])
    await until(ended, timeout=900, interval=1)


async def fill(stack, count):
    async def settled():
        query = "select from ontick.run_queue where org = $1 limit 1"
        return await runs() >= 2 * count and not await stack.sql(query, ORG)

    async def runs():
        query = "select count(*) from ontick.runs where org = $1 and not historical"
        return (await stack.sql(query, ORG))[0][0]

    jobs = [{"id": "loaded", "kind": "datagroup"}, *map(job, range(count - 1))]
    run_all = [{"type": "job.run", "job_id": each["id"]} for each in jobs]
    async with stack.client(org=ORG) as client:
        puts = [{"type": "job.put", "job": each} for each in jobs]
        assert all(result.ok for result in await client.send_all(puts + 2 * run_all))
        await until(settled, timeout=900, interval=1)
        await client.send_all([{"type": "org.put", "settings": {"max_parallel": 0}}, *run_all])

    async def held():
        return await runs() >= 3 * count

    await until(held, interval=1)


async def paths(stack, http, count):
    some = job(count // 2)["id"]
    ((run_id,),) = await stack.sql("select run_id from ontick.runs where job_id = $1 limit 1", some)
    api, cursor = f"/api/v1/orgs/{ORG}", ""
    for _ in range(count // 1000 - 1):
        cursor = (await http.get(f"{api}/jobs?limit=1000&cursor={cursor}")).json()["next"]
    return [
        *("/", f"{api}/attention"),
        *("/jobs", f"/jobs?cursor={cursor}", "/jobs?search=nothing", "/jobs?state=invalid"),
        *(f"/jobs/{some}", f"/jobs/{some}/edit", "/new-job"),
        *("/runs", "/runs?status=failed", "/runs?kind=graph", f"/runs/{run_id}"),
        *("/queue", f"/queue?cursor={count - 100}", "/agents", "/queries", "/inbox"),
        *(f"{api}/jobs", f"{api}/runs", f"{api}/queue", f"{api}/jobs/{some}/why"),
    ]


async def pipeline_paths(stack):
    ((run_id,),) = await stack.sql(
        "select run_id from ontick.runs where job_id = 'nightly' limit 1"
    )
    api = f"/api/v1/orgs/{ORG}"
    return [
        *("/jobs/nightly", "/jobs/nightly/run", f"/runs/{run_id}", f"/runs/{run_id}?show=critical"),
        *(
            f"{api}/runs/{run_id}/timeline",
            f"{api}/jobs/nightly/lineage",
            f"{api}/jobs/nightly/grid",
        ),
    ]


async def slowest_of(http, paths, samples):
    slowest = 0
    for path in paths:
        times = []
        for _ in range(samples):
            began = time.perf_counter()
            (await http.get(path)).raise_for_status()
            times.append((time.perf_counter() - began) * 1000)
            await asyncio.sleep(1 / REQUESTS_PER_SECOND)
        print(f"{path[:56]:<58}{statistics.median(times):>10.0f}{max(times):>10.0f}")
        slowest = max(slowest, *times)
    return slowest


async def measure(stack, url, count, steps, samples):
    async with connect(stack.settings) as connection:
        _, secret = await make_token(connection, org=ORG, user="admin", role="admin")
    headers = {"Authorization": f"Bearer {secret}"}
    async with httpx.AsyncClient(
        base_url=url, headers=headers, trust_env=False, timeout=150
    ) as http:
        await http.post("/sign-in", data={"token": secret})
        print(f"{'page':<58}{'median ms':>10}{'worst ms':>10}")
        slowest = await slowest_of(http, await paths(stack, http, count), samples)
        of_pipeline = await slowest_of(http, await pipeline_paths(stack), samples)
        made = (await http.get("/queue/forecast")).raise_for_status().elapsed.total_seconds()
    print(f"the forecast, which the build queue fetches once it is shown, took {made:.1f} s")
    print(f"{count:,} jobs; the slowest answer took {slowest:.0f} ms (target: {TARGET_MS} ms)")
    print(
        f"{steps:,} steps; the slowest took {of_pipeline:.0f} ms (target: {PIPELINE_TARGET_MS} ms)"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=1000, help="of the pipeline")
    parser.add_argument("--dates", type=int, default=30, help="runs of the pipeline")
    parser.add_argument("--samples", type=int, default=30, help="requests for each page")
    args = parser.parse_args()
    with fresh_stack() as stack:
        port = claim_port()
        stack.serve("scheduler")
        stack.serve("projector")
        stack.serve("web", "--port", port)
        stack.worker("--org", ORG, "--slots", 200)
        asyncio.run(fill_pipeline(stack, args.steps, args.dates))
        asyncio.run(fill(stack, args.jobs))
        url = f"http://127.0.0.1:{port}"
        asyncio.run(measure(stack, url, args.jobs, args.steps, args.samples))


if __name__ == "__main__":
    main()
