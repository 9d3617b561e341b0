"""What the console's first page, graphs, timeline, grid and backfill form show."""

from typing import Annotated

from fastapi import APIRouter, Query

from ....events.fields import Time
from ....projections import reads
from ..backend import Backend, Caller, Served, found
from ..overviews.attention import Attention, attention
from ..overviews.backfills import BackfillDates, backfill_dates
from ..overviews.grid import Grid, grid
from ..overviews.lineage import Lineage, lineage, steps_of
from ..overviews.step_times import StepTimes, step_times
from ..tokens import Token
from .answers import Json, answers
from .routes import IN_ORG, ORG

router = APIRouter(prefix=ORG, dependencies=IN_ORG)


async def _job(backend: Backend, token: Token, job_id: str) -> reads.Row:
    return found(await backend.ask(reads.job, token.org, job_id), "job", job_id)


@router.get("/attention", summary="What fails, is late or waits", responses=answers(Attention))
async def needs_attention(backend: Served, token: Caller) -> Json:
    return Json(await backend.ask(attention, token.org))


@router.get(
    "/jobs/{job_id}/lineage", summary="What a job needs and feeds", responses=answers(Lineage)
)
async def job_lineage(backend: Served, token: Caller, job_id: str) -> Json:
    return Json(await backend.ask(lineage, await _job(backend, token, job_id)))


@router.get("/jobs/{job_id}/grid", summary="A job's runs by date", responses=answers(Grid))
async def job_grid(backend: Served, token: Caller, job_id: str, until: Time | None = None) -> Json:
    job = await _job(backend, token, job_id)
    return Json(await backend.ask(grid, job, steps_of(job), until))


@router.get(
    "/jobs/{job_id}/backfill-dates",
    summary="The runs that a backfill would make",
    responses=answers(BackfillDates),
)
async def job_backfill_dates(
    backend: Served,
    token: Caller,
    job_id: str,
    start: Annotated[str, Query(alias="from")],
    to: str | None = None,
) -> Json:
    return Json(backfill_dates(await _job(backend, token, job_id), {"from": start, "to": to}))


@router.get(
    "/runs/{run_id}/timeline",
    summary="When each step of a pipeline's run waited and worked",
    responses=answers(StepTimes),
)
async def timeline(backend: Served, token: Caller, run_id: str) -> Json:
    run = found(await backend.ask(reads.run, token.org, run_id), "run", run_id)
    return Json(await backend.ask(step_times, run))
