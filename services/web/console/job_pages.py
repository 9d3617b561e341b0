"""The list of jobs, and a job."""

from datetime import datetime
from typing import Any

from fastapi import APIRouter, Request, Response

from ....events.fields import Time
from ....projections import reads
from ....projections.why import explain
from ..backend import Backend, Caller, Served, found
from ..listings import LISTINGS, count
from ..overviews.attention import open_failure
from ..overviews.grid import GridDate, grid, latest_steps
from ..overviews.lineage import lineage, steps_of
from .drawing import Node, drawing
from .job_fields import KINDS
from .paging import filters_of, listed, sliced
from .rendering import render
from .typed_times import read_time
from .wording import id_of, segment

router = APIRouter()
_FILTERS = ("search", "kind", "state", "agent")


@router.get("/jobs")
async def jobs(request: Request, backend: Served, token: Caller) -> Response:
    asked = filters_of(request, *_FILTERS)
    is_filtered = any(asked.values())
    return await render(
        request,
        "jobs",
        page=await listed(request, "jobs", *_FILTERS),
        counts=await backend.row("job_counts", token.org),
        matches=await backend.ask(count, LISTINGS["jobs"], token.org, asked)
        if is_filtered
        else None,
        kinds=KINDS,
    )


@router.get("/jobs/{name}")
async def job(
    request: Request,
    backend: Served,
    token: Caller,
    name: str,
    at: str = "",
    until: Time | None = None,
    cursor: int = 0,
) -> Response:
    org, job_id = token.org, id_of(name)
    row = await backend.ask(reads.job, org, job_id)
    if row is None:
        removal = found(await backend.row("job_removal", org, job_id), "job", job_id)
        return await render(request, "removed_job", 410, removal=removal)
    why, mistake = None, ""
    try:
        asked = await _time_asked(backend, org, at)
    except ValueError as error:
        mistake = str(error)
    else:
        why = await backend.ask(explain, org, job_id, asked)
    history = await backend.ask(reads.history, org, job_id)
    (unfinished,) = await backend.rows("unfinished_runs", org, job_id)
    links, steps = await backend.ask(lineage, row), steps_of(row)
    latest = await backend.ask(latest_steps, row, steps) if steps else None
    step_page = sliced(steps, cursor)
    return await render(
        request,
        "job",
        job=row,
        why=why,
        mistake=mistake,
        # An earlier job of the same id may have left runs.
        runs=[run for run in history if run["created_at"] >= row["created_at"]],
        unfinished=unfinished["runs"],
        failure=await backend.ask(open_failure, org, job_id),
        lineage=links,
        latest=latest,
        graph=_graph(links.plan, latest),
        steps=step_page,
        grid=await backend.ask(grid, row, list(step_page.items), until),
        profile=await backend.rows("quality_profile", org, job_id, row["created_at"])
        if row["kind"] == "quality"
        else [],
    )


async def _time_asked(backend: Backend, org: str, text: str) -> datetime | None:
    if not text.strip():
        return None
    settings = found(await backend.ask(reads.org, org), "org", org)
    return read_time(text, settings["timezone"])


def _graph(
    plan: dict[str, tuple[str, ...]] | None, latest: GridDate | None
) -> dict[str, Any] | None:
    def node(job_id: str) -> Node:
        cell = latest.steps.get(job_id) if latest else None
        href = f"/jobs/{segment(job_id)}"
        return Node(href, cell.status, cell.label) if cell else Node(href, "", "Not run")

    return drawing(plan, list(map(node, plan))) if plan else None
