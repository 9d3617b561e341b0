"""A real provisioner on the real broker, with the test writing the scheduler's records."""

import asyncio
import json

import msgspec
import psutil
import pytest

from ontick.events.work import Join, Leave, Provision
from ontick.infra.kafka import producer
from ontick.infra.runtime import Lifecycle
from ontick.infra.topics import open_topics
from ontick.services.provisioner.service import run_provisioner
from support.stack import until
from support.worker import NOW, fake_scheduler, gone


async def provision(stack, *steps):
    """Each step is "ACTION AGENT", or bytes to send as they are."""
    topics = await open_topics(stack.settings)
    async with producer(stack.settings) as client:
        for step in steps:
            if isinstance(step, str):
                action, agent = step.split()
                step = msgspec.json.encode(
                    Provision(org="default", agent=agent, action=action, at=NOW)
                )
            partition = topics.partition_of("default")
            await client.send_and_wait(topics.name("provisioning"), step, partition=partition)


def commands(stack, name, before_start="true", extra=""):
    def command(action, before):
        return json.dumps(["sh", "-c", f"{before} && echo {action} {{agent}} {{org}} >> done"])

    with (stack.dir / "ontick.toml").open("a") as file:
        file.write(f'[agents.{name}]\ndriver = "command"\n{extra}\n')
        file.write(f"start = {command('start', before_start)}\nstop = {command('stop', 'true')}\n")


def done(stack, agent):
    path = stack.dir / "done"
    lines = path.read_text().splitlines() if path.exists() else []
    return [line.split()[0] for line in lines if line.endswith(f" {agent} default")]


async def test_only_the_newest_of_the_past_is_acted_on_and_a_replica_takes_over(stack):
    commands(stack, "a")
    commands(stack, "b")
    await provision(stack, "start a", "start b", b"junk", "stop a", "start nobody", "stop b")
    await provision(stack, "start b")
    first = stack.serve("provisioner")
    await until(lambda: done(stack, "a") and done(stack, "b"))
    assert (done(stack, "a"), done(stack, "b")) == (["stop"], ["start"])
    assert "no [agents.nobody]" in first.log

    stack.serve("provisioner")
    assert first.stop() == 0
    await provision(stack, "start a")
    await until(lambda: done(stack, "a")[-1] == "start")
    assert set(done(stack, "b")) == {"start"}


async def test_a_slow_or_failing_command_holds_up_no_other_agent(stack):
    commands(stack, "slow", "touch begun; until [ -e release ]; do sleep 0.05; done")
    commands(stack, "flaky", "{ [ -e mended ] || { echo out of quota; exit 4; }; }")
    commands(stack, "hung", "{ sleep 600 & echo $! > pid; wait; }", "timeout_seconds = 1")
    commands(stack, "quick")
    provisioner = stack.serve("provisioner")
    await provision(stack, "start slow", "start flaky", "start hung")
    await until((stack.dir / "begun").exists)
    await provision(stack, "stop slow", "start slow", "stop slow", "start slow", "start quick")
    await until(lambda: done(stack, "quick"))
    assert not done(stack, "slow")

    await until(lambda: "exited with status 4: out of quota" in provisioner.log)
    await until(lambda: "did not finish in 1 s" in provisioner.log)
    await provision(stack, "stop hung")
    (stack.dir / "release").touch()
    (stack.dir / "mended").touch()
    await until(lambda: done(stack, "flaky") and done(stack, "hung") and done(stack, "slow")[2:])
    assert done(stack, "slow") == ["start", "stop", "start"]
    assert gone(int((stack.dir / "pid").read_text()))


async def test_a_worker_process_is_started_once_adopted_and_stopped(stack):
    (stack.dir / "ontick.toml").write_text('[agents.burst]\nargs = ["--slots", "3"]\n')
    async with fake_scheduler(stack.settings) as scheduler:
        first = stack.serve("provisioner")
        await provision(stack, "start burst")
        join = await scheduler.joined()
        assert (join.agent, join.slots) == ("burst", 3)
        await provision(stack, "start burst")
        await until(lambda: first.log.count("agent started") == 2)
        (worker,) = psutil.Process(first.pid).children()

        try:
            first.kill()
            second = stack.serve("provisioner")
            await until(lambda: "agent started" in second.log)
            assert not gone(worker.pid) and not psutil.Process(second.pid).children()
            await provision(stack, "stop burst", "stop burst")
            await until(lambda: gone(worker.pid) and scheduler.said(Leave))
        finally:
            if not gone(worker.pid):
                worker.kill()

        await provision(stack, "start burst")
        await scheduler.joined(2)
        (worker,) = psutil.Process(second.pid).children()
        assert second.stop() == 0
        assert gone(worker.pid) and len(scheduler.said(Join)) == 2


@pytest.mark.parametrize("newer", [{"v": 2}, {"action": "hibernate"}])
async def test_a_partition_with_a_newer_releases_record_is_given_up_untouched(stack, newer):
    commands(stack, "a")
    order = {"org": "default", "agent": "a", "action": "stop", "at": NOW} | newer
    await provision(stack, "start a", msgspec.json.encode(order), "start a")
    partition = (await open_topics(stack.settings)).partition_of("default")
    life = Lifecycle()
    provisioner = asyncio.create_task(run_provisioner(stack.settings, life))
    try:
        # With this as its only obstacle, it has caught up with the other partition.
        await until(
            lambda: (
                [each[:23] for each in life.health.obstacles()]
                == [f"provisioner partition {partition}"]
            )
        )
        assert "a newer ontick wrote it" in life.health.obstacles()[0]
    finally:
        life.stop()
        await provisioner
    assert done(stack, "a") == []
