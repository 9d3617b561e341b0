"""A backup of a system at work, which goes on after it and is then lost."""

from datetime import UTC, datetime

from msgspec import json

from ontick.events import events as e
from ontick.events.log import Position
from ontick.events.work import Heartbeat, Join, Report, Update
from ontick.infra.postgres import connect
from ontick.services.web.tokens import list_tokens, make_token, revoke_token
from support import log
from support.backups import backup, publish_entries, restore
from support.notifier import ANA, BEN, configure, in_process, jobs, receipts
from support.receivers import smtp_server
from support.stack import until

WORKER = {"org": "default", "worker": "w1"}
SLOTS = {"agent": "remote", "slots": 2}


async def send(client, type, **fields):
    result = await client.send({"type": type, **fields}, timeout=90)
    assert result.ok, result.message
    return result


async def fail(stack, client, job_id):
    """A follower's run is unattended, so its failure makes an alert."""
    worker = {"org": "default", "worker": "failer"}
    await send(client, "job.put", job={"id": f"before-{job_id}", "kind": "datagroup"})
    await send(client, **log.put(job_id, after_any=[f"before-{job_id}"], notify=[ANA, BEN]))
    await write(stack, Join(**worker, agent="default", slots=1))
    await send(client, "job.run", job_id=f"before-{job_id}")
    run_id = (await log.events(stack, e.RunCreated))[-1].run_id
    claim = Report(**worker, claims=[(run_id, 1)])
    await write(stack, claim, Report(**worker, updates=[Update(run_id, 1, "failed")]))


async def write(stack, *bodies):
    await log.publish(stack, await log.home(stack, "commands"), *bodies)


async def until_events(stack, kind, wanted):
    async def found():
        events = await log.events(stack, kind)
        return events if wanted(events) else None

    return await until(found, interval=0.3)


async def ids(stack):
    runs, alerts = [await log.events(stack, kind) for kind in (e.RunCreated, e.Notified)]
    return [run.run_id for run in runs] + [each.notification.notification_id for each in alerts]


async def test_work_in_flight_goes_on_after_the_restore_of_an_older_backup(stack, new, folder):
    async with connect(stack.settings) as connection:
        await make_token(connection, org="default", user="ana", role="admin")
        revoked, _ = await make_token(connection, org="default", user="ben", role="viewer")
        await revoke_token(connection, revoked.token_id)
        tokens = await list_tokens(connection)
    with smtp_server() as box:
        for each in (stack, new):
            configure(each, box.url)
        box.replies[BEN] = "451 down"
        scheduler = stack.serve("scheduler")
        async with stack.client() as client:
            await fail(stack, client, "half-sent")
            async with in_process(stack):
                await receipts(stack, 1)
            await fail(stack, client, "unsent")
            await send(client, "agent.put", agent={"id": "burst", "kind": "elastic"})
            await send(client, **log.put("waits", agent="burst"))
            await send(client, "job.run", job_id="waits")
            assert (await backup(stack, folder)).new_records
            await send(client, "agent.put", agent={"id": "remote"})
            await write(stack, Join(**WORKER, **SLOTS))
            await send(client, **log.put("slow", agent="remote", overlap="allow"))
            done, lost = [(await send(client, "job.run", job_id="slow")).run_ids[0] for _ in "12"]
            await write(stack, Report(**WORKER, claims=[(done, 1), (lost, 1)]))
            await until_events(stack, e.RunStarted, lambda found: lost in str(found))

            scheduler.stop()
            await write(stack, log.put("undecided"), b"not a command")
            await write(stack, Report(**WORKER, updates=[Update(done, 1, "succeeded")]))
            await write(stack, Heartbeat(**WORKER, **SLOTS, holding=[(lost, 1)]))
            assert (await backup(stack, folder)).manifest.commands.records == 3
            backed_up = await ids(stack)

            scheduler = stack.serve("scheduler")
            await fail(stack, client, "forgotten")
            await until_events(stack, e.Notified, lambda found: len(found) == 3)
            scheduler.kill()
        forgotten = set(await ids(stack)) - set(backed_up)

        await restore(new, folder, partitions=3)
        assert await ids(new) == backed_up
        [order] = await log.values(new, "provisioning")
        assert (order["agent"], order["action"]) == ("burst", "start")
        async with connect(new.settings) as connection:
            assert await list_tokens(connection) == tokens
        del box.replies[BEN]
        new.serve("scheduler")
        async with new.client() as client, in_process(new):
            await write(new, Heartbeat(**WORKER, **SLOTS))
            await send(client, "job.pause", job_id="undecided")
            # It is still failing, so this sends nothing.
            await fail(new, client, "half-sent")
            await fail(new, client, "fresh")
            await until(lambda: len(box.mail) >= 6)
    assert jobs(box, ANA) == jobs(box, BEN) == ["half-sent", "unsent", "fresh"]
    ended = {run.run_id: (run.status, run.error_code) for run in await log.events(new, e.RunEnded)}
    assert (ended[done], ended[lost]) == (("succeeded", None), ("failed", "worker_lost"))
    [letter] = await log.records(new, "dead-letters")
    assert json.decode(letter.value)["first_bytes"] == "not a command"
    restored = await ids(new)
    assert len(restored) == len(set(restored)) > len(backed_up) + len(forgotten)
    assert len(forgotten) == 3
    assert not forgotten & set(restored)


async def test_commands_that_were_set_aside_are_kept_and_those_that_went_ahead_are_not(
    stack, new, folder
):
    place = await log.home(stack, "commands")
    names = {"decided": "default", "aside": "default", "ahead": "quiet", "aside-too": "default"}
    last = await log.publish(stack, place, *(log.put(*each) for each in names.items()))
    await log.publish(stack, place, log.put("unread", "quiet"))
    position = Position(at=datetime.now(UTC), next_offset=last + 1, waiting={"default": last - 2})
    await publish_entries(stack, place.partition, [position])
    await backup(stack, folder)
    await restore(new, folder, partitions=1)
    restored = [command["job"]["id"] for command in await log.values(new, "commands")]
    assert restored == ["aside", "aside-too", "unread"]
