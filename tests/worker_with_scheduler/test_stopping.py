"""Cancels, time-outs and drains, from the command to the process that does the work."""

import asyncio
import signal
from contextlib import contextmanager

import pytest

from support.stack import until
from support.worker import gone, started_pid, task


@contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


async def stop_and_check(org, how, job_id, run_id):
    if how == "cancel":
        await org.send("job.cancel", job_id=job_id, actor="bo")
    run = await org.ended(run_id)
    assert (run["status"], run["canceled_by"], run["error"]) == (
        ("canceled", "bo", None) if how == "cancel" else ("failed", None, "Timed out after 3 s")
    )
    # At 60 s the scheduler would have ended it with no word from the worker.
    assert run["duration_seconds"] < 60


@pytest.mark.parametrize("first", ["cancel", "claim"])
async def test_a_cancel_races_a_claim(live, org, first):
    worker = await org.worker("--slots", "1")
    await org.put("job", task("hold", pid_file=org.name))
    await org.put("next", task("noop"))

    async def written(topic, field, value):
        async def probe():
            return any(value in str(each.get(field)) for each in await org.records(topic))

        await until(probe)

    async def claim():
        worker.send_signal(signal.SIGCONT)
        await written("commands", "claims", run_id)

    async def cancel():
        canceling.append(asyncio.create_task(org.send("run.cancel", run_id=run_id)))
        await written("commands", "run_id", run_id)

    canceling = []
    with frozen(worker):
        run_id = await org.run("job")
        # The projector has it only once the transaction is wholly committed.
        await org.row("runs", run_id=run_id, status="queued")
        await written("work", "assign", run_id)
        # Neither is read until both are in the log, in this order.
        with frozen(live.processes[0]):
            for step in (cancel, claim) if first == "cancel" else (claim, cancel):
                await step()
    await canceling[0]

    assert ((await org.ended(run_id))["duration_seconds"] or 0) < 60
    started = ["running"] if first == "claim" else []
    assert await org.steps(run_id) == ["pending", "queued", *started, "canceled"]
    assert (await org.ended(await org.run("next")))["status"] == "succeeded"
    mark = live.dir / org.name
    assert not mark.exists() or (first == "claim" and gone(int(mark.read_text() or 2**22)))


@pytest.mark.parametrize("how", ["cancel", "timeout"])
async def test_handlers_and_queries_are_really_stopped(live, org, how):
    (live.dir / "ontick.toml").write_text(
        f'[orgs.{org.name}.connections.pg]\nurl = "{live.database_url}"\n'
        f'[orgs.{org.name}.connections.default]\nurl = "duckdb:///{org.name}.duckdb"\n'
    )
    await org.worker()
    limit = {"timeout_seconds": 3} if how == "timeout" else {}
    sleeping = "select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = $1"
    database = live.database_url.rpartition("/")[2]

    async def handler(name):
        await org.put(name, task(name, pid_file=f"{how}-{name}"), **limit)
        run_id = await org.run(name)
        pid = await started_pid(live, f"{how}-{name}")
        await stop_and_check(org, how, name, run_id)
        await until(lambda: gone(pid))

    async def postgres():
        job = {"kind": "query", "connection": "pg", "sql": "select pg_sleep(600)"}
        # The worker's first query pays for the imports, which a short time-out would not outlast.
        await org.put("pg", job | {"sql": "select 1"})
        await org.ended(await org.run("pg"))
        await org.put("pg", job, **limit)
        run_id = await org.run("pg")
        await until(lambda: live.sql(sleeping, database))
        await stop_and_check(org, how, "pg", run_id)
        assert not await live.sql(sleeping, database)

    async def duckdb():
        endless = "select sum(hash(range)) from range(1000000000000000)"
        await org.put("duck", {"kind": "query", "sql": endless}, **limit)
        run_id = await org.run("duck")
        await until((live.dir / f"{org.name}.duckdb").exists)
        await stop_and_check(org, how, "duck", run_id)

    await asyncio.gather(handler("hold"), handler("polite"), postgres())
    await duckdb()


async def test_a_draining_worker_finishes_its_run_takes_no_other_and_leaves(live, org):
    await org.send("agent.put", agent={"id": "default", "offline_wait_seconds": 600})
    worker = await org.worker()
    await org.put("long", task("hold", pid_file="draining"))
    await org.put("next", task("noop"))
    long = await org.run("long")
    await started_pid(live, "draining")

    worker.send_signal(signal.SIGTERM)
    await org.row("agents", workers=1, slots=0)
    following = await org.run("next")
    (live.dir / "release").touch()
    assert (await org.ended(long))["status"] == "succeeded"
    await org.row("run_queue", run_id=following, wait_reason="agent_offline")
    await until(lambda: not worker.alive)
    assert worker.returncode == 0

    await org.worker()
    assert (await org.ended(following))["status"] == "succeeded"
