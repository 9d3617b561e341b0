"""Seeded logs, with outages and clock resets, laid out twice over other numbers of partitions."""

import random
from datetime import timedelta
from itertools import pairwise

import pytest
from msgspec import json

from ontick.events import events as e
from ontick.events.log import ClockReset, Decision, Outage, Position, Upgraded, read_entry
from ontick.infra.topics import Topics
from ontick.services.backup.repartition import PartitionSummary, Repartitioner
from support.projections import START

ORGS = [f"org{n}" for n in range(12)]
END = START + timedelta(days=30)


def random_log(rng, orgs):
    """It starts in the first release's format. The clock may run a year ahead, until a reset."""
    true_time, ahead, version = START, timedelta(), 1
    entries = [Decision(v=1, at=START, org=org, events=[]) for org in orgs]
    for step in range(60):
        true_time += timedelta(seconds=rng.choice((0, 1, 600)))
        at, roll = true_time + ahead, rng.random()
        if roll < 0.05 and step < 59:
            ahead += timedelta(days=365)
        elif roll < 0.12 or step == 59:
            entries.append(ClockReset(v=version, at=true_time, was=at))
            ahead = timedelta()
        elif roll < 0.2:
            entries.append(Outage(v=version, at=at, since=at - timedelta(seconds=31 + step)))
        elif roll < 0.22 and version == 1:
            version = 2
            entries.append(Upgraded(v=2, at=at))
        elif roll < 0.4:
            entries.append(Position(v=version, at=at, next_offset=step + 1, last_tick_at=at))
        elif orgs:
            events = [e.BackOnTime(f"job{step}")]
            entries.append(Decision(v=version, at=at, org=rng.choice(orgs), events=events))
    return [*entries, Position(v=version, at=END, next_offset=99, last_tick_at=END)]


def repartitioned(logs, partitions):
    summaries = [PartitionSummary() for _ in logs]
    for summary, entries in zip(summaries, logs, strict=True):
        for entry in entries:
            summary.add(entry)
    new = [[] for _ in range(partitions)]
    repartitioner = Repartitioner(summaries, Topics("", partitions))
    for partition, _, value in repartitioner.records(lambda n: map(json.encode, logs[n])):
        new[partition].append(read_entry(value))
    return new


def seen_by(org, logs):
    """The org's decisions and outages, in order."""
    return [
        entry if isinstance(entry, Decision) else (entry.since, entry.at)
        for entry in logs[Topics("", len(logs)).partition_of(org)]
        if (isinstance(entry, Decision) and entry.org == org)
        or (isinstance(entry, Outage) and org in (entry.orgs or [org]))
    ]


@pytest.mark.parametrize("seed", range(25))
def test_each_org_keeps_its_history_and_time_goes_back_only_at_a_reset(seed):
    rng = random.Random(seed)
    first = Topics("", rng.randint(1, 6))
    logs = original = [
        random_log(rng, [org for org in ORGS if first.partition_of(org) == number])
        for number in range(first.partitions)
    ]
    for _ in range(2):
        logs = repartitioned(logs, rng.randint(1, 8))
        for org in ORGS:
            assert seen_by(org, logs) == seen_by(org, original)
        for entries in filter(None, logs):
            assert all(b.at >= a.at or isinstance(b, ClockReset) for a, b in pairwise(entries))
            newest = max(entry.v for entry in entries)
            positions = [entry for entry in entries if isinstance(entry, Position)]
            assert positions == [Position(v=newest, at=END, next_offset=0, last_tick_at=END)]
            assert entries[-1] is positions[0]
            assert isinstance(next((x for x in entries if x.v == 2), Upgraded(at=END)), Upgraded)


def test_orgs_whose_partition_was_already_down_keep_that_as_an_outage():
    down, up = (next(o for o in ORGS if Topics("", 2).partition_of(o) == n) for n in (0, 1))
    logs = [
        [Decision(at=START, org=org, events=[]), Position(at=at, next_offset=1, last_tick_at=at)]
        for org, at in ((down, START), (up, END))
    ]
    merged = repartitioned(logs, 1)
    assert (seen_by(down, merged)[1:], seen_by(up, merged)[1:]) == ([(START, END)], [])
    assert merged[0][-1].last_tick_at == END
