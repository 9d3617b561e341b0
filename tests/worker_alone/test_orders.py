"""Orders that cannot reach a worker, or that it cannot read. The worker runs in this process."""

import asyncio

import pytest
from msgspec import json

from ontick.events.work import PROTOCOL, Heartbeat
from ontick.infra.kafka import producer
from ontick.infra.runtime import Lifecycle
from ontick.infra.topics import admin_client, open_topics
from ontick.services.worker import order_reader, service
from ontick.services.worker.role import worker_role
from ontick.services.worker.service import WorkerOptions
from support.stack import until
from support.worker import assignment, task


@pytest.fixture
async def obstacles(stack, scheduler, monkeypatch):
    """Starts a worker for two orgs, and gives what its /readyz would say."""
    monkeypatch.setattr(order_reader, "STALL_SECONDS", 1.5)
    monkeypatch.setattr(service, "HEARTBEAT_SECONDS", 0.2)
    connection = '[connections.default]\nurl = "duckdb:///:memory:"\norgs = ["acme", "bolt"]'
    (stack.dir / "ontick.toml").write_text(connection)
    life = Lifecycle()
    worker = asyncio.create_task(
        worker_role(WorkerOptions(orgs=["acme", "bolt"]))(stack.settings, life)
    )
    await scheduler.joined(2)
    await until(lambda: not life.health.obstacles())
    yield lambda: "\n".join(life.health.obstacles())
    assert not worker.done()
    worker.cancel()
    await asyncio.wait([worker])


async def test_a_worker_that_orders_cannot_reach_is_not_ready(stack, scheduler, obstacles):
    topics = await open_topics(stack.settings)
    work, partition = topics.name("work"), topics.partition_of("acme")
    async with (
        producer(stack.settings, transactional_id=stack.prefix) as client,
        client.transaction(),
    ):
        await client.send_and_wait(work, b"{}", partition=partition)
        await until(lambda: f"an open transaction blocks partition {partition} at" in obstacles())
    await until(lambda: not obstacles())

    async with admin_client(stack.settings) as admin:
        await admin.delete_topics([work])
    await until(lambda: f"cannot read {work}: no broker answers for partition" in obstacles())


async def test_a_stored_job_is_not_judged_by_the_rules_for_input(stack, scheduler, obstacles):
    assert (await scheduler.joined()).protocol == PROTOCOL
    job = {"kind": "quality", "sql": "select 1 as n", "colour": "red", "notify": "nobody"}
    job |= {"missed": "sometimes", "rules": [{"type": "row_count", "min": 1, "colour": "red"}]}
    await scheduler.start(stored=job, needed=job | {"sql": 7})
    assert (await scheduler.outcome("stored")).row_count == 1
    assert "cannot read the job's sql" in (await scheduler.outcome("needed")).error


async def test_an_unreadable_assignment_fails_its_own_run_alone(scheduler, obstacles):
    def written(run_id, job, **fields):
        return json.decode(json.encode(assignment(run_id, job))) | fields

    assigned = [
        written("date", task("noop"), run_date="soon"),
        written("handler", {"kind": "task", "handler": 7}),
        written("kind", {"kind": "teleport"}),
        {"names": "no run"},
        written("good", task("noop") | {"colour": "red"}, colour="red"),
    ]
    names = ["date", "handler", "kind", "good"]
    await scheduler.order(assign=assigned, grant=[(name, 1) for name in names])
    date, handler, kind, good = [await scheduler.outcome(name) for name in names]
    assert good.status == "succeeded"
    for outcome, cause in ((date, "$.run_date"), (handler, "$.handler"), (kind, "teleport")):
        assert outcome.status == "failed"
        assert "This worker cannot read" in outcome.error and cause in outcome.error

    await scheduler.order(grant="everything")
    await until(lambda: "unreadable orders at offset" in obstacles() and "$.grant" in obstacles())
    await scheduler.start(later=task("noop"))
    assert (await scheduler.outcome("later")).status == "succeeded"
    await until(lambda: not obstacles())


@pytest.mark.parametrize("newer", [{"v": 2}, {"dismissed": "paused"}])
async def test_orders_of_a_newer_release_are_left_to_other_workers(scheduler, obstacles, newer):
    def last_heartbeat(join):
        return [each for each in scheduler.said(Heartbeat) if each.org == join.org][-1]

    first, other = await scheduler.joined(1), await scheduler.joined(2)
    await scheduler.order(first, assign=[assignment("held", task("noop"))])
    await until(lambda: any(each.holding for each in scheduler.said(Heartbeat)))
    await scheduler.order(first, grant=[("held", 1)], **newer)
    await until(lambda: last_heartbeat(first).slots == 0)
    assert last_heartbeat(first).holding == []
    assert f"worker for {first.org}: cannot read its orders" in obstacles()
    assert "a newer ontick wrote it" in obstacles()

    await scheduler.start(other, served=task("noop"))
    assert (await scheduler.outcome("served")).status == "succeeded"
    assert not scheduler.updates("held")


async def test_a_worker_retired_by_one_org_goes_on_serving_the_other(scheduler, obstacles):
    deleted, other = await scheduler.joined(1), await scheduler.joined(2)
    await scheduler.order(deleted, dismissed="retired")
    await scheduler.start(deleted, stale=task("noop"))
    await scheduler.start(other, served=task("noop"))
    assert (await scheduler.outcome("served")).status == "succeeded"
    await until(lambda: {message.org for message in scheduler.heard[-4:]} == {other.org})
    await until(lambda: not obstacles())
    assert not scheduler.updates("stale")
