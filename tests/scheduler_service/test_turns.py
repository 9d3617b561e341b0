"""Orgs take turns with their commands: the real loop, over a list that stands for the log."""

import random
from types import SimpleNamespace

import pytest
from msgspec import json

from ontick.events.events import CommandHandled, RunCreated
from ontick.events.intake import RESET_RECORD, TICK_RECORD
from ontick.events.log import ENTRY, ClockReset, Decision, Position
from ontick.infra.topics import Topics
from ontick.services.scheduler import turns
from ontick.services.scheduler.batch import KnownFaults
from ontick.services.scheduler.command_buffer import CommandBuffer, Fetched
from ontick.services.scheduler.core.partition import Partition
from ontick.services.scheduler.ownership import Ownership
from ontick.services.scheduler.restore import Restored, _replay
from support.log import put


class Crash(Exception):
    pass


class Owner:
    def __init__(self):
        self.commands, self.entries, self.millis = [], [], 1_700_000_010_000
        self.fails_to_commit = False
        self.take_over()

    def take_over(self):
        restored = Restored(Partition(500))
        for entry in self.entries:
            _replay(restored, entry)
        snapshotter = SimpleNamespace(committed=lambda *_: None, idled=lambda: None)
        self.ownership = ownership = Ownership(
            None, Topics("test", 1), 0, restored, CommandBuffer(), self, snapshotter, KnownFaults()
        )
        ownership.core.restart()
        ownership.buffer.open(ownership.next_offset)
        self._fetched = ownership.next_offset

    async def commit(self, records):
        if self.fails_to_commit:
            raise Crash
        self.entries += [ENTRY.decode(value) for _, value in records["events", 0]]
        return {("events", 0): len(self.entries)}

    def send(self, *bodies):
        for body in bodies:
            value = body if isinstance(body, bytes) else json.encode(body)
            place = {"topic": "commands", "partition": 0, "offset": len(self.commands)}
            self.commands.append(SimpleNamespace(**place, timestamp=self.millis, value=value))

    @property
    def busy(self):
        ownership = self.ownership
        unread = self._fetched < len(self.commands) or ownership.buffer.records
        return bool(unread or len(ownership.turns) or ownership.core.unsettled)

    async def batch(self, fetch=1000):
        buffer, records = self.ownership.buffer, self.commands[self._fetched :][:fetch]
        buffer.accept(Fetched(buffer.wanted, self._fetched, records, len(self.commands)))
        self._fetched += len(records)
        await self.ownership.process_batch()

    async def drain(self):
        while self.busy:
            await self.batch()

    def events(self, kind):
        decisions = (each for each in self.entries if isinstance(each, Decision))
        return [event for each in decisions for event in each.events if isinstance(event, kind)]

    def answered(self, org):
        results = (event.result for event in self.events(CommandHandled))
        return [result.job_id for result in results if result.org == org]


@pytest.fixture
def owner(monkeypatch):
    """A batch has time for one command."""
    monkeypatch.setattr(turns, "SHARE_SECONDS", 0)
    return Owner()


async def test_a_tick_and_a_neighbours_command_go_ahead_of_a_burst(owner):
    owner.send(TICK_RECORD, put("due", org="quiet", cron="14 22 * * *"))
    await owner.drain()
    owner.millis += 29_000
    owner.send(TICK_RECORD)
    owner.send(*(put(f"job-{n}", org="busy") for n in range(50)), put("new", org="quiet"))
    owner.millis += 1000
    owner.send(TICK_RECORD)
    await owner.batch()
    assert [run.job_id for run in owner.events(RunCreated)] == ["due"]
    await owner.batch()
    assert owner.answered("quiet") == ["due", "new"]
    assert (owner.entries[-1].next_offset, owner.entries[-1].waiting) == (55, {"busy": 4})
    await owner.drain()
    assert owner.answered("busy") == [f"job-{n}" for n in range(50)]
    assert owner.entries[-1].waiting == {}


async def test_a_tick_goes_ahead_of_quick_commands_that_write_much(monkeypatch):
    monkeypatch.setattr(turns, "SHARE_SECONDS", float("inf"))
    owner, names = Owner(), [f"job-{n}" for n in range(8)]
    owner.send(TICK_RECORD, *(put(name, cron="@daily", back_runs=1000) for name in names))
    owner.millis += 1000
    owner.send(TICK_RECORD)
    await owner.batch()
    assert owner.entries[-1].last_tick_at.timestamp() * 1000 == owner.millis
    assert owner.answered("default") == names[:2]


async def test_input_is_read_while_large_pipelines_start():
    owner, steps = Owner(), [f"step-{n}" for n in range(2500)]
    pipeline = {"id": "large", "kind": "pipeline", "steps": steps, "overlap": "allow"}
    owner.send(TICK_RECORD, {"type": "job.put", "job": pipeline})
    await owner.drain()
    owner.send(*[{"type": "job.run", "job_id": "large"}] * 3)
    owner.millis += 1000
    owner.send(TICK_RECORD)
    await owner.batch()
    assert owner.entries[-1].last_tick_at.timestamp() * 1000 == owner.millis
    assert len(owner.events(RunCreated)) < 2 * len(steps)


async def test_a_job_paused_during_an_outage_does_not_catch_up(owner):
    owner.send(TICK_RECORD, put("a", cron="14 22 * * *"))
    await owner.drain()
    owner.take_over()
    owner.send(put("b"), put("c"), {"type": "job.pause", "job_id": "a"})
    owner.millis += 60_000
    owner.send(TICK_RECORD)
    await owner.drain()
    assert owner.ownership.core.last_tick_at and not owner.events(RunCreated)


async def test_a_clock_reset_follows_the_commands_before_it(owner):
    owner.send(TICK_RECORD, put("a"), put("b"))
    owner.millis -= 60_000
    owner.send(RESET_RECORD)
    await owner.drain()
    (reset,) = (each for each in owner.entries if isinstance(each, ClockReset))
    assert owner.answered("default") == ["a", "b"] and owner.ownership.core.now == reset.at


@pytest.mark.parametrize(("limit", "most"), [("MAX_WAITING_BYTES", 1000), ("MAX_WAITING_ORGS", 4)])
async def test_what_is_set_aside_is_bounded(owner, monkeypatch, limit, most):
    monkeypatch.setattr(turns, limit, most)
    owner.send(*(put("a", org=f"org-{n}") for n in range(20)))
    while owner.busy:
        await owner.batch()
        assert len(owner.ownership.turns) < 4
    assert len(owner.events(CommandHandled)) == 20


@pytest.mark.parametrize("seed", range(40))
async def test_through_crashes_each_command_is_decided_once_and_in_its_orgs_order(
    seed, monkeypatch
):
    rng, owner = random.Random(seed), Owner()
    # Each command seems to take a second, so that the share is a number of commands.
    seconds = iter(range(10**6))
    monkeypatch.setattr(turns, "time", SimpleNamespace(thread_time=lambda: next(seconds)))
    monkeypatch.setattr(turns, "MAX_WAITING_BYTES", rng.choice((2000, 10**6)))
    sent = {"default": [], "two": [], "three": []}
    for _ in range(60):
        org = rng.choice(list(sent))
        for _ in range(rng.choice((0, 1, 1, 12))):
            sent[org].append(f"job-{len(owner.commands)}")
            command = put(sent[org][-1], org=org)
            if org == "default" and rng.random() < 0.5:
                del command["org"]
            owner.send(rng.choice((b"", b"\xef\xbb\xbf")) + json.encode(command))
        owner.send(*rng.choice(((), (TICK_RECORD,), (b"nonsense",))))
        monkeypatch.setattr(turns, "SHARE_SECONDS", rng.choice((0, 1, 3)))
        owner.fails_to_commit = rng.random() < 0.1
        try:
            if owner.busy:
                await owner.batch(fetch=rng.choice((1, 5, 100, 100)))
        except Crash:
            owner.take_over()
        if rng.random() < 0.1:
            owner.take_over()
    owner.fails_to_commit = False
    await owner.drain()
    assert {org: owner.answered(org) for org in sent} == sent
    positions = [each for each in owner.entries if isinstance(each, Position)]
    offsets = [each.next_offset for each in positions]
    assert offsets == sorted(offsets) and any(each.waiting for each in positions)
