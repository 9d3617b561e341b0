"""Runs' logs, from an attempt's writes to what a reader is given."""

import random
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from msgspec import json

from ontick.events.run_logs import KEPT_BYTES, MAX_CHUNK_BYTES, LogChunk
from ontick.infra import kafka, postgres
from ontick.infra.topics import open_topics
from ontick.projections.log_projector import expire_logs, store_records
from ontick.projections.rebuild import rebuild
from ontick.projections.run_logs import read_logs
from ontick.services.worker.attempt_log import AttemptLog
from support.projections import Story, projector, publish
from support.stack import until


def ended_run(story, org="default"):
    story.put(org=org)
    (run_id,) = story.do("job.run", job_id="job", org=org).run_ids
    story.run_until(story.now + timedelta(minutes=1))
    return run_id


def chunk(run_id, text, position=0, org="default", attempt=1):
    return json.encode(
        LogChunk(org=org, run_id=run_id, attempt=attempt, position=position, text=text)
    )


async def store(connection, *values, days_ago=0):
    at = int((time.time() - days_ago * 86_400) * 1000)
    records = [SimpleNamespace(partition=0, offset=0, timestamp=at, value=each) for each in values]
    await store_records(connection, records, 14)


async def texts(connection, run_id, org="default", **options):
    page = await read_logs(connection, org, run_id, **options)
    return page and [line.text for line in page.lines]


@pytest.mark.parametrize(("seed", "lines"), [(1, 900), (2, 2000), (3, 3500), (4, 9000)])
async def test_the_first_and_last_512_kib_are_kept_and_the_cut_is_exact(db, story, seed, lines):
    rng, log, run_id = random.Random(seed), AttemptLog(), ended_run(story)
    await db.take(story)
    written = [f"{number} {'é' * rng.randrange(400)}" for number in range(lines)]
    sent = []
    for line in written:
        log.write(f"{line}\n".encode())
        if rng.random() < 0.003:
            sent += log.take()[0]
    log.close()
    sent += log.take()[0]
    assert sum(len(text.encode()) for _, text in sent) < 3.2 * KEPT_BYTES
    # A send whose answer was lost is repeated.
    await store(db.reader, *(chunk(run_id, text, at) for at, text in sent + sent[-3:]))

    kept, page = [], None
    while page is None or page.more:
        page = await read_logs(db.reader, "default", run_id, after=page.cursor if page else 0)
        kept += page.lines
    assert page.ended

    def size(lines):
        return sum(len(line.encode()) + 1 for line in lines)

    if size(written) <= 2 * KEPT_BYTES:
        assert [line.text for line in kept] == written
        return
    (cut,) = [place for place, line in enumerate(kept) if line.cut_bytes]
    head, tail = [line.text for line in kept[:cut]], [line.text for line in kept[cut + 1 :]]
    assert head == written[:cut] and tail == written[-len(tail) :]
    assert 0 <= size(head) - KEPT_BYTES < 1000
    assert -1000 < size(tail) - KEPT_BYTES < MAX_CHUNK_BYTES
    assert size(head) + kept[cut].cut_bytes + size(tail) == size(written)


async def test_logs_are_one_orgs_and_go_with_it_or_with_age(db):
    story = Story(datetime.now(UTC) - timedelta(hours=1))
    run_id, theirs = ended_run(story), ended_run(story, "acme")
    story.mark_position()
    await db.take(story)
    await store(db.reader, chunk(run_id, "old\n"), chunk("unknown", "x\n"), days_ago=3)
    await store(
        db.reader,
        *(b"junk", None, chunk(run_id, "forged\n", org="acme")),
        chunk(run_id, "\x1b[2J\0\u202e\tagain\n", attempt=2),
    )
    await store(db.reader, chunk(theirs, "theirs\n", org="acme"), days_ago=1)
    again = "\\x1b[2J\\x00\\u202e\tagain"
    assert await texts(db.reader, run_id) == ["old", again]
    assert await texts(db.reader, run_id, attempt=1) == ["old"]
    assert await texts(db.reader, run_id, org="acme") is None

    async def stored():
        return {text for (text,) in await db.reader.fetch("select text from ontick_logs.chunks")}

    await expire_logs(db.reader, 14)
    assert await stored() == {"old\n", f"{again}\n", "forged\n", "theirs\n"}
    await expire_logs(db.reader, 2)
    story.do("org.delete", org="acme")
    await db.take(story)
    assert await stored() == {f"{again}\n", "forged\n"}


async def test_a_rebuild_keeps_logs_and_a_projector_goes_on_where_it_stopped(stack, story):
    settings, run_id = stack.settings, ended_run(story)
    await publish(settings, story.journal.entries)
    topics = await open_topics(settings)

    async def project(text, position):
        async with kafka.producer(settings) as producer:
            value, partition = chunk(run_id, text, position), topics.partition_of("default")
            await producer.send_and_wait(topics.name("logs"), value, partition=partition)
        async with projector(settings):
            await until(lambda: stack.sql("select from ontick.run_logs where text = $1", text))

    await project("one\n", 0)
    await rebuild(settings)
    async with postgres.connect(settings) as connection:
        first = await read_logs(connection, "default", run_id)
        await project("two\n", 4)
        assert [line.text for line in first.lines] == ["one"]
        assert await texts(connection, run_id, after=first.cursor) == ["two"]
