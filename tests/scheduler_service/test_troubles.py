"""What the scheduler does about a bug in its core, lost commands, a wrong clock and a stall."""

import httpx
import pytest
from aiokafka.admin import NewPartitions, RecordsToDelete

from ontick.events.events import ClockRewound, Quarantined, RunCreated
from ontick.events.intake import RESET_RECORD
from ontick.events.log import ClockReset, CommandsLost, Decision, Outage, Position
from ontick.events.times import DAY
from ontick.infra.kafka import producer
from ontick.infra.local.ports import claim_port
from ontick.infra.topics import admin_client, open_topics
from support import log
from support.stack import until

# The real scheduler, with bugs that strike after the state has been changed.
BUGGY = """
from ontick.services.cli.main import main
from ontick.services.scheduler import owner
from ontick.services.scheduler.core import admission, jobs, occurrences, overlap, settle, workers

def break_after(module, name, strikes):
    real = getattr(module, name)
    def broken(step, *args, **options):
        result = real(step, *args, **options)
        if strikes(step, *args):
            raise ZeroDivisionError("a bug")
        return result
    setattr(module, name, broken)

break_after(jobs, "put", lambda step, command, _: command.job.id == "bad-command")
break_after(overlap, "fire", lambda step, job, _: job.policy.priority == 13)
break_after(admission, "admit", lambda step, *_: step.org.facts.settings.max_parallel == 13)
break_after(workers, "handle", lambda step, message: message.worker == "bad-worker")
break_after(occurrences, "collect", lambda step: "bad-tick" in step.org.jobs)
break_after(settle, "rebuild_agenda", lambda step: "bad-restart" in step.org.jobs)
owner.RETRY_SECONDS = 0.1
main()
"""


@pytest.fixture
async def buggy(stack):
    stack.start("serve", "scheduler", program=log.python(BUGGY))
    async with stack.client() as client:
        assert (await client.send(log.put("good"), timeout=90)).ok
        yield client


async def jobs_run(stack):
    return {event.job_id for event in await log.events(stack, RunCreated)}


async def has_run(stack, job_id):
    return job_id in await jobs_run(stack)


async def test_a_command_that_raises_gets_an_internal_result_and_has_no_effect(buggy):
    commands = [log.put("before"), log.put("bad-command"), log.put("after")]
    commands += [{"type": "job.pause", "job_id": command["job"]["id"]} for command in commands]
    results = await buggy.send_all(commands)
    assert [result.code for result in results] == [None, "internal", None, None, "not_found", None]
    assert "ZeroDivisionError" in results[1].message


@pytest.mark.slow(120)
async def test_a_job_whose_firing_raises_is_quarantined_until_it_is_put_again(stack, buggy):
    every_minute = {"cron": "* * * * *"}
    await buggy.send_all(
        [log.put("bad", priority=13, **every_minute), log.put("b", **every_minute)]
    )
    await until(lambda: has_run(stack, "b"))
    (event,) = await until(lambda: log.events(stack, Quarantined))
    assert (event.job_id, event.error) == ("bad", "ZeroDivisionError: a bug")
    assert await jobs_run(stack) == {"b"}
    await buggy.send(log.put("bad", **every_minute))
    await until(lambda: has_run(stack, "bad"))


@pytest.mark.slow(60)
async def test_an_org_whose_settling_raises_is_quarantined_and_others_go_on(stack, buggy):
    await buggy.send({"type": "org.put", "settings": {"max_parallel": 13}})
    (event,) = await until(lambda: log.events(stack, Quarantined))
    assert event.job_id is None
    await buggy.send(log.put("stuck", cron="* * * * *"))
    await buggy.send_all(log.put(f"j{n}", org=f"org-{n}", cron="* * * * *") for n in range(6))
    for number in range(6):
        await until(lambda number=number: has_run(stack, f"j{number}"))
    assert not await has_run(stack, "stuck")
    await buggy.send({"type": "org.put", "settings": {"max_parallel": None}})
    await until(lambda: has_run(stack, "stuck"))


async def test_a_tick_or_a_restart_that_raises_quarantines_only_its_org(stack, buggy):
    async def quarantined():
        decisions = await log.entries(stack, Decision)
        return {each.org for each in decisions if Quarantined in map(type, each.events)}

    async def both_are_quarantined():
        return await quarantined() == {ticking, restarting}

    topics = await open_topics(stack.settings)
    home = topics.partition_of("default")
    ticking, restarting, *_ = (o for o in map(str, range(99)) if topics.partition_of(o) == home)
    await buggy.send(log.put("bad-restart", org=restarting))
    # This one makes the partition reload, and so restart.
    await buggy.send(log.put("bad-command"))
    await buggy.send(log.put("bad-tick", org=ticking, cron="* * * * *"))
    await until(both_are_quarantined)
    await buggy.send(log.put("after", cron="* * * * *"))
    await until(lambda: has_run(stack, "after"))
    (scheduler,) = stack.processes
    assert scheduler.log.count("ZeroDivisionError: a bug\n\nThe above exception") >= 3


async def test_a_report_that_raises_is_dead_lettered_and_quarantines_its_org(stack, buggy):
    report = {"type": "worker.report", "org": "default", "worker": "bad-worker"}
    offset = await log.publish(stack, await log.home(stack, "commands"), report)
    await until(lambda: log.events(stack, Quarantined))
    (letter,) = await log.values(stack, "dead-letters")
    assert letter["offset"] == offset and "ZeroDivisionError" in letter["reason"]


async def test_commands_deleted_unread_and_the_outage_are_recorded(stack):
    scheduler = stack.serve("scheduler")
    place = await log.home(stack, "commands")
    async with stack.client() as client:
        await client.send(log.put("a"), timeout=90)
        await until(lambda: _ticked(stack, 2))
        assert scheduler.stop() == 0
        last = await log.publish(stack, place, log.put("lost"))
        async with admin_client(stack.settings) as admin:
            await admin.delete_records({place: RecordsToDelete(last + 1)})
        scheduler = stack.serve("scheduler")
        result = await client.send({"type": "job.run", "job_id": "lost"}, timeout=90)
    assert result.code == "not_found"
    (loss,) = await log.entries(stack, CommandsLost)
    assert loss.first_offset <= last == loss.next_offset - 1
    await until(lambda: "commands were lost unread" in scheduler.log)
    outage, *_ = await until(lambda: log.entries(stack, Outage))
    assert outage.since < outage.at


async def _ticked(stack, partitions):
    ticked = [r for r in await log.records(stack, "events") if b'"last_tick_at":"' in r.value]
    return len({record.partition for record in ticked}) == partitions


@pytest.mark.slow(120)
async def test_a_log_whose_time_ran_ahead_is_an_alert_and_a_reset_repairs_it(stack):
    scheduler = stack.serve("scheduler")
    async with stack.client() as client:
        await client.send(log.put("a"), timeout=90)
        assert scheduler.stop() == 0
        events = await log.home(stack, "events")
        mine = [r for r in await log.records(stack, "events") if r.partition == events.partition]
        position = log.ENTRY.decode(mine[-1].value)
        assert isinstance(position, Position)
        position.at += 400 * DAY
        await log.publish(stack, events, position)

        scheduler = stack.serve("scheduler")
        await until(lambda: "ontick clock-reset" in scheduler.log)
        assert (await client.send(log.put("b", cron="* * * * *"))).at == position.at
        await until(lambda: has_run(stack, "b"))
        await log.publish(stack, await log.home(stack, "commands"), RESET_RECORD)
        assert (await client.send(log.put("c", cron="* * * * *"))).at < position.at - 399 * DAY
    await until(lambda: has_run(stack, "c"))
    (reset,) = await log.entries(stack, ClockReset)
    assert reset.was == position.at
    assert [ClockRewound()] in [each.events[:1] for each in await log.entries(stack, Decision)]


async def test_health_and_metrics_show_an_open_transaction_that_blocks_the_commands(stack):
    port = claim_port()
    scheduler = stack.start("serve", "scheduler", "--health-port", port)
    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:

        async def readiness_is(status):
            return (await http.get("/readyz")).status_code == status

        place = await log.home(stack, "commands")
        async with stack.client() as client:
            await client.send({"type": "org.put", "settings": {"licensed": False}}, timeout=90)
            await log.publish(stack, place, b"garbage")
            await client.send(log.put("a", metered=True, run_on_create=True))
        await until(lambda: readiness_is(200))

        async def held_is_counted():
            return 'reason="license",status="pending"} 1.0' in (await http.get("/metrics")).text

        await until(held_is_counted)
        assert "ontick_dead_letters_total 1.0" in (await http.get("/metrics")).text

        options = {"transactional_id": f"{stack.prefix}.user", "transaction_timeout_ms": 300_000}
        async with producer(stack.settings, **options) as user:
            await user.begin_transaction()
            await user.send_and_wait(place.topic, b"{}", partition=place.partition)
            await until(lambda: readiness_is(503))
            assert "open transaction" in (await http.get("/readyz")).text
            assert "open transaction" in scheduler.log
            assert (await http.get("/healthz")).status_code == 200
            await user.abort_transaction()
        await until(lambda: readiness_is(200))


STUCK = """
import threading
from ontick.services.cli.main import main
from ontick.services.scheduler import service
from ontick.services.scheduler.core import jobs

service.STALL_SECONDS = 3
jobs.put = lambda *_: threading.Event().wait()
main()
"""


async def test_the_watchdog_ends_a_stuck_scheduler(stack):
    scheduler = stack.start("serve", "scheduler", program=log.python(STUCK))
    await log.publish(stack, await log.home(stack, "commands"), log.put("a"))
    await until(lambda: not scheduler.alive)
    assert scheduler.returncode == 70
    assert "the scheduler is stuck" in scheduler.log


CANCELED = """
import asyncio
from ontick.services.cli.main import main
from ontick.services.scheduler import owner

async def restore(*_, **__):
    raise asyncio.CancelledError

owner.restore = restore
raise SystemExit(main())
"""


async def test_a_scheduler_does_not_outlive_the_owner_of_a_partition(stack):
    scheduler = stack.start("serve", "scheduler", program=log.python(CANCELED))
    await until(lambda: not scheduler.alive)
    assert scheduler.returncode == 1
    assert "have ended" in scheduler.log


async def test_another_partition_count_is_refused(stack):
    topic = (await log.home(stack, "commands")).topic
    async with admin_client(stack.settings) as admin:
        await admin.create_partitions({topic: NewPartitions(3)})

        async def grown():
            return len((await admin.describe_topics([topic]))[0]["partitions"]) == 3

        await until(grown)
    refused = stack.cli("serve", "scheduler")
    assert refused.returncode == 1
    assert "has 3 partitions" in refused.stderr and "Traceback" not in refused.stderr
