"""Commands, single records, and the answers that are worked out on request."""

from codecs import BOM_UTF8
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response

from ....events.calendar_fields import CalendarFields
from ....events.calendars import BusinessDays
from ....events.fields import Holidays, RunDate, Zone
from ....events.intake import MAX_BYTES_WITH_STEPS
from ....events.json_limits import MAX_DEPTH
from ....events.records import Result
from ....events.schedule_words import CronPreview, preview
from ....projections import reads
from ....projections.run_logs import LogPage, read_logs
from ....projections.why import Explanation, explain
from ...simulator.forecast import MAX_HOURS, Forecast
from .. import commands
from ..backend import Caller, Served, found
from ..job_preview import JobPreview, preview_job
from ..limits import read_body
from ..listings import Page, public
from ..problems import STATUS_OF, Problem
from ..tokens import Token
from .answers import Json, answers, content
from .stream import StatusStream


async def _org(org: str) -> None:
    """Declares the parameter. The gate has checked it, and routes use the token's own org."""


ORG = "/api/v1/orgs/{org}"
IN_ORG = [Depends(_org)]

router = APIRouter()
_in_org = APIRouter(prefix=ORG, dependencies=IN_ORG)


@router.get("/api/v1/me", summary="The token's user, org and role", responses=answers(Token))
async def me(token: Caller) -> Json:
    return Json(token)


@_in_org.post(
    "/commands",
    summary="Send a command, and get its result",
    responses=answers(Result),
    openapi_extra={"requestBody": {"required": True, **content("Command")}},
)
async def command(backend: Served, token: Caller, request: Request) -> Json:
    """The token sets `org` and `actor`. A rejection is a result too, with a status of 4xx."""
    result = await commands.send(backend, token, await _json_object(request))
    return Json(result, STATUS_OF[result.code] if result.code else 200)


@_in_org.post(
    "/job-preview",
    summary="What saving a job would lead to",
    responses=answers(JobPreview),
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": {}}}},
)
async def job_preview(backend: Served, token: Caller, request: Request) -> Json:
    """The body is a job's definition, which may be unfinished. Nothing is saved."""
    return Json(await preview_job(backend, token.org, await _json_object(request)))


async def _json_object(request: Request) -> dict[str, Any]:
    data = await read_body(request, MAX_BYTES_WITH_STEPS)
    try:
        return msgspec.json.decode(data.removeprefix(BOM_UTF8), type=dict[str, Any])
    except RecursionError:
        raise Problem("too_large", f"JSON is limited to {MAX_DEPTH} levels deep") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Problem("invalid", f"the body must be one JSON object in UTF-8: {error}") from None


@_in_org.get("", summary="The org's settings")
async def settings(backend: Served, token: Caller) -> Json:
    return _of_org(await backend.ask(reads.org, token.org))


@_in_org.get("/capacity", summary="Capacity used and remaining over the last 24 hours")
async def capacity(backend: Served, token: Caller) -> Json:
    return _of_org(await backend.ask(reads.capacity, token.org))


@_in_org.get("/projection-status", summary="Whether these reads are up to date")
async def projection_status(backend: Served, token: Caller) -> Json:
    return _of_org(await backend.row("projection_status", token.org))


def _of_org(row: reads.Row | None) -> Json:
    if row is None:
        raise Problem("not_found", "an org exists from its first command, and this has had none")
    return Json(public(row))


@_in_org.get("/jobs/{job_id}", summary="A job")
async def job(backend: Served, token: Caller, job_id: str) -> Json:
    return Json(public(found(await backend.ask(reads.job, token.org, job_id), "job", job_id)))


@_in_org.get("/jobs/{job_id}/history", summary="A job's latest 50 runs", responses=answers(Page))
async def history(backend: Served, token: Caller, job_id: str) -> Json:
    runs = await backend.ask(reads.history, token.org, job_id)
    if not runs:
        found(await backend.ask(reads.job, token.org, job_id), "job", job_id)
    return Json(Page([public(run) for run in runs], None))


@_in_org.get(
    "/jobs/{job_id}/why", summary="What became of an occurrence", responses=answers(Explanation)
)
async def why(backend: Served, token: Caller, job_id: str, at: RunDate | None = None) -> Json:
    answer = await backend.ask(explain, token.org, job_id, at)
    if answer.cause == "no_such_job":
        raise Problem("not_found", answer.summary)
    return Json(answer)


@_in_org.get("/runs/{run_id}", summary="A run")
async def run(backend: Served, token: Caller, run_id: str) -> Json:
    return Json(public(found(await backend.ask(reads.run, token.org, run_id), "run", run_id)))


@_in_org.get("/runs/{run_id}/why", summary="What became of a run", responses=answers(Explanation))
async def why_run(backend: Served, token: Caller, run_id: str) -> Json:
    found(await backend.ask(reads.run, token.org, run_id), "run", run_id)
    return Json(await backend.ask(explain, token.org, run_id))


@_in_org.get("/runs/{run_id}/logs", summary="What a run wrote", responses=answers(LogPage))
async def logs(
    backend: Served,
    token: Caller,
    run_id: str,
    attempt: Annotated[int | None, Query(ge=1)] = None,
    after: Annotated[int, Query(ge=0)] = 0,
) -> Json:
    """To follow it, ask again with the answer's `cursor` as `after`, until `ended`."""
    page = await backend.ask(read_logs, token.org, run_id, attempt, after)
    if page is None:
        raise Problem("not_found", f"there is no run {run_id[:128]!r}")
    return Json(page)


@_in_org.get("/queries/{query_id}", summary="A saved query")
async def saved_query(backend: Served, token: Caller, query_id: str) -> Json:
    row = await backend.row("saved_query", token.org, query_id)
    return Json(found(row, "saved query", query_id))


@_in_org.get("/cron", summary="Check a cron expression", responses=answers(CronPreview))
async def cron(
    backend: Served,
    token: Caller,
    expression: str,
    count: Annotated[int, Query(ge=1, le=100)] = 5,
    after: RunDate | None = None,
    local: Zone | None = None,
    business_days: BusinessDays | None = None,
    holidays: Holidays | None = None,
) -> Json:
    """`local` is the zone that the expression is in, as a job's `timezone` is."""
    fields = CalendarFields(timezone=local, business_days=business_days, holidays=holidays)
    org = await backend.ask(reads.org, token.org)
    return Json(
        preview(expression, org["timezone"] if org else "UTC", count, after, fields.calendar_for())
    )


@_in_org.get("/forecast", summary="What will run, and what will wait", responses=answers(Forecast))
async def forecast(
    backend: Served, token: Caller, hours: Annotated[int, Query(ge=1, le=MAX_HOURS)] = 24
) -> Response:
    made = await backend.forecasts.get(token.org, hours)
    return Response(made.json, media_type=Json.media_type)


@_in_org.get("/run-statuses", summary="Every change to a run, from now on")
async def run_statuses(backend: Served, token: Caller, job_id: str | None = None) -> Response:
    """Server-sent events. The data of each is a `RunStatus`."""
    return StatusStream(backend, token, job_id)


router.include_router(_in_org)
