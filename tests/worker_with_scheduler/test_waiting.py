"""Runs that wait, or are turned away, and what the views say of them."""

from datetime import timedelta

import psutil
import pytest

from support.stack import until
from support.worker import started_pid, task


async def test_a_run_is_held_for_capacity_until_the_allowance_grows(live, org):
    await org.worker()
    await org.send("org.put", settings={"daily_capacity_seconds": 1})
    await org.put("build", task("nap", seconds=1.1), metered=True)
    first = await org.ended(await org.run("build"))

    held = await org.run("build")
    row = await org.row("run_queue", run_id=held, wait_reason="capacity")
    assert row["status"] == "pending"
    assert row["wait_message"].startswith("Daily capacity exhausted — resumes ~")
    assert row["resumes_at"] == first["finished_at"] + timedelta(hours=24)
    assert (await org.row("capacity"))["remaining_seconds"] == 0

    await org.send("org.put", settings={"daily_capacity_seconds": 3600})
    assert (await org.ended(held))["status"] == "succeeded"
    assert not await org.rows("run_queue")


async def test_an_elastic_agent_starts_for_each_run_and_stops_when_idle(live, org):
    (live.dir / "ontick.toml").write_text(f'[agents.burst]\norgs = ["{org.name}"]\n')
    provisioner = live.serve("provisioner")
    await org.send("agent.put", agent={"id": "burst", "kind": "elastic", "idle_timeout_seconds": 1})
    await org.put("job", task("noop"), agent="burst")

    workers = set()
    try:
        for _ in range(2):
            run = await org.ended(await org.run("job"))
            assert run["status"] == "succeeded"
            assert "agent_starting" in await org.steps(run["run_id"])
            workers.add(run["worker"])
            await org.row("agents", agent_id="burst", state="stopped")
        await until(lambda: not psutil.Process(provisioner.pid).children())
    finally:
        provisioner.stop()
    assert len(workers) == 2
    assert [row["seconds"] >= 1 for row in await org.rows("agent_uptime")] == [True, True]


async def test_a_job_fails_while_its_owner_has_no_access_and_recovers_by_itself(live, org):
    async def allow(*users):
        await org.send("agent.put", agent={"id": "vault", "users": users})

    async def follower():
        """The unattended run that a new signal triggers."""
        return await org.ended((await org.row("runs", parent_run_id=await org.run("go")))["run_id"])

    await allow("ana")
    await org.worker("--agent", "vault")
    await org.put("go", {"kind": "datagroup"})
    await org.put("job", task("tally"), actor="ana", agent="vault", after_any=["go"], retries=3)

    await allow("bo")
    refused = await org.client.send({"type": "job.run", "job_id": "job", "actor": "ana"})
    assert refused.code == "forbidden"
    run = await follower()
    assert (run["status"], run["error_code"], run["attempt"]) == ("failed", "access_revoked", 1)
    assert run["error"] == "Schedule owner no longer has access to the configured agent"
    assert (await org.row("jobs", job_id="job", failing=True))["active"]

    await allow("ana", "bo")
    run = await follower()
    assert run["status"] == "succeeded"
    assert (live.dir / "tally").read_text().split() == [run["run_id"]]
    notes = sorted(await org.rows("notifications"), key=lambda row: row["at"])
    assert [(row["kind"], row["recipient"]) for row in notes] == [
        ("failure", "ana"),
        ("recovery", "ana"),
    ]


@pytest.mark.slow(35)
async def test_a_killed_workers_run_fails_and_its_place_goes_to_the_next(live, org):
    doomed = await org.worker("--slots", "1")
    await org.send("org.put", settings={"max_parallel": 1})
    await org.put("long", task("hold", pid_file="long"), metered=True)
    await org.put("next", task("noop"), metered=True)
    long = await org.run("long")
    await started_pid(live, "long")
    following = await org.run("next")
    await org.row("run_queue", run_id=following, wait_reason="parallel")

    doomed.kill()
    await org.worker("--slots", "1")
    run = await org.ended(long)
    assert (run["status"], run["error_code"], run["error"]) == (
        "failed",
        "worker_lost",
        "Worker lost",
    )
    assert (await org.ended(following))["status"] == "succeeded"
    assert (await org.row("agents"))["workers"] == 1
