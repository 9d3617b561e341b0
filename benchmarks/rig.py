"""What the scheduler's benchmarks share: fresh servers, a stack on them, and loading jobs."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from ontick.infra.local.broker import Kafka
from ontick.infra.local.database import Postgres
from support.stack import Stack, running, until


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
def fresh_stack():
    """With the product's default settings."""
    with (
        tempfile.TemporaryDirectory(prefix="ontick-bench-") as folder,
        running(Kafka(Path(folder, "kafka")), Postgres(Path(folder, "postgres"))) as servers,
    ):
        stack = Stack(servers[0].address, servers[1].url, Path(folder, "stack"))
        del stack.env["ONTICK_PARTITIONS"]
        try:
            yield stack
        except Exception:
            print(stack.logs())
            raise
        finally:
            stack.close()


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
    root = psutil.Process(pid)
    return sum(sum(each.cpu_times()[:4]) for each in [root, *root.children(recursive=True)])


def cpu_by_role():
    """For every server and service that this benchmark has started."""
    roles = {}
    for child in psutil.Process().children():
        words = [*child.cmdline(), "other"]
        known = ("scheduler", "projector", "worker", "kafka.Kafka", "-D", "other")
        role = next(word for word in known if word in words)
        role = {"kafka.Kafka": "kafka", "-D": "postgres"}.get(role, role)
        roles[role] = roles.get(role, 0) + cpu_seconds(child.pid)
    return roles


@contextmanager
def stopwatch():
    began = time.monotonic()
    yield lambda: time.monotonic() - began
