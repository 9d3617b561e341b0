"""One running ontick for a whole test module, in which each test takes an org of its own."""

from contextlib import contextmanager

from support.stack import Stack, delete_topics, new_database, until

ORGS = [f"org{number}" for number in range(30)]
HANDLERS = """
import asyncio

import ontick

@ontick.task("count")
async def count(run):
    return 42

@ontick.task("fail")
async def fail(run):
    raise ValueError(run.params["text"])

@ontick.task("hang")
async def hang(run):
    await asyncio.Event().wait()
"""


def task(job_id, handler="noop", **fields):
    return {"id": job_id, "kind": "task", "handler": handler, **fields}


def put(job_id, handler="noop", **fields):
    return {"type": "job.put", "job": task(job_id, handler, **fields)}


@contextmanager
def shared_stack(servers, folder):
    """A Stack with a scheduler, a projector and a worker. `free_orgs` are the orgs not yet used."""
    with new_database(servers.database_url) as url:
        stack = Stack(servers.kafka, url, folder)
        try:
            (stack.dir / "handlers.py").write_text(HANDLERS)
            stack.free_orgs = iter(ORGS)
            stack.serve("scheduler", "projector")
            stack.worker("--import", "handlers", *(f"--org={org}" for org in ORGS))
            yield stack
        finally:
            stack.close()
            delete_topics(servers.kafka, stack.prefix)


async def workers_joined(stack, count=None):
    async def joined():
        return len(await stack.sql("select from ontick.workers")) >= (count or len(ORGS))

    await until(joined)
