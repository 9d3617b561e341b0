"""The form that creates and edits jobs."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Request, Response

from ....projections import reads
from .. import commands
from ..api.answers import Json
from ..backend import Backend, Caller, Served, backend_of, found
from ..job_preview import CRONS, JobPreview, preview_job
from ..problems import Problem
from ..tokens import Token
from .controls import Control
from .edits import Edit, Mistakes, edited, texts_of
from .job_fields import FOLDED, KINDS, controls_of
from .job_notes import FieldNote, no_such_jobs, notes_of
from .posting import Form
from .rendering import redirect, render
from .saving import Unsaved, put, stale_views
from .wording import id_of, segment

router = APIRouter()

_NEW = {"active": True}
_REMOVED = "This job was removed while you were editing it. Create it again, or discard this."


@router.get("/new-job")
async def new_job(
    request: Request, backend: Served, token: Caller, kind: str = "query", query: str = ""
) -> Response:
    commands.require(token, "editor", "creating a job")
    agent = await _default_agent(backend, token, query)
    shown = _NEW | {"kind": kind, "query": query, "agent": agent}
    preview = await preview_job(backend, token.org, shown)
    return await _job_form(request, kind, None, texts_of(_controls(kind), shown), preview)


@router.post("/new-job")
async def create_job(request: Request, backend: Served, token: Caller, form: Form) -> Response:
    commands.require(token, "editor", "creating a job")
    kind = form.get("kind", "")
    edit = edited(_controls(kind), _NEW | {"kind": kind}, form | {"seen": ""})
    definition = edit.definition
    if "active" not in edit.changed:
        del definition["active"]
    if definition.get("agent") == await _default_agent(backend, token, definition.get("query")):
        del definition["agent"]
    taken = await backend.ask(reads.job, token.org, definition.get("id", ""))
    if taken and "preview" not in form:
        # The same form may be sent twice, as when the first answer never came.
        if taken["definition"] == definition:
            return _saved(definition["id"])
        edit.mistakes["id"] = "a job already has this id"
    return await _save_job(request, None, edit)


@router.get("/jobs/{name}/edit")
async def edit_job(request: Request, backend: Served, token: Caller, name: str) -> Response:
    commands.require(token, "editor", "editing a job")
    job = found(await backend.ask(reads.job, token.org, id_of(name)), "job", name)
    shown = _as_it_stands(job)
    preview = await preview_job(backend, token.org, shown, legacy=_never_fires(job))
    return await _job_form(
        request, job["kind"], job, texts_of(_controls(job["kind"]), shown), preview
    )


@router.post("/jobs/{name}/edit")
async def update_job(
    request: Request, backend: Served, token: Caller, name: str, form: Form
) -> Response:
    commands.require(token, "editor", "editing a job")
    job, kind = await backend.ask(reads.job, token.org, id_of(name)), form.get("kind", "")
    if kind in KINDS and (job is None or (job["kind"] != kind and "seen" in form)):
        return await _job_form(
            request, kind, None, form, JobPreview(), Unsaved({"": _REMOVED}, 404)
        )
    job = found(job, "job", name)
    edit = edited(_controls(job["kind"]), _as_it_stands(job), form | {"id": job["job_id"]})
    definition, saved = edit.definition, job["definition"]
    for field in {"active", "published"} - edit.changed:
        if saved.get(field) is None:
            definition.pop(field, None)
    # Left out, the agent is the saved query's default of today, which may not be the one shown.
    usual = await _default_agent(backend, token, definition.get("query"))
    if not saved.get("agent") and definition.get("agent") == usual:
        del definition["agent"]
    edit.mistakes.update(await stale_views(backend, token))
    if not (edit.changed or edit.mistakes or "preview" in form):
        return _saved(job["job_id"], "Nothing was changed in {}.")
    return await _save_job(request, job, edit)


def _controls(kind: str) -> tuple[Control, ...]:
    if kind not in KINDS:
        raise Problem("invalid", f"kind: must be one of {', '.join(KINDS)}")
    return controls_of(kind)


def _as_it_stands(job: reads.Row) -> dict[str, Any]:
    """A definition that says `active: true` must not resume a job that has been paused since."""
    state = {name: job[name] for name in ("active", "published", "agent") if job[name] is not None}
    return {**job["definition"], **state}


def _never_fires(job: reads.Row) -> bool:
    return "Invalid schedule" in (job["schedule_text"], job["full_schedule_text"])


async def _default_agent(backend: Backend, token: Token, query_id: str | None) -> str:
    query = await backend.row("saved_query", token.org, query_id) if query_id else None
    return str((query or {}).get("default_agent") or "default")


async def _save_job(request: Request, job: reads.Row | None, edit: Edit) -> Response:
    backend, token, definition = backend_of(request), request.state.token, edit.definition
    # Without `legacy`, an expression such as `0 0 L * *` that was kept silent would begin to fire.
    legacy = job is not None and _never_fires(job) and edit.changed.isdisjoint(CRONS)
    previewed = definition if job else definition | {"id": ""}
    preview = await preview_job(backend, token.org, previewed, legacy=legacy)
    if "preview" in edit.texts:
        return Json(notes_of(preview))
    warnings, texts = _unknown_job_warnings(preview, edit)
    command = {"type": "job.put", "job": definition, "legacy": legacy}
    if unsaved := await put(backend, token, command, warnings | edit.mistakes):
        return await _job_form(request, definition["kind"], job, texts, preview, unsaved)
    return _saved(definition["id"])


def _unknown_job_warnings(preview: JobPreview, edit: Edit) -> tuple[Mistakes, dict[str, str]]:
    """A job may name one that is still to come, so a second save goes through."""
    unknown = {name: ids for name, ids in preview.unknown_jobs.items() if name in edit.changed}
    warned = set(edit.texts.get("warned", "").split())
    warnings = {
        name: f"there is {no_such_jobs(ids)}. Correct this, or save again to keep it"
        for name, ids in unknown.items()
        if not warned.issuperset(ids)
    }
    return warnings, edit.texts | {"warned": " ".join(x for ids in unknown.values() for x in ids)}


def _saved(job_id: str, toast: str = "Saved {}.") -> Response:
    return redirect(f"/jobs/{segment(job_id)}", toast.format(job_id))


async def _job_form(
    request: Request,
    kind: str,
    job: reads.Row | None,
    texts: Mapping[str, str],
    preview: JobPreview,
    unsaved: Unsaved | None = None,
) -> Response:
    backend, token, notes = backend_of(request), request.state.token, notes_of(preview)
    if job and not job["definition"].get("agent"):
        usual = await _default_agent(backend, token, job["definition"].get("query"))
        if usual != job["agent"]:
            notes["agent"] = FieldNote(
                f"Its saved query's default is now {usual}. Unless you choose that, "
                f"saving a change writes {job['agent']} into the job, so that it stays there."
            )
    return await render(
        request,
        "job_form",
        unsaved.status if unsaved else 200,
        kind=kind,
        kinds=KINDS,
        job=job,
        controls=controls_of(kind),
        folded=FOLDED,
        texts=texts,
        unsaved=unsaved,
        notes=notes,
        agents=await backend.rows("agent_choices", token.org, token.user),
        queries=await backend.rows("query_choices", token.org),
    )
