"""A process that meets a newer release's record leaves it, unharmed, to one that knows it."""

import asyncio
from types import SimpleNamespace

import httpx
import pytest
from msgspec import Struct, json

from ontick.events.log import VERSION, Upgraded, read_entry
from ontick.events.records import RunStatus
from ontick.events.versions import NewerFormat, RecordReader
from ontick.infra.errors import OntickError
from ontick.infra.handover import HandoverAssignor
from ontick.infra.local.ports import claim_port
from ontick.infra.topics import open_topics
from ontick.services.scheduler.restore import read_org
from support import log
from support.stack import until

AT = "2026-11-02T09:00:00Z"
POSITION = {"type": "position", "v": VERSION, "at": AT, "next_offset": 0}
PUT = {"type": "job.put", "job_id": "a", "actor": "b", "definition": {}, "policy": {"kind": "task"}}


def decision(event):
    return {"type": "decision", "v": VERSION, "at": AT, "org": "default", "events": [event]}


@pytest.mark.parametrize(
    "entry",
    [
        POSITION | {"v": VERSION + 1},
        POSITION | {"v": VERSION + 1, "next_offset": "of another type"},
        POSITION | {"type": "eclipse"},
        POSITION | {"colour": "red"},
        decision({"type": "job.renamed"}),
        decision(PUT | {"policy": {"kind": "stream"}}),
    ],
)
def test_a_newer_record_is_told_from_a_known_one(entry):
    assert read_entry(json.encode(decision(PUT))).events[0].job_id == "a"
    with pytest.raises(NewerFormat, match="a newer ontick wrote it"):
        read_entry(json.encode(entry))


@pytest.mark.parametrize("value", [b"", b"[]", b"{", b"\xff", b'{"type":"position","v":1}'])
def test_garbage_does_not_pass_for_a_newer_record(value):
    with pytest.raises(ValueError):
        read_entry(value)


def test_an_older_record_is_upcast_one_version_at_a_time():
    class Delay(Struct):
        v: int
        milliseconds: int

    upcasts = {
        1: lambda old: old.update(seconds=old.pop("minutes") * 60),
        3: lambda old: old.update(milliseconds=old.pop("seconds") * 1000),
    }
    read = RecordReader(json.Decoder(Delay), 4, upcasts).read
    stored = [{"minutes": 1}, {"seconds": 60}, {"seconds": 60}, {"milliseconds": 60_000}]
    for version, fields in enumerate(stored, 1):
        assert read(json.encode({"v": version, **fields})).milliseconds == 60_000
    with pytest.raises(NewerFormat, match="in format 5, and this one reads up to format 4"):
        read(b'{"v":5,"milliseconds":1}')


def test_a_declined_partition_goes_to_another_member_or_to_none():
    def shares(**declined):
        members = {name: HandoverAssignor().metadata(["t"]) for name in declined}
        for name, member in members.items():
            member.user_data = declined[name]
        cluster = SimpleNamespace(partitions_for_topic=lambda _: {0, 1, 2, 3})
        assigned = HandoverAssignor().assign(cluster, members)
        return [[each.partition for each in assigned[name].partitions()] for name in declined]

    assert shares(first_release=b"", today=b"[]") == [[0, 2], [1, 3]]
    assert shares(old=b"[0,1,2]", new=b"[]") == [[3], [0, 1, 2]]
    assert shares(old=b"[1]", older=b"[0,1,2,3]") == [[0, 2, 3], []]


async def test_the_client_passes_on_values_that_it_does_not_know(stack):
    unknown = {"kind": "stream", "trigger": "tide", "wait_reason": "moon", "error_code": "odd"}
    run = {"org": "default", "job_id": "a", "run_id": "1", "agent": "default", "run_as": "ana"}
    run |= {"updated_at": AT, "run_date": AT, "created_at": AT, "colour": "red"} | unknown
    result = {"org": "default", "command_id": "c", "type": "job.run", "actor": "ana", "at": AT}
    async with stack.client() as client, client.statuses() as statuses:
        await log.publish(stack, await log.home(stack, "run-status"), run, key=b"default/a")
        seen = await anext(statuses)
        assert type(seen) is RunStatus and seen.created_at.year == 2026 and seen.status == "pending"
        assert {name: getattr(seen, name) for name in unknown} == unknown

        command = {"type": "job.run", "job_id": "a", "command_id": "c"}
        sending = asyncio.create_task(client.send(command, timeout=90))
        await until(lambda: log.records(stack, "commands"))
        refusal = result | {"ok": False, "code": "over_quota"}
        await log.publish(stack, await log.home(stack, "results"), refusal)
        assert (await sending).code == "over_quota"


NEWER_SCHEDULER = """
from ontick.events import log, versions
log.read_entry = versions.RecordReader(log.ENTRY, log.VERSION + 1).read
from ontick.services.cli.main import main
main()
"""


async def test_an_older_scheduler_hands_a_newer_one_its_partitions(stack):
    stack.env |= {"ONTICK_PARTITIONS": "4", "ONTICK_SNAPSHOT_EVENTS": "1"}
    topics = await open_topics(stack.settings)
    known, *newer = {topics.partition_of(org): org for org in map(str, range(99))}.values()
    for org in newer:
        place = await log.home(stack, "events", org)
        await log.publish(stack, place, POSITION | {"v": VERSION + 1})

    port = claim_port()
    older = stack.start("serve", "scheduler", "--health-port", port)
    await until(lambda: older.log.count("is left to a newer replica") == 3)
    async with stack.client() as client, httpx.AsyncClient(trust_env=False) as http:
        waiting = asyncio.create_task(
            client.send_all([log.put("a", org=org) for org in newer], timeout=180)
        )
        assert (await client.send(log.put("a", org=known), timeout=90)).ok
        readiness = await http.get(f"http://127.0.0.1:{port}/readyz")
        assert readiness.status_code == 503 and f"format {VERSION + 1}" in readiness.text
        written = [*await log.records(stack, "events"), *await log.records(stack, "snapshots")]
        assert sum(each.partition != topics.partition_of(known) for each in written) == 3
        with pytest.raises(OntickError, match="upgrade this ontick"):
            await read_org(stack.settings, newer[0])

        stack.start("serve", "scheduler", program=log.python(NEWER_SCHEDULER))
        assert [result.ok for result in await waiting] == [True] * 3
        assert (await client.send(log.put("b", org=known), timeout=90)).ok
    assert older.alive
    mine = [
        r for r in await log.records(stack, "events") if r.partition == topics.partition_of(known)
    ]
    marked = [isinstance(read_entry(record.value), Upgraded) for record in mine]
    assert marked[0] and not any(marked[1:])
