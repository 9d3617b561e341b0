"""Helpers for tests of workers: handlers to import, and the scheduler's end of the protocol."""

import asyncio
import shutil
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil
from aiokafka import TopicPartition
from msgspec import Raw, json

from ontick.events.work import WORKER_MESSAGE, Assignment, Join, Orders, Report
from ontick.infra.kafka import consumer, producer
from ontick.infra.topics import open_topics
from support.stack import until

NOW = datetime(2026, 11, 2, 3, tzinfo=UTC)


def worker_with_handlers(stack, *args):
    shutil.copy(Path(__file__).with_name("worker_handlers.py"), stack.dir / "handlers.py")
    return stack.worker("--import", "handlers", *args)


async def started_pid(stack, name):
    """Waits for a handler to write a pid to that file."""
    path = stack.dir / name
    return int(await until(lambda: path.exists() and path.read_text()))


def gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def task(handler, **params):
    return {"kind": "task", "handler": handler, "params": params}


def assignment(run_id, job, **fields):
    definition = Raw(json.encode({"id": "job"} | job))
    times = {"created_at": NOW, "run_date": NOW}
    return Assignment(run_id=run_id, attempt=1, job_id="job", job=definition, **times | fields)


class FakeScheduler:
    """Hears all that workers say on the real commands topic, and sends what a test orders."""

    def __init__(self, topics, sender):
        self.heard = []
        self._topics = topics
        self._sender = sender

    def said(self, kind):
        return [message for message in self.heard if isinstance(message, kind)]

    def updates(self, run_id=None):
        updates = [update for report in self.said(Report) for update in report.updates]
        return [update for update in updates if run_id in (None, update.run_id)]

    async def joined(self, count=1):
        await until(lambda: len(self.said(Join)) >= count)
        return self.said(Join)[count - 1]

    async def order(self, join=None, **orders):
        join = join or (await self.joined())
        record = json.encode(Orders(org=join.org, agent=join.agent, worker=join.worker, **orders))
        await self._sender.send_and_wait(
            self._topics.name("work"), record, partition=self._topics.partition_of(join.org)
        )

    async def start(self, join=None, **jobs):
        """Assigns and grants a run of each job, named by its keyword."""
        assigned = [assignment(run_id, job) for run_id, job in jobs.items()]
        await self.order(join, assign=assigned, grant=[(run_id, 1) for run_id in jobs])

    async def outcome(self, run_id):
        ends = ("succeeded", "failed", "stopped")
        return (await until(lambda: [u for u in self.updates(run_id) if u.status in ends]))[0]

    async def listen(self, reader):
        async for record in reader:
            self.heard.append(WORKER_MESSAGE.decode(record.value))


@asynccontextmanager
async def fake_scheduler(settings):
    topics = await open_topics(settings)
    async with producer(settings) as sender, consumer(settings) as reader:
        reader.assign(
            [TopicPartition(topics.name("commands"), n) for n in range(topics.partitions)]
        )
        scheduler = FakeScheduler(topics, sender)
        listening = asyncio.create_task(scheduler.listen(reader))
        yield scheduler
        listening.cancel()
