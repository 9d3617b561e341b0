"""The build queue, agents, saved queries and the inbox."""

from fastapi import APIRouter, Request, Response

from ....events.records import STARTED
from ....projections import reads
from ..backend import Caller, Served
from .paging import PAGE_ROWS, TablePage, listed
from .rendering import render

router = APIRouter()


@router.get("/queue")
async def queue(request: Request, backend: Served, token: Caller, cursor: int = 0) -> Response:
    counts = await backend.ask(reads.queue_counts, token.org)
    waiting = await backend.rows("waiting_runs", token.org, cursor, PAGE_ROWS + 1)
    following = str(waiting[PAGE_ROWS - 1]["position"]) if waiting[PAGE_ROWS:] else None
    before = cursor and await backend.row("waiting_runs_before", token.org, cursor, PAGE_ROWS)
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
        page=TablePage(waiting[:PAGE_ROWS], following, str(before["position"]) if before else None),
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
