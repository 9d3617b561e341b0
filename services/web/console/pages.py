"""Runs, the build queue, agents, saved queries and the inbox."""

from typing import get_args

from fastapi import APIRouter, Request, Response

from ....events.records import STARTED, Kind, Status, Trigger
from ....projections import reads
from ..backend import Caller, Served, backend_of, found
from ..listings import LISTINGS, STEPS, TRANSITIONS, Page, page
from .rendering import render

router = APIRouter()

PAGE_ROWS = 50


async def listed(request: Request, name: str, *filters: str, **fixed: object) -> Page:
    """A page of a list, by the query string, in which a form's blank fields do not filter."""
    asked = {key: request.query_params.get(key, "").strip() or None for key in filters}
    return await backend_of(request).ask(
        page,
        LISTINGS[name],
        request.state.token.org,
        limit=PAGE_ROWS,
        cursor=request.query_params.get("cursor"),
        **asked | fixed,
    )


@router.get("/runs")
async def runs(request: Request) -> Response:
    return await render(
        request,
        "runs",
        page=await listed(request, "runs", "job_id", "status", "kind", "trigger"),
        statuses=get_args(Status),
        kinds=get_args(Kind),
        triggers=get_args(Trigger),
    )


@router.get("/runs/{run_id}")
async def run(
    request: Request, backend: Served, token: Caller, run_id: str, cursor: str = ""
) -> Response:
    row = found(await backend.ask(reads.run, token.org, run_id), "run", run_id)
    latest = TRANSITIONS._replace(newest_first=True)
    changes = await backend.ask(page, latest, token.org, limit=PAGE_ROWS, run_id=run_id)
    results = await backend.ask(
        page, LISTINGS["quality-results"], token.org, limit=1, job_id=row["job_id"], run_id=run_id
    )
    steps = await backend.ask(
        page, STEPS, token.org, limit=PAGE_ROWS, cursor=cursor, pipeline_run_id=run_id
    )
    return await render(
        request, "run", run=row, transitions=changes.items[::-1], quality=results.items, steps=steps
    )


@router.get("/queue")
async def queue(request: Request, backend: Served, token: Caller, cursor: int = 0) -> Response:
    counts = await backend.ask(reads.queue_counts, token.org)
    waiting = await backend.rows("waiting_runs", token.org, cursor, PAGE_ROWS + 1)
    following = str(waiting[PAGE_ROWS - 1]["position"]) if waiting[PAGE_ROWS:] else None
    reasons: dict[str, int] = {}
    for row in counts:
        if row["status"] not in STARTED:
            reason = row["wait_reason"] or "starting"
            reasons[reason] = reasons.get(reason, 0) + row["runs"]
    return await render(
        request,
        "queue",
        org=await backend.ask(reads.org, token.org),
        capacity=await backend.ask(reads.capacity, token.org),
        started=await backend.rows("started_runs", token.org, PAGE_ROWS),
        started_count=sum(row["runs"] for row in counts if row["status"] in STARTED),
        page=Page(waiting[:PAGE_ROWS], following),
        reasons=reasons,
    )


@router.get("/queue/forecast")
async def forecast(request: Request, backend: Served, token: Caller) -> Response:
    exists = await backend.ask(reads.org, token.org)
    timeline = (await backend.forecasts.get(token.org, 24)).timeline if exists else None
    return await render(request, "forecast", timeline=timeline)


@router.get("/agents")
async def agents(request: Request, backend: Served, token: Caller) -> Response:
    uptime = await backend.rows("uptime_totals", token.org)
    busy = await backend.rows("busy_slots", token.org)
    return await render(
        request,
        "agents",
        page=await listed(request, "agents"),
        workers=await backend.ask(reads.workers, token.org),
        uptime={row["agent_id"]: row for row in uptime},
        busy={row["worker"]: row["runs"] for row in busy},
    )


@router.get("/queries")
async def queries(request: Request) -> Response:
    return await render(request, "queries", page=await listed(request, "queries"))


@router.get("/inbox")
async def inbox(request: Request, token: Caller, everyone: bool = False) -> Response:
    notes = await listed(request, "notifications", recipient=None if everyone else token.user)
    return await render(request, "inbox", page=notes, everyone=everyone)
