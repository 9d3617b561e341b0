"""What the scheduler's benchmarks share: fresh servers, a stack on them, and loading jobs."""

import os
import tempfile
import time
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from ontick.infra.local.broker import Kafka
from ontick.infra.local.database import Postgres
from support.stack import Servers, Stack, delete_topics, new_database, running, until


class Row(NamedTuple):
    measure: str
    figure: str
    target: str = ""
    met: bool | None = None


@contextmanager
def fresh_postgres():
    with (
        tempfile.TemporaryDirectory(prefix="ontick-bench-") as folder,
        running(Postgres(Path(folder))) as (postgres,),
    ):
        yield postgres.url


@contextmanager
def fresh_servers():
    with (
        tempfile.TemporaryDirectory(prefix="ontick-bench-") as folder,
        running(Kafka(Path(folder, "kafka")), Postgres(Path(folder, "postgres"))) as servers,
    ):
        yield Servers(servers[0].address, servers[1].url)


def any_servers():
    """Those that ONTICK_TEST_STACK names, if it is set. Their CPU time is then not counted."""
    shared = os.environ.get("ONTICK_TEST_STACK")
    return nullcontext(Servers.from_env_file(shared)) if shared else fresh_servers()


@contextmanager
def stack_on(servers):
    """With the product's default settings, and topics and a database of its own."""
    with (
        tempfile.TemporaryDirectory(prefix="ontick-bench-") as folder,
        new_database(servers.database_url) as url,
    ):
        stack = Stack(servers.kafka, url, folder)
        del stack.env["ONTICK_PARTITIONS"]
        try:
            yield stack
        except Exception:
            print(stack.logs())
            raise
        finally:
            stack.close()
            delete_topics(servers.kafka, stack.prefix)


@contextmanager
def fresh_stack():
    with fresh_servers() as servers, stack_on(servers) as stack:
        yield stack


def put(job_id, cron, org="default", handler="noop"):
    job = {"id": job_id, "kind": "task", "handler": handler, "cron": cron}
    return {"type": "job.put", "org": org, "job": job}


async def send_all(client, commands):
    results = await client.send_all(commands, timeout=120)
    if rejected := [result for result in results if not result.ok]:
        raise RuntimeError(f"rejected: {rejected[0]}")
    return results


async def count(stack, view, condition="true"):
    rows = await stack.sql(f"select count(*) from ontick.{view} where {condition}")
    return rows[0][0] if rows else 0


async def until_count(stack, view, wanted, interval=0.25):
    async def reached():
        return await count(stack, view) >= wanted

    await until(reached, timeout=600, interval=interval)


def cpu_seconds(pid):
    """Of a process and its children, living or ended."""
    root, seconds = psutil.Process(pid), 0
    for each in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            seconds += sum(each.cpu_times()[:4])
    return seconds


def cpu_by_role():
    """For every server and service that this benchmark has started."""
    roles = {}
    for child in psutil.Process().children():
        words = [*child.cmdline(), "other"]
        known = ("scheduler", "projector", "worker", "kafka.Kafka", "-D", "other")
        role = next(word for word in known if word in words)
        role = {"kafka.Kafka": "kafka", "-D": "postgres"}.get(role, role)
        own = sum(child.cpu_times()[:2]) if role == "worker" else cpu_seconds(child.pid)
        roles[role] = roles.get(role, 0) + own
        if role == "worker":
            roles["handlers"] = roles.get("handlers", 0) + cpu_seconds(child.pid) - own
    return roles


@contextmanager
def stopwatch():
    began = time.monotonic()
    yield lambda: time.monotonic() - began
