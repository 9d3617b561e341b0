"""One worker, with one total of slots, for every org."""

from contextlib import AsyncExitStack

import pytest

from ontick.services.worker.all_orgs import LEAVE_AFTER_IDLE_SECONDS
from support.stack import until
from support.worker import task, worker_with_handlers
from support.worker_live import Org

SETTINGS = """
[connections.default]
url = "duckdb:///:memory:"
orgs = ["owner"]
"""


@pytest.fixture
async def org_named(live, org):
    """Starts a pool with four slots, and makes orgs that it has never heard of."""
    (live.dir / "ontick.toml").write_text(SETTINGS)
    worker_with_handlers(live, "--all-orgs", "--slots", "4")
    listing = "select 1 from ontick_data.progress where pools = '[]'"

    async def every_partition_knows():
        return not await live.sql(listing)

    await until(every_partition_knows)
    async with AsyncExitStack() as clients:

        async def make(name):
            return Org(live, name, await clients.enter_async_context(live.client(org=name)))

        yield make


async def counts(live, status):
    query = "select org, count(*) from ontick.runs where status = $1 group by org"
    return dict(map(tuple, await live.sql(query, status)))


async def until_counts(live, status, wanted):
    async def reached():
        return await counts(live, status) == wanted

    await until(reached)


async def test_a_pool_serves_new_orgs_fairly_and_keeps_them_apart(live, org_named):
    owner, other = await org_named("owner"), await org_named("other")
    for each in (owner, other):
        await each.put("query", {"kind": "query", "sql": "select 1"})
        await each.put("hold", task("hold", pid_file="pid"), overlap="allow")
    assert (await owner.ended(await owner.run("query")))["status"] == "succeeded"
    assert "no connection 'default'" in (await other.ended(await other.run("query")))["error"]
    agent = await other.row("agents")
    assert (agent["state"], agent["workers"], agent["slots"]) == ("online", 1, 4)
    assert (await other.row("workers"))["all_orgs"]

    first_runs = [await owner.run("hold") for _ in range(8)]
    await until_counts(live, "running", {"owner": 4})
    for _ in range(4):
        await other.run("hold")
    await other.row("runs", job_id="hold", wait_reason="slot")
    # The slots that come free go to the org that has fewer, until both have as many.
    for run_id in first_runs[:3]:
        await owner.send("run.cancel", run_id=run_id)
        await owner.ended(run_id)
    await until_counts(live, "running", {"owner": 2, "other": 2})
    (live.dir / "release").touch()
    await until_counts(live, "succeeded", {"owner": 6, "other": 4})

    # With more orgs than slots, and quick runs, each run still starts once.
    puts = [{"type": "job.put", "job": {"id": "tally", "overlap": "allow"} | task("tally")}]
    runs = [{"type": "job.run", "job_id": "tally"}] * 40
    names = [f"new-{number}" for number in range(9)]
    await owner.client.send_all([each | {"org": name} for name in names for each in puts + runs])
    await until_counts(live, "succeeded", {"owner": 6, "other": 4} | dict.fromkeys(names, 40))
    tally = (live.dir / "tally").read_text().split()
    assert len(tally) == len(set(tally)) == 360

    live.processes[-1].ask_to_stop()
    await other.row("agents", state="offline")


@pytest.mark.soak
@pytest.mark.slow(LEAVE_AFTER_IDLE_SECONDS + 10)
async def test_a_pool_leaves_an_idle_org_and_comes_back_for_its_next_run(org_named):
    idle = await org_named("idle")
    await idle.put("job", task("noop"))
    first = await idle.ended(await idle.run("job"))

    async def has_left():
        return any(each["type"] == "worker.leave" for each in await idle.records("commands"))

    await until(has_left, interval=1)
    second = await idle.ended(await idle.run("job"))
    assert (first["status"], second["status"]) == ("succeeded", "succeeded")
    assert first["worker"] != second["worker"]
