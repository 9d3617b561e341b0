"""The service's batches, with no Kafka: their size, unreadable records and deleted orgs."""

from collections import deque
from types import SimpleNamespace

from msgspec import json

from ontick.events import intake
from ontick.infra.topics import Topics
from ontick.services.scheduler import batch as batches
from ontick.services.scheduler.batch import CommandBatch, KnownFaults
from ontick.services.scheduler.clock import LogClock
from ontick.services.scheduler.command_buffer import CommandBuffer
from ontick.services.scheduler.core.partition import Partition
from ontick.services.scheduler.gauges import PartitionGauges
from ontick.services.scheduler.snapshot_format import snapshot_lines
from ontick.services.scheduler.turns import Turns
from support.log import put

TICK = {"v": 1, "type": "clock.tick"}
MEGABYTE = 1024 * 1024


class Service:
    """Takes commands through batches as an owner does, and keeps what each would commit."""

    def __init__(self, round_size=500):
        self.core, self.clock, self.faults = Partition(round_size), LogClock(), KnownFaults()
        self.millis, self.offset = 1_700_000_010_000, 0

    def send(self, *bodies):
        records, transactions = deque(), []
        for body in bodies:
            place = {"topic": "commands", "partition": 0, "offset": self.offset}
            records.append(SimpleNamespace(**place, timestamp=self.millis, value=json.encode(body)))
            self.offset += 1
        while records or self.core.unsettled:
            batch = CommandBatch(Topics("test", 1), 0, self.core, self.clock, self.faults)
            while records and not batch.full:
                batch.take(records.popleft())
            batch.settle()
            transactions.append(batch.records_to_commit(self.offset, {}))
        return transactions


def largest(transactions):
    return max(sum(len(value) for to in each.values() for _, value in to) for each in transactions)


def values(transactions, topic):
    return [json.decode(value) for each in transactions for _, value in each[topic, 0]]


def test_small_commands_with_large_answers_are_spread_over_transactions(monkeypatch):
    monkeypatch.setattr(batches, "MAX_OUTPUT_BYTES", MEGABYTE // 4)
    service = Service()
    backfill = {"type": "job.backfill", "job_id": "a", "command_id": "once"}
    backfill |= {"from": "2020-01-01T00:00", "to": "2020-01-01T16:00"}
    service.send(TICK, put("a", cron="* * * * *"), backfill)
    transactions = service.send(*[backfill] * 100)
    assert [len(result["run_ids"]) for result in values(transactions, "results")] == [961] * 100
    assert largest(transactions) < MEGABYTE


def test_settling_stops_when_the_transaction_is_large_and_goes_on_in_the_next(monkeypatch):
    monkeypatch.setattr(batches, "MAX_OUTPUT_BYTES", 50_000)
    service = Service(round_size=10)
    service.send(TICK, *(put(f"job-{n}", cron="14 22 * * *") for n in range(300)))
    service.millis += 30_000
    transactions = service.send(TICK)
    assert len({run["job_id"] for run in values(transactions, "run-status")}) == 300
    assert largest(transactions) < 100_000


def test_a_record_whose_reading_raises_is_dead_lettered_and_the_rest_go_on(monkeypatch):
    real = intake.read
    monkeypatch.setattr(intake, "read", lambda value: 1 / 0 if b"bad" in value else real(value))
    transactions = Service().send(put("before"), put("bad"), put("after"))
    assert [result["job_id"] for result in values(transactions, "results")] == ["before", "after"]
    (letter,) = values(transactions, "dead-letters")
    assert letter["offset"] == 1 and "ZeroDivisionError" in letter["reason"]


def test_a_large_saved_query_is_sent_to_workers_a_few_runs_at_a_time():
    service = Service()
    query = {"id": "big", "sql": "select 1 -- " + "x" * 200_000}
    worker = {"type": "worker.join", "org": "default", "worker": "w", "agent": "default"}
    job = {"kind": "query", "query": "big", "cron": "14 22 * * *"}
    jobs = ({"type": "job.put", "job": job | {"id": f"job-{n}"}} for n in range(100))
    service.send(TICK, worker | {"slots": 100}, {"type": "query.put", "query": query}, *jobs)
    service.millis += 29_000
    service.send(TICK, worker | {"type": "worker.heartbeat", "slots": 100})
    service.millis += 1000
    transactions = service.send(TICK)
    assert sum(len(orders["assign"]) for orders in values(transactions, "work")) == 100
    assert largest(transactions) < 4 * MEGABYTE


def test_a_deleted_org_is_in_no_snapshot_and_no_gauge():
    service = Service()
    buffer = CommandBuffer()
    ownership = SimpleNamespace(
        core=service.core, clock=LogClock(), buffer=buffer, next_offset=0, turns=Turns(0, {})
    )
    gauges = PartitionGauges({0: SimpleNamespace(ownership=ownership)})

    def unfinished_runs():
        (depth,) = (each for each in gauges.collect() if each.name == "ontick_queue_depth")
        return sum(sample.value for sample in depth.samples)

    for org in ("kept", "gone"):
        unlicensed = {"type": "org.put", "org": org, "settings": {"licensed": False}}
        service.send(TICK, unlicensed, put("a", org=org, metered=True, run_on_create=True))
    assert unfinished_runs() == 2
    service.send({"type": "org.delete", "org": "gone"})
    snapshot = b"".join(snapshot_lines(service.core))
    assert unfinished_runs() == 1 and b"kept" in snapshot and b"gone" not in snapshot
