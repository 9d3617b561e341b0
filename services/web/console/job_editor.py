"""The form that creates and edits jobs."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Request, Response

from ....events.schedule_words import preview
from ....projections import reads
from .. import commands
from ..api.answers import Json
from ..backend import Backend, Caller, Served, backend_of, found
from ..problems import Problem
from ..tokens import Token
from . import job_form
from .job_fields import FOLDED, KINDS
from .posting import Form
from .rendering import redirect, render
from .saving import Mistakes, put
from .wording import id_of, segment

router = APIRouter()


@router.get("/cron")
async def cron(backend: Served, token: Caller, cron: str = "") -> Response:
    return Json(_verdict(cron, await _timezone(backend, token)))


def _verdict(cron: str, timezone: str) -> dict[str, object]:
    seen = preview(cron, timezone, 1)
    if seen.next:
        return {"valid": True, "text": f"{seen.words}. Next run: {seen.next_text[0]}"}
    blank = "Blank: no schedule. Write five fields, in UTC, such as 0 2 * * *"
    return {"valid": seen.valid, "text": f"Invalid: {seen.error}" if seen.error else blank}


async def _timezone(backend: Backend, token: Token) -> str:
    org = await backend.ask(reads.org, token.org)
    return str(org["timezone"]) if org else "UTC"


@router.get("/new-job")
async def new_job(
    request: Request, backend: Served, token: Caller, kind: str = "query", query: str = ""
) -> Response:
    commands.require(token, "editor", "creating a job")
    agent = await _default_agent(backend, token, query)
    texts = job_form.texts_of(_known(kind), {"query": query, "active": True, "agent": agent})
    return await _job_form(request, kind, None, texts | {"seen": _seen_when_new(kind)})


@router.post("/new-job")
async def create_job(request: Request, backend: Served, token: Caller, form: Form) -> Response:
    commands.require(token, "editor", "creating a job")
    kind = _known(form.get("switch") or form.get("kind", ""))
    if "switch" in form:
        typed = job_form.carried(_known(form.get("kind", "")), kind, form)
        return await _job_form(request, kind, None, typed | {"seen": _seen_when_new(kind)})
    definition, mistakes = job_form.edited(kind, {}, form)
    if await backend.ask(reads.job, token.org, definition.get("id", "")):
        mistakes["id"] = "a job already has this id"
    return await _save_job(request, None, definition, form, mistakes)


def _seen_when_new(kind: str) -> str:
    return job_form.fingerprint(job_form.texts_of(kind, {"active": True}))


def _known(kind: str) -> str:
    if kind not in KINDS:
        raise Problem("invalid", f"kind: must be one of {', '.join(KINDS)}")
    return kind


@router.get("/jobs/{name}/edit")
async def edit_job(request: Request, backend: Served, token: Caller, name: str) -> Response:
    commands.require(token, "editor", "editing a job")
    job = found(await backend.ask(reads.job, token.org, id_of(name)), "job", name)
    state = {field: job[field] for field in ("active", "published", "agent")}
    texts = job_form.texts_of(job["kind"], job["definition"] | state)
    return await _job_form(request, job["kind"], job, texts | {"seen": job_form.fingerprint(texts)})


@router.post("/jobs/{name}/edit")
async def update_job(
    request: Request, backend: Served, token: Caller, name: str, form: Form
) -> Response:
    commands.require(token, "editor", "editing a job")
    job = found(await backend.ask(reads.job, token.org, id_of(name)), "job", name)
    # A definition that says `active: true` must not resume a job that has been paused since.
    state = {field: job[field] for field in ("active", "published") if field in job["definition"]}
    current = job["definition"] | state | {"agent": job["agent"]}
    definition, mistakes = job_form.edited(job["kind"], current, form)
    return await _save_job(request, job, definition | {"id": job["job_id"]}, form, mistakes)


async def _save_job(
    request: Request,
    job: reads.Row | None,
    definition: dict[str, Any],
    form: Mapping[str, str],
    mistakes: Mistakes,
) -> Response:
    backend, token = backend_of(request), request.state.token
    # The default agent is left out of the definition, unless the definition already named one.
    usual = await _default_agent(backend, token, definition.get("query"))
    if definition.get("agent") == usual and not (job and "agent" in job["definition"]):
        del definition["agent"]
    status, mistakes = await put(backend, token, "job", definition, mistakes)
    if not mistakes:
        return redirect(f"/jobs/{segment(definition['id'])}", f"Saved {definition['id']}.")
    return await _job_form(request, definition["kind"], job, form, mistakes, status)


async def _default_agent(backend: Backend, token: Token, query_id: str | None) -> str:
    query = await backend.row("saved_query", token.org, query_id) if query_id else None
    return str((query or {}).get("default_agent") or "default")


async def _job_form(
    request: Request,
    kind: str,
    job: reads.Row | None,
    texts: Mapping[str, str],
    mistakes: Mistakes | None = None,
    status: int = 200,
) -> Response:
    backend, token = backend_of(request), request.state.token
    timezone = await _timezone(backend, token)
    sections: dict[str, list[job_form.Control]] = {}
    for control in job_form.controls(kind):
        sections.setdefault(control.section, []).append(control)
    return await render(
        request,
        "job_form",
        status,
        kind=kind,
        kinds=KINDS,
        job=job,
        sections=sections,
        labels={control.name: control.input.label for control in job_form.controls(kind)},
        folded=FOLDED,
        texts=texts,
        mistakes=mistakes or {},
        verdicts={name: _verdict(texts.get(name, ""), timezone) for name in ("cron", "full_cron")},
        agents=await backend.rows("usable_agents", token.org, token.user),
        queries=await backend.rows("query_choices", token.org),
    )
