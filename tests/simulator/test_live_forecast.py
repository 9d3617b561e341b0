"""`ontick forecast` on the real stack."""

import json
from datetime import UTC, datetime, timedelta

from ontick.services.scheduler.restore import read_org
from ontick.services.scheduler.snapshot_format import snapshot_lines
from support.cli import put, task, workers_joined
from support.stack import until


async def state_of(stack):
    return list(snapshot_lines(await read_org(stack.settings, "default")))


async def test_a_forecast_uses_the_history_and_changes_nothing(stack):
    stack.serve("scheduler", "projector")
    stack.worker()
    await workers_joined(stack, 1)
    due = (datetime.now(UTC) + timedelta(hours=3)).replace(minute=0, second=0, microsecond=0)
    cron = f"0 {due.hour} * * *"
    async with stack.client() as client:
        assert (await client.send(put("daily", cron=cron))).ok
        assert (await client.send({"type": "job.run", "job_id": "daily"})).ok
    ((took,),) = await until(
        lambda: stack.sql(
            "select finished_at - started_at from ontick.runs where label = 'Success'"
        )
    )
    before = await state_of(stack)

    plain = stack.cli("forecast", "--hours", "6", "--json")
    assert (plain.returncode, plain.stderr) == (0, "")
    (run,) = json.loads(plain.stdout)["runs"]
    assert datetime.fromisoformat(run["started_at"]) == due
    assert datetime.fromisoformat(run["finished_at"]) == due + took

    assert "1 run: 0 will wait, and 0 will fail." in stack.cli("forecast").stdout

    jobs = [task("daily", cron=cron, metered=True), task("next", after_any=["daily"])]
    jobs.append(task("extra", cron=cron))
    proposal = {"settings": {"daily_capacity_seconds": 0}, "jobs": jobs}
    (stack.dir / "new.json").write_text(json.dumps(proposal))
    shown = stack.cli("forecast", "--with", "new.json")
    assert shown.returncode == 0, shown.stderr
    assert "Runs: 1 added, 0 removed, 1 changed." in shown.stdout
    assert "still waiting at the end: Daily capacity exhausted" in shown.stdout
    assert "Without the file, it does not run out." in shown.stdout

    assert await state_of(stack) == before
