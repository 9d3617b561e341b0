"""A real worker on the real broker, with the test giving the scheduler's orders."""

import signal

from ontick.events.work import Heartbeat, Leave, Report
from ontick.infra.local.broker import Kafka
from support.stack import Stack, running, until
from support.worker import assignment, fake_scheduler, gone, started_pid, task, worker_with_handlers


async def test_an_attempt_starts_only_on_its_grant_and_only_once(stack, scheduler):
    worker_with_handlers(stack, "--slots", "7", "--agent", "etl")
    join = await scheduler.joined()
    assert (join.org, join.agent, join.slots, join.render_slots) == ("default", "etl", 7, 2)

    await scheduler.order(assign=[assignment(name, task("tally")) for name in ("a", "b", "c", "d")])
    beat = (await until(lambda: [beat for beat in scheduler.said(Heartbeat) if beat.holding]))[0]
    assert (
        scheduler.said(Report)[0].claims == beat.claims == beat.holding == [(x, 1) for x in "abcd"]
    )
    assert not (stack.dir / "tally").exists()

    await scheduler.order(grant=[("a", 1), ("a", 1), ("unknown", 1)], stop=[("b", 1)])
    await scheduler.order(grant=[("a", 1), ("b", 1)])
    await scheduler.order(grant=[("c", 1)], stop=[("c", 1)])
    await scheduler.outcome("a")
    await scheduler.order(grant=[("a", 1), ("d", 1)])
    await scheduler.outcome("d")
    assert (stack.dir / "tally").read_text().split() == ["a", "d"]
    assert sorted((update.run_id, update.status) for update in scheduler.updates()) == [
        ("a", "succeeded"),
        ("c", "stopped"),
        ("d", "succeeded"),
    ]


async def test_a_burst_is_reported_whole_even_when_it_outgrows_a_record(stack, scheduler):
    worker_with_handlers(stack, "--slots", "10000")
    handlers = {"n": task("noop"), "s": task("give"), "a": task("async_give")}
    handlers["e"] = task("missing" * 30)
    jobs = {f"{key}{n}": job for key, job in handlers.items() for n in range(2000)}
    await scheduler.start(**jobs)
    await until(lambda: len(scheduler.updates()) >= len(jobs))
    assert sorted((update.run_id, update.status) for update in scheduler.updates()) == sorted(
        (name, "failed" if name[0] == "e" else "succeeded") for name in jobs
    )


async def test_a_worker_lost_in_one_org_stops_its_runs_there_and_joins_afresh(stack, scheduler):
    worker = worker_with_handlers(stack, "--org", "acme", "--org", "bolt")
    first, other = await scheduler.joined(1), await scheduler.joined(2)
    await scheduler.start(first, lost=task("hold", pid_file="lost"))
    await scheduler.start(other, kept=task("hold", pid_file="kept"))
    lost, _ = await started_pid(stack, "lost"), await started_pid(stack, "kept")

    await scheduler.order(first, dismissed="lost")
    again = await scheduler.joined(3)
    assert again.org == first.org and again.worker != first.worker
    await until(lambda: gone(lost))
    await scheduler.start(first, stale=task("noop"))
    await scheduler.start(again, fresh=task("noop"))
    (stack.dir / "release").touch()
    assert (await scheduler.outcome("kept")).status == (await scheduler.outcome("fresh")).status
    assert {update.run_id for update in scheduler.updates()} == {"kept", "fresh"}

    for join in (again, other):
        await scheduler.order(join, dismissed="retired")
    await until(lambda: not worker.alive)
    assert worker.returncode == 0


async def test_a_second_signal_stops_the_runs_and_leaves(stack, scheduler):
    worker = worker_with_handlers(stack)
    await scheduler.start(long=task("hold", pid_file="long"))
    handler = await started_pid(stack, "long")

    worker.send_signal(signal.SIGTERM)
    await until(lambda: [beat for beat in scheduler.said(Heartbeat) if beat.slots == 0])
    assert not gone(handler)
    worker.send_signal(signal.SIGTERM)
    await until(lambda: scheduler.said(Leave) and not worker.alive)
    assert gone(handler) and worker.returncode == 0 and not scheduler.updates()


async def test_an_outcome_waits_out_kafka_even_in_a_drain(tmp_path):
    with running(Kafka(tmp_path / "kafka")) as (kafka,):
        stack = Stack(kafka.address, "postgresql://unused", tmp_path / "stack")
        try:
            worker = worker_with_handlers(stack)
            async with fake_scheduler(stack.settings) as scheduler:
                await scheduler.start(run=task("hold", pid_file="run"))
                await started_pid(stack, "run")
            kafka.kill()
            (stack.dir / "release").touch()
            worker.send_signal(signal.SIGTERM)
            await until(lambda: "waiting for Kafka" in worker.log)
            kafka.start()
            async with fake_scheduler(stack.settings) as scheduler:
                await until(lambda: scheduler.said(Leave) and not worker.alive)
            assert {(u.run_id, u.status) for u in scheduler.updates()} == {("run", "succeeded")}
            assert isinstance(scheduler.heard[-1], Leave)
        finally:
            stack.close()
