"""The manual's upgrade from the first release, with that release's own processes.

They are taken from this repository's history, which a shallow clone or a source archive lacks.
"""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from support import log
from support.stack import until

RELEASE = "bee9160"


@pytest.fixture
def start_old(stack, tmp_path):
    source = tmp_path / RELEASE / "ontick"
    source.mkdir(parents=True)
    repository = Path(__file__).parents[2]
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=repository)
    subprocess.run(["tar", "x"], input=archive, cwd=source, check=True)
    program = [sys.executable, "-m", "ontick"]
    return lambda *args: stack.start(*args, env={"PYTHONPATH": str(source.parent)}, program=program)


async def reached(statuses, **wanted):
    async with asyncio.timeout(120):
        async for run in statuses:
            if all(getattr(run, name) == value for name, value in wanted.items()):
                return run


@pytest.mark.soak
async def test_the_first_releases_worker_runs_through_an_upgrade(stack, start_old):
    old_server, old_worker = start_old("serve", "scheduler", "projector"), start_old("worker")
    async with stack.client() as client, client.statuses() as statuses:

        async def do(command):
            result = await client.send(command, timeout=120)
            assert result.ok, result.message

        async def run(job_id, **wanted):
            await do({"type": "job.run", "job_id": job_id})
            return await reached(statuses, job_id=job_id, **wanted)

        await do(log.put("first"))
        await until(lambda: stack.sql("select 1 from ontick.workers"))
        before = await run("first", status="succeeded")
        assert {each["v"] for each in await log.values(stack, "events")} == {1}
        assert old_server.stop() == 0

        new_server = stack.serve("scheduler", "projector")
        await do(log.put("second", needs=["first"]))
        await do(
            {
                "type": "job.put",
                "job": {"id": "both", "kind": "pipeline", "steps": ["first", "second"]},
            }
        )
        await do({"type": "job.run", "job_id": "both"})
        step = await reached(statuses, job_id="second", status="succeeded")
        assert (step.trigger, step.worker) == ("step", before.worker)
        await reached(statuses, job_id="both", status="succeeded")

        newer = {"id": "newer", "kind": "query", "sql": "select 1", "transaction": False}
        await do({"type": "job.put", "job": newer})
        await run("newer", wait_reason="worker_outdated")
        stack.worker()
        assert (await reached(statuses, job_id="newer", status="running")).worker != before.worker
    assert old_worker.alive
    query = "select 1 from ontick.runs where job_id = 'first' having count(*) = 2"
    await until(lambda: stack.sql(query))

    assert new_server.stop() == 0
    written = len(await log.records(stack, "events"))
    old_scheduler = start_old("serve", "scheduler")
    await until(lambda: old_scheduler.log.count("Invalid value 'upgraded'") >= 4)
    assert len(await log.records(stack, "events")) == written
