"""How long the console's pages and the API's reads take in a large org.

    python -m benchmarks.console [--jobs 10000] [--samples 30]

It starts its own Kafka, PostgreSQL and services. Every job is run twice and then has a third run
held in the queue, and one in fifty has failed and notified its owner.
"""

import argparse
import asyncio
import statistics
import time

import httpx

from ontick.infra.local.ports import claim_port
from ontick.infra.postgres import connect
from ontick.services.web.limits import REQUESTS_PER_SECOND
from ontick.services.web.tokens import make_token
from support.stack import until

from .rig import fresh_stack

ORG = "large"
TARGET_MS = 200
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


async def fill(stack, count):
    async def settled():
        query = "select from ontick.run_queue where org = $1 limit 1"
        return await runs() >= 2 * count and not await stack.sql(query, ORG)

    async def runs():
        return (await stack.sql("select count(*) from ontick.runs where org = $1", ORG))[0][0]

    jobs = [{"id": "loaded", "kind": "datagroup"}, *map(job, range(count - 1))]
    run_all = [{"type": "job.run", "job_id": each["id"]} for each in jobs]
    await until(lambda: stack.sql("select from ontick.workers where org = $1", ORG))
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
        *("/jobs", f"/jobs?cursor={cursor}", "/jobs?search=nothing", "/jobs?state=invalid"),
        *(f"/jobs/{some}", f"/jobs/{some}/edit", "/new-job"),
        *("/runs", "/runs?status=failed", "/runs?kind=graph", f"/runs/{run_id}"),
        *("/queue", f"/queue?cursor={count - 100}", "/agents", "/queries", "/inbox"),
        *(f"{api}/jobs", f"{api}/runs", f"{api}/queue", f"{api}/jobs/{some}/why"),
    ]


async def measure(stack, url, count, samples):
    async with connect(stack.settings) as connection:
        _, secret = await make_token(connection, org=ORG, user="admin", role="admin")
    headers = {"Authorization": f"Bearer {secret}"}
    async with httpx.AsyncClient(
        base_url=url, headers=headers, trust_env=False, timeout=150
    ) as http:
        await http.post("/sign-in", data={"token": secret})
        print(f"{'page':<58}{'median ms':>10}{'worst ms':>10}")
        slowest = 0
        for path in await paths(stack, http, count):
            times = []
            for _ in range(samples):
                began = time.perf_counter()
                (await http.get(path)).raise_for_status()
                times.append((time.perf_counter() - began) * 1000)
                await asyncio.sleep(1 / REQUESTS_PER_SECOND)
            print(f"{path[:56]:<58}{statistics.median(times):>10.0f}{max(times):>10.0f}")
            slowest = max(slowest, *times)
        made = (await http.get("/queue/forecast")).raise_for_status().elapsed.total_seconds()
    print(f"the forecast, which the build queue fetches once it is shown, took {made:.1f} s")
    print(f"{count:,} jobs; the slowest answer took {slowest:.0f} ms (target: {TARGET_MS} ms)")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--samples", type=int, default=30, help="requests for each page")
    args = parser.parse_args()
    with fresh_stack() as stack:
        port = claim_port()
        stack.serve("scheduler")
        stack.serve("projector")
        stack.serve("web", "--port", port)
        stack.worker("--org", ORG, "--slots", 200)
        asyncio.run(fill(stack, args.jobs))
        asyncio.run(measure(stack, f"http://127.0.0.1:{port}", args.jobs, args.samples))


if __name__ == "__main__":
    main()
