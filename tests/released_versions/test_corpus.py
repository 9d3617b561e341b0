"""What each release stored still opens, and a program written against it still runs."""

from pathlib import Path
from typing import get_args

import psycopg
import pytest
from msgspec import json
from released_versions import story
from released_versions.corpus import PREFIX, Corpus, projected, publish_events, view_rows

from ontick.events.events import AnyEvent, OrgCreated
from ontick.events.log import VERSION, AnyEntry, Decision, read_entry
from ontick.events.schemas import documents
from ontick.infra.topics import open_topics
from ontick.services.scheduler.core.evolve import evolve
from ontick.services.scheduler.core.output import Output
from ontick.services.scheduler.core.partition import Partition
from ontick.services.scheduler.core.state import Facts, Org
from ontick.services.scheduler.restore import restore
from ontick.services.scheduler.snapshot_format import SnapshotReader, snapshot_lines
from support import log

FOLDERS = sorted(path.parent for path in Path(__file__).parent.glob("*/events.jsonl"))


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def corpus(request):
    return Corpus(request.param)


def without_additions(now, then):
    """`now`, less the fields that `then` does not have."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: without_additions(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_additions, now, then))
    return now


def state_in(corpus, name):
    reader, core = SnapshotReader(version=corpus.document("manifest")["v"]), Partition()
    reader.feed((corpus.folder / f"{name}.jsonl").read_bytes())
    core.orgs = reader.orgs
    return list(snapshot_lines(core))


def test_the_story_for_the_next_recording_has_every_type_of_record_and_event():
    found = [read_entry(line) for line in story.record().files["events"]]
    found += [event for entry in found if isinstance(entry, Decision) for event in entry.events]
    assert {type(each) for each in found} == {*get_args(AnyEntry), *get_args(AnyEvent)}


def stored_fields(schemas):
    """Each field of each type on the events topic, with its default and its choices."""
    return {
        (type_name, name): (field.get("default"), set(choices_of(field)))
        for type_name, part in schemas["records/event-log-entry.json"]["$defs"].items()
        for name, field in part["properties"].items()
        if name != "v"
    }


def choices_of(schema):
    yield from schema.get("enum", ())
    for alternative in schema.get("anyOf", ()):
        yield from choices_of(alternative)


def test_events_have_only_been_added_to_and_under_a_higher_version(corpus):
    then = stored_fields(corpus.document("schemas"))
    now = stored_fields(json.decode(json.encode(documents())))
    for field, (default, choices) in then.items():
        assert now[field][0] == default and now[field][1] >= choices, field
    assert now == then or corpus.document("manifest")["v"] < VERSION


def test_the_events_replay_to_the_same_state(corpus):
    core = Partition()
    for line in corpus.lines("events"):
        core.replay(read_entry(line))
    assert list(snapshot_lines(core)) == state_in(corpus, "final-state")
    assert core.orgs["default"].jobs["imported"].policy.cron == "0 0 L * *"


def test_the_events_replay_to_the_records_that_were_published(corpus):
    out, orgs, statuses = Output(), {}, []
    out.entries = [read_entry(line) for line in corpus.lines("events")]
    for entry in out.entries:
        for event in entry.events if isinstance(entry, Decision) else ():
            if isinstance(event, OrgCreated):
                orgs[entry.org] = Org(Facts(entry.org))
            if entry.org not in orgs:
                continue
            if record := evolve(orgs[entry.org], event, entry.at):
                statuses.append(json.encode(record))
    announced = [json.encode(record) for record in out.announcements()]
    for name, replayed in (("run-status", statuses), ("announcements", announced)):
        then = corpus.records(name)
        assert without_additions([json.decode(each) for each in replayed], then) == then


async def test_a_stack_carries_on_from_the_snapshot_and_the_database(stack, corpus):
    end = await publish_events(stack, corpus.lines("events"))
    place = await log.home(stack, "snapshots")
    snapshot = (corpus.folder / "snapshot.jsonl").read_bytes()
    await log.publish(stack, place, snapshot, key=b"recorded/0")
    await log.publish(stack, place, corpus.document("manifest"), key=b"manifest")
    restored = await restore(stack.settings, await open_topics(stack.settings), place.partition)
    assert restored.snapshot_at is not None
    assert list(snapshot_lines(restored.core)) == state_in(corpus, "final-state")

    with psycopg.connect(stack.database_url) as database:
        database.execute((corpus.folder / "database.sql").read_text().replace(PREFIX, stack.prefix))
    stack.serve("projector")
    await projected(stack, end)
    views = await view_rows(stack)
    for name, then in corpus.document("views").items():
        assert len(views[name]) == len(then), name
        for row in then:
            assert row in [without_additions(each, row) for each in views[name]], name

    token = (corpus.folder / "token.txt").read_text().strip()
    names = await corpus.run_program(stack, token)
    assert set((corpus.folder / "names.txt").read_text().splitlines()) - set(names) == set()
