"""`ontick logs`, with a real scheduler, worker and projector."""

import shutil
from pathlib import Path

from support import worker
from support.stack import until
from support.worker import task


async def test_a_pipelines_steps_pass_outputs_on_and_its_log_is_theirs(org):
    stack = org.stack
    shutil.copy(Path(worker.__file__).with_name("log_handlers.py"), stack.dir)
    await org.worker("--import", "log_handlers")
    await org.put("first", task("returns"))
    await org.put("second", task("returns", say="mine"), needs=["first"])
    await org.put("last", task("shares"), needs=["second"])
    await org.put("all", {"kind": "pipeline", "steps": ["first", "second", "last"]})
    assert "all has not run yet" in stack.cli("logs", "all", "--org", org.name).stderr

    (run_id,) = (await org.send("job.run", job_id="all", params={"say": "\x1b[1mhi"})).run_ids
    await org.row("runs", job_id="last", status="running")
    following = stack.start("logs", "all", "-f", "--org", org.name)
    await until(lambda: "[first] \\x1b[1mhi\n[second] \\x1b[1mhi\n" in following.log)
    (stack.dir / "release").touch()
    await until(lambda: not following.alive)
    last = await org.row("runs", job_id="last")
    assert following.returncode == 0 and following.log.endswith(f"[last] {last['run_id']} thread\n")
    assert (await org.ended(run_id))["status"] == "succeeded"
    assert '"inputs":{"first":{"params"' in (await org.row("runs", job_id="second"))["output"]
    alone = stack.cli("logs", last["run_id"], "--org", org.name)
    assert alone.stdout.startswith(f"{last['run_id']} began\n")
    assert "no run or job" in stack.cli("logs", run_id, "--org", "another").stderr
