"""An org of its own for each live test, on services that a whole module shares."""

import json

from aiokafka import TopicPartition

from ontick.infra.kafka import consumer, read_range
from ontick.infra.topics import open_topics
from support.stack import until
from support.worker import worker_with_handlers


class Org:
    def __init__(self, stack, name, client):
        self.stack, self.name, self.client = stack, name, client

    async def send(self, kind, **fields):
        result = await self.client.send({"type": kind, **fields}, timeout=90)
        assert result.ok, result
        return result

    async def put(self, job_id, job, actor="admin", **fields):
        await self.send("job.put", job={"id": job_id} | job | fields, actor=actor)

    async def run(self, job_id, actor="admin"):
        (run_id,) = (await self.send("job.run", job_id=job_id, actor=actor)).run_ids
        return run_id

    async def worker(self, *args):
        """A worker with the test handlers, once the scheduler has it."""
        worker = worker_with_handlers(self.stack, "--org", self.name, *args)
        query = "select 1 from ontick.workers where worker like $1"
        await until(lambda: self.stack.sql(query, f"%-{worker.pid}-%"))
        return worker

    async def rows(self, view, **equal):
        tests = "".join(f" and {column} = ${n}" for n, column in enumerate(equal, 2))
        query = f"select * from ontick.{view} where org = $1{tests}"
        return await self.stack.sql(query, self.name, *equal.values())

    async def row(self, view, **equal):
        """Waits for it."""
        return (await until(lambda: self.rows(view, **equal), interval=0.1))[0]

    async def ended(self, run_id):
        query = "select * from ontick.runs where run_id = $1 and finished_at is not null"
        return (await until(lambda: self.stack.sql(query, run_id), interval=0.1))[0]

    async def steps(self, run_id):
        rows = sorted(await self.rows("run_transitions", run_id=run_id), key=lambda row: row["seq"])
        return [row["wait_reason"] or row["status"] for row in rows]

    async def records(self, topic):
        """The committed records of the org's partition, so far."""
        topics = await open_topics(self.stack.settings)
        place = TopicPartition(topics.name(topic), topics.partition_of(self.name))
        async with consumer(self.stack.settings, fetch_max_wait_ms=10) as client:
            end = (await client.end_offsets([place]))[place]
            return [json.loads(each.value) async for each in read_range(client, place, 0, end)]
