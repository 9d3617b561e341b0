"""A report's stages, on a real scheduler and worker."""

import asyncio
from collections import defaultdict

from support.receivers import Web, web_server
from support.stack import until


async def test_stages_slots_and_failures(stack):
    seen = defaultdict(list)

    async def watch(stream):
        async for status in stream:
            seen[status.job_id].append(status)

    async def send(type, **fields):
        result = await client.send({"type": type, **fields}, timeout=90)
        assert result.ok, result.message

    async def start(job_id, destination, **fields):
        job = {"id": job_id, "kind": "report", "destination": destination, "sql": "from range(3)"}
        await send("job.put", job=job | fields)
        await send("job.run", job_id=job_id)

    async def reaches(job_id, status):
        await until(lambda: seen[job_id] and seen[job_id][-1].status == status)
        return seen[job_id][-1]

    def stages(job_id):
        passed = dict.fromkeys(each.status for each in seen[job_id])
        return [status for status in passed if status not in ("pending", "queued")]

    with web_server() as web:
        web.script += [Web.HANG, (403, {}, b"")]
        (stack.dir / "ontick.toml").write_text(
            f'[destinations.hook]\nurl = "{web.url}"\ntimeout_seconds = 600\n'
            '[destinations.folder]\nurl = "file:out"\n'
        )
        stack.serve("scheduler")
        stack.worker("--slots", "1", "--delivery-slots", "1")
        async with stack.client() as client, client.statuses() as stream:
            watching = asyncio.create_task(watch(stream))
            await send("agent.put", agent={"id": "default", "offline_wait_seconds": 120})

            # One report hangs in the only delivery slot, and the only execution slot stays free.
            await start("slow", "hook")
            await until(lambda: web.requests)
            await start("drawn", "folder", format="pdf", limit=2)
            await reaches("drawn", "delivery_queued")
            await start("streamed", "folder", limit=None)
            assert (await reaches("streamed", "succeeded")).row_count == 3
            assert seen["drawn"][-1].status == "delivery_queued"

            await send("job.cancel", job_id="slow")
            await reaches("slow", "canceled")
            drawn = await reaches("drawn", "succeeded")

            await start("bad-sql", "folder", sql="select nothing")
            await start("refused", "hook")
            bad_sql, refused = (
                await reaches("bad-sql", "failed"),
                await reaches("refused", "failed"),
            )

            await start("once", "folder", send_if="changed", format="json")
            sent = await reaches("once", "succeeded")
            await send("job.run", job_id="once")
            await until(lambda: seen["once"][-1].run_id != sent.run_id)
            unsent = await reaches("once", "succeeded")
            watching.cancel()

    assert stages("streamed") == ["running", "succeeded"]
    assert stages("drawn") == ["running", "delivery_queued", "delivering", "succeeded"]
    assert drawn.started_at <= drawn.delivery_queued_at < drawn.delivery_started_at
    assert drawn.delivery_started_at <= drawn.finished_at
    assert (drawn.row_count, drawn.note[:27]) == (2, "Cut short at the limit of 2")
    assert (bad_sql.error_code, refused.error_code) == ("execution", "delivery")
    assert refused.error == "Delivery to hook failed: the webhook answered 403 Forbidden"
    assert unsent.note.startswith(f"Not sent: the result is the same as run {sent.run_id} ")
    suffixes = sorted(path.suffix for path in (stack.dir / "out").iterdir())
    assert suffixes == [".csv", ".json", ".pdf"]
