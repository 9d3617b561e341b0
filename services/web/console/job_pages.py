"""The list of jobs, and a job."""

from fastapi import APIRouter, Request, Response
from pydantic import TypeAdapter, ValidationError

from ....events.fields import RunDate
from ....projections import reads
from ....projections.why import explain
from ..backend import Caller, Served, found
from .job_fields import KINDS
from .pages import listed
from .rendering import redirect, render
from .wording import id_of

router = APIRouter()
_TIME = TypeAdapter(RunDate)


@router.get("/")
async def home() -> Response:
    return redirect("/jobs")


@router.get("/jobs")
async def jobs(request: Request, backend: Served, token: Caller) -> Response:
    return await render(
        request,
        "jobs",
        page=await listed(request, "jobs", "search", "kind", "state", "agent"),
        counts=await backend.row("job_counts", token.org),
        kinds=KINDS,
    )


@router.get("/jobs/{name}")
async def job(
    request: Request, backend: Served, token: Caller, name: str, at: str = ""
) -> Response:
    org, job_id = token.org, id_of(name)
    row = found(await backend.ask(reads.job, org, job_id), "job", job_id)
    asked, mistake = None, ""
    try:
        # `why` writes "UTC" after a time, and people paste times from its answers.
        asked = _TIME.validate_python(at.strip().removesuffix("UTC")) if at.strip() else None
    except ValidationError as error:
        mistake = error.errors()[0]["msg"].removeprefix("Value error, ")
    (unfinished,) = await backend.rows("unfinished_runs", org, job_id)
    quality = row["kind"] == "quality"
    return await render(
        request,
        "job",
        job=row,
        why=await backend.ask(explain, org, job_id, asked),
        mistake=mistake,
        runs=await backend.ask(reads.history, org, job_id),
        unfinished=unfinished["runs"],
        profile=await backend.rows("quality_profile", org, job_id, row["created_at"])
        if quality
        else [],
    )
