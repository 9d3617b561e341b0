"""Runs the demo's jobs one scene at a time, and shows what the history then holds."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from asyncpg import Record

from ...infra.errors import OntickError
from ...infra.postgres import Connection, connect
from ...infra.settings import Settings
from ..client import Client
from ..manifest import load

SCENE_SECONDS = 180
# The one job that is meant to fail.
BROKEN = "refunds"

_ENDED = """
    select * from ontick.run_history
    where status in ('succeeded', 'failed') and case trigger
        when 'step' then pipeline_run_id in (select run_id from ontick.runs where job_id = any($1))
        else job_id = any($1)
    end
    order by finished_at, kind = 'pipeline', created_at
"""


@dataclass(frozen=True)
class Scene:
    story: str
    # Jobs that are run by hand, each after the one before has ended.
    run: tuple[str, ...] = ()
    # Jobs that must have ended a run by the scene's end, each named as many times as it has runs.
    expect: tuple[str, ...] = ()


def scenes() -> list[Scene]:
    pdf = Scene("A report goes out as a PDF with a chart.", run=("revenue-report",))
    if find_spec("typst") is None:
        pdf = Scene("The PDF report is left out: it needs ontick installed with its `pdf` extra.")
    return [
        Scene(
            "A pipeline builds the models in order, checks them, and only then sends a report.",
            run=("nightly",),
        ),
        Scene("A saved query fires on its cron, every minute.", expect=("recent-orders",)),
        Scene("Any job can be run by hand.", run=("top-customers",)),
        Scene("A run that fails keeps the database's own reason.", run=(BROKEN,)),
        Scene(
            "A model that is run alone cascades to the dataset and the graph that are built on it.",
            run=("sales",),
            expect=("daily-revenue", "who-buys-what"),
        ),
        Scene("A load copies a table from another database, and merges it by key.", run=("carts",)),
        Scene("An archive copies old rows, verifies them, then marks them.", run=("old-carts",)),
        Scene(
            "A new quality check looks at yesterday, after back runs for the days before.",
            expect=("orders-check",) * 5,
        ),
        pdf,
        Scene(
            "A datagroup sees a new order. That sends an XLSX report, and a Python task follows.",
            run=("new-orders", "take-order", "new-orders"),
            expect=("country-sales", "count-reports"),
        ),
        Scene(
            "A command runs a program that ontick.toml names. `ontick logs list-reports` shows "
            "what it printed.",
            run=("list-reports",),
        ),
    ]


async def take_tour(
    settings: Settings, supervise: Callable[[], None]
) -> AsyncIterator[str | list[Record]]:
    """Yields each line of the story, and then the runs that it is about.

    Raises OntickError if anything goes otherwise than the story says.
    """
    async with Client(settings) as client, connect(settings) as database:
        jobs = settings.base_dir / "jobs.yaml"
        yield f"Applying {jobs}"
        for result in await client.send_all(load(jobs)):
            if not result.ok:
                raise OntickError(f"{result.type} {result.job_id or ''}: {result.message}")
        for number, scene in enumerate(scenes(), 1):
            yield f"{number}. {scene.story}"
            for job_id in scene.run:
                result = await client.send({"type": "job.run", "job_id": job_id})
                if not result.ok:
                    raise OntickError(f"{job_id}: {result.message}")
                await _await_end(database, result.run_ids[0], supervise)
            if wanted := [*dict.fromkeys(scene.run), *scene.expect]:
                yield await _await_history(database, wanted, supervise)


async def _await_end(database: Connection, run_id: str, supervise: Callable[[], None]) -> None:
    deadline = time.monotonic() + SCENE_SECONDS
    ended = "select finished_at from ontick.runs where org = 'default' and run_id = $1"
    while not await database.fetchval(ended, run_id):
        await _pause(deadline, f"run {run_id}", supervise)


async def _await_history(
    database: Connection, wanted: Sequence[str], supervise: Callable[[], None]
) -> list[Record]:
    deadline = time.monotonic() + SCENE_SECONDS
    while True:
        runs = await database.fetch(_ENDED, wanted)
        for run in runs:
            if run["status"] == "failed" and run["job_id"] != BROKEN:
                raise OntickError(f"the demo's job {run['job_id']} failed: {run['error']}")
        ended = [run["job_id"] for run in runs]
        missing = [job_id for job_id in wanted if ended.count(job_id) < wanted.count(job_id)]
        if not missing:
            return runs
        await _pause(deadline, missing[0], supervise)


async def _pause(deadline: float, what: str, supervise: Callable[[], None]) -> None:
    if time.monotonic() > deadline:
        raise OntickError(f"{what} has not ended in {SCENE_SECONDS} s")
    supervise()
    await asyncio.sleep(0.1)
