"""What earlier versions stored still opens. support/recorder.py adds a recording."""

from pathlib import Path
from typing import get_args

import pytest
from msgspec import json, to_builtins

from ontick.events.events import AnyEvent
from ontick.events.log import ENTRY, AnyEntry, Decision, Upgraded
from ontick.infra.topics import open_topics
from ontick.services.scheduler.core.evolve import APPLY
from ontick.services.scheduler.core.state import Facts, Org
from ontick.services.scheduler.restore import restore
from ontick.services.scheduler.snapshot_format import VERSION, freeze
from support import log
from support.stack import until

RECORDINGS = sorted((Path(__file__).parent / "recorded").iterdir())
each_recording = pytest.mark.parametrize("folder", RECORDINGS, ids=lambda folder: folder.name)


def lines(folder, name):
    return (folder / f"{name}.jsonl").read_bytes().splitlines()


def entries(folder):
    return [ENTRY.decode(line) for line in lines(folder, "events")]


def statuses(folder):
    return [json.decode(line) for line in lines(folder, "run-status")]


def test_every_type_of_record_and_event_has_been_recorded():
    found = [entry for folder in RECORDINGS for entry in entries(folder)]
    found += [event for entry in found if isinstance(entry, Decision) for event in entry.events]
    assert {type(each) for each in found} == {*get_args(AnyEntry), *get_args(AnyEvent)} - {Upgraded}


@each_recording
def test_the_events_give_the_run_statuses_that_were_published(folder):
    org, replayed = Org(Facts("default")), []
    for entry in entries(folder):
        for event in entry.events if isinstance(entry, Decision) else ():
            if record := APPLY[type(event)](org, event, entry.at):
                replayed.append(to_builtins(record))
    for now, then in zip(replayed, statuses(folder), strict=True):
        assert {name: now[name] for name in then} == then


@each_recording
async def test_the_services_carry_on_from_a_recording(stack, folder):
    async def restored():
        topics = await open_topics(stack.settings)
        found = await restore(stack.settings, topics, topics.partition_of("default"))
        return found.snapshot_at is not None, b"".join(freeze(found.core))

    await log.publish(stack, await log.home(stack, "events"), *lines(folder, "events"))
    _, replayed = await restored()
    place, manifest = await log.home(stack, "snapshots"), (folder / "manifest.json").read_bytes()
    await log.publish(stack, place, (folder / "snapshot.jsonl").read_bytes(), key=b"recorded/0")
    await log.publish(stack, place, manifest, key=b"manifest")
    assert await restored() == (json.decode(manifest)["v"] == VERSION, replayed)

    async def projected():
        rows = await stack.sql("select run_id, seq, status from ontick.runs")
        return {row["run_id"]: (row["seq"], row["status"]) for row in rows}

    last = {run["run_id"]: (run["seq"], run["status"]) for run in statuses(folder)}
    stack.serve("projector")
    await until(lambda: _equals(projected, last))

    *_, (held, (seq, _)) = last.items()
    stack.serve("scheduler")
    async with stack.client() as client:
        assert (await client.send({"type": "run.cancel", "run_id": held}, timeout=90)).ok
    await until(lambda: stack.sql(_ENDED, held, seq + 1))


_ENDED = (
    "select 1 from ontick.run_transitions where run_id = $1 and seq = $2 and status = 'canceled'"
)


async def _equals(probe, wanted):
    return await probe() == wanted
