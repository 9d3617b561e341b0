"""From a failing job to its owner's mailbox, through every service."""

from support.receivers import smtp_server
from support.stack import until

OWNER = "ana@example.com"


async def test_three_failures_and_a_recovery_send_two_emails(stack):
    async def send(type, **fields):
        result = await client.send({"type": type, **fields}, timeout=90)
        assert result.ok, result.message

    async def ended(job_id):
        query = "select status from ontick.runs where job_id = $1 and finished_at is not null"
        return [row[0] for row in await stack.sql(f"{query} order by created_at", job_id)]

    async def set_off(job_id):
        """A run that follows another is unattended, as a scheduled one is."""
        before = len(await ended(job_id))
        await send("job.run", job_id="upstream")

        async def one_more():
            return len(await ended(job_id)) > before

        await until(one_more)

    with smtp_server() as box:
        (stack.dir / "ontick.toml").write_text(
            f'[smtp]\nurl = "{box.url}"\n[connections.default]\nurl = "{stack.database_url}"\n'
        )
        stack.serve("scheduler", "projector")
        stack.worker()
        notifier = stack.serve("notifier")
        follower = {"kind": "query", "after_any": ["upstream"]}
        async with stack.client(actor=OWNER) as client:
            await send("org.put", settings={"timezone": "Asia/Tokyo"})
            await send("agent.put", agent={"id": "default", "offline_wait_seconds": 120})
            await send("job.put", job={"id": "upstream", "kind": "task", "handler": "noop"})
            await send("job.put", job=follower | {"id": "nightly", "sql": "table public.orders"})
            for _ in range(3):
                await set_off("nightly")
            await stack.sql("create table public.orders (id int)")
            await set_off("nightly")
            assert await ended("nightly") == ["failed", "failed", "failed", "succeeded"]
            await until(lambda: len(box.mail) >= 2)

            assert notifier.stop() == 0
            assert stack.cli("rebuild").returncode == 0
            stack.serve("notifier")
            # Mail to one address goes in order, so anything sent again would come before this.
            await send("job.put", job=follower | {"id": "last", "sql": "select 1 / 0"})
            await set_off("last")
            await until(lambda: box.to(OWNER)[-1]["Subject"] == "last is failing")

    failure, recovery, _ = box.to(OWNER)
    assert failure["Subject"] == "nightly is failing"
    assert 'relation "public.orders" does not exist' in failure.get_content()
    assert "Asia/Tokyo" in failure.get_content()
    assert recovery["Subject"] == "nightly has recovered"
    shown = await stack.sql("select kind from ontick.notifications where job_id = 'nightly'")
    assert sorted(row[0] for row in shown) == ["failure", "recovery"]
