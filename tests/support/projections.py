"""The real core's events, in virtual time, projected into a real database."""

import asyncio
import random
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from aiokafka import TopicPartition
from msgspec import json

from ontick.events.log import Position
from ontick.infra import kafka
from ontick.infra.runtime import Lifecycle
from ontick.infra.topics import open_topics
from ontick.projections.migrate import migrate
from ontick.projections.projector import run_projector
from ontick.projections.store import ProjectionStore
from ontick.projections.why import explain
from ontick.services.simulator.workers import Behaviour, WorkerSpec
from ontick.services.simulator.world import World

START = datetime(2024, 3, 4, 0, 10, tzinfo=UTC)
KINDS = {
    "task": {"handler": "noop"},
    "report": {"sql": "select 1", "destination": "out"},
    "pipeline": {},
    "archive": {"source": "s", "source_table": "t", "date_field": "d", "keep_days": 3},
}
VERBS = ("pause", *["resume"] * 3, "run", "run", "cancel", "delete", "transfer")
CRONS = ("*/5 * * * *", "*/20 * * * *", "7 * * * *", "0 */3 * * *", "")


def at(text, days=0):
    """A time of day on START's date."""
    return datetime.fromisoformat(f"{START.date()}T{text}Z") + timedelta(days=days)


def says(answer, cause, *phrases):
    assert answer.cause == cause, answer.text
    for phrase in phrases:
        assert phrase in answer.text, answer.text


class Story(World):
    def do(self, type, actor="ana", **fields):
        result = self.send({"type": type, "actor": actor, **fields})
        assert result.ok, result.message
        return result

    def put(self, id="job", kind="task", actor="ana", legacy=False, org="default", **fields):
        job = {"id": id, "kind": kind, **KINDS.get(kind, {"sql": "select 1"}), **fields}
        return self.do("job.put", actor, job=job, legacy=legacy, org=org)

    def until(self, text, days=0):
        self.run_until(at(text, days))

    def mark_position(self):
        """As the live scheduler ends each transaction."""
        position = Position(at=self.now, next_offset=0, last_tick_at=self.core.last_tick_at)
        self.journal.entries.append(position)


class Projection:
    """Takes a story's events to the database by the projector's own store, with no Kafka."""

    def __init__(self, writer, reader):
        self.writer, self.reader = writer, reader
        self.store = None

    async def start(self, partitions=1):
        """Also after a restart, when the open runs are read back from the database."""
        await migrate(self.writer)
        self.store = ProjectionStore(self.writer)
        await self.store.prepare()
        await self.writer.execute("update source set lease_pid = null")
        assert await self.store.claim("test")
        await self.store.load(partitions)

    async def take(self, story, count=None):
        """Returns whether there is more."""
        first, entries = self.store.progress[0].next_offset, story.journal.entries
        batch = self.store.batch()
        for offset, entry in enumerate(entries[first:][:count], first):
            batch.add(0, offset, json.encode(entry))
        await self.store.save(batch, {})
        return self.store.progress[0].next_offset < len(entries)

    async def rows(self, story, query, *args):
        await self.take(story)
        return [dict(row) for row in await self.reader.fetch(query, *args)]

    async def why(self, story, job_id="job", at=None, now=None):
        story.mark_position()
        await self.take(story)
        return await explain(self.reader, "default", job_id, at, now=now or story.now)


def random_story(seed, steps=120):
    """Every sort of command and mishap, on a few jobs, over about a day."""
    rng = random.Random(seed)
    story = Story(START, [WorkerSpec("w1", slots=2)])
    kinds = ("task", "query", "dataset", "model", "report", "archive", "quality")
    story.do("agent.put", agent={"id": "burst", "kind": "elastic", "idle_timeout_seconds": 60})
    for step in range(steps):
        kind = rng.choice(kinds)
        command = {"actor": rng.choice(("ana", "bo")), "command_id": f"c{step}", "job_id": kind}
        roll = rng.random()
        if roll < 0.35 or step < 8:
            command = {"type": "job.put", "actor": command["actor"], "job": _random_job(rng, kind)}
            error = "boom" if rng.random() < 0.3 else None
            story.behave(kind, Behaviour(rng.choice((2, 100, 700)), 5, error, row_count=step))
        elif roll < 0.8:
            verb = rng.choice(VERBS)
            command["type"] = f"job.{verb}"
            if verb == "resume":
                command["catch_up"] = rng.random() < 0.7
        elif roll < 0.87:
            limits = {"max_parallel": rng.choice((1, None))}
            limits["daily_capacity_seconds"] = rng.choice((500, None, None))
            command = {"type": "org.put", "settings": limits}
        elif roll < 0.95:
            story.outage_until(story.now + timedelta(seconds=rng.choice((40, 700, 4000))))
        else:
            story.crash_worker("w1")
            story.start_worker("w1")
        if "type" in command:
            story.send(command)
        story.run_until(story.now + timedelta(seconds=rng.choice((0, 1, 50, 400, 1800))))
    story.run_until(story.now + timedelta(seconds=4100))
    story.mark_position()
    return story


def _random_job(rng, kind):
    job = {"id": kind, "kind": kind, **KINDS.get(kind, {"sql": "select 1"})}
    job |= {"cron": rng.choice(CRONS), "retries": rng.choice((0, 0, 2))}
    job |= rng.choice(({}, {}, {"missed": "skip"}, {"missed": "all"}, {"overlap": "allow"}))
    job |= rng.choice(({},) * 6 + ({"agent": "burst"}, {"active": False}, {"priority": 3}))
    if kind == "model":
        job |= {"published": rng.random() < 0.8, "refresh": "incremental"}
        job["full_cron"] = rng.choice(CRONS)
    elif kind == "dataset":
        job["built_on"] = "model"
    elif kind == "quality":
        job |= {"time_slice": {"hours": 1}, "back_runs": 2}
    return job


async def dump(connection):
    """Every view's rows, but for the projector's own times."""
    views = await connection.fetch("select viewname from pg_views where schemaname = 'ontick'")
    found = {}
    for (view,) in views:
        rows = await connection.fetch(
            f"select (to_jsonb(v) - $1::text[])::text from ontick.{view} v order by 1",
            ["projected_at", "checked_at", "lag", "seconds"]
            + [f"next_{kind}run_{form}" for kind in ("", "full_") for form in ("at", "text")],
        )
        found[view] = [row[0] for row in rows]
    return found


@asynccontextmanager
async def projector(settings):
    """The projector role, in this process. Gives its Health."""
    life = Lifecycle()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(run_projector(settings, life))
        yield life.health
        life.stop()


async def publish(settings, entries):
    """To the default org's partition of the events topic, in one transaction."""
    topics = await open_topics(settings)
    place = TopicPartition(topics.name("events"), topics.partition_of("default"))
    options = {"transactional_id": f"{settings.prefix}.story"}
    async with kafka.producer(settings, **options) as producer, producer.transaction():
        for entry in entries:
            value = entry if isinstance(entry, bytes) else json.encode(entry)
            await producer.send(place.topic, value, partition=place.partition)
