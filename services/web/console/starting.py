"""The forms that start runs: one with parameters, and a backfill."""

import json
from typing import Any

from fastapi import APIRouter, Request, Response

from ....events.parameters import parameter_value
from ....events.times import format_time
from ....projections import reads
from .. import commands
from ..backend import Backend, Caller, Served, backend_of, found
from ..overviews.backfills import backfill_dates
from ..overviews.lineage import steps_of
from ..problems import Problem
from ..tokens import Token
from .posting import Form
from .rendering import redirect, render
from .wording import counted, id_of, segment

router = APIRouter()

# A parameter's field is named for it, after this.
_PARAMETER = "param."
# A form is limited to 200 fields. Any more parameters can be typed under "Other parameters".
_MOST_FIELDS = 60


async def _job(backend: Backend, token: Token, name: str, command: str) -> reads.Row:
    commands.require(token, "editor", command)
    return found(await backend.ask(reads.job, token.org, id_of(name)), "job", id_of(name))


@router.get("/jobs/{name}/run")
async def run_form(request: Request, backend: Served, token: Caller, name: str) -> Response:
    return await _run_form(request, await _job(backend, token, name, "job.run"), {}, {})


@router.post("/jobs/{name}/run")
async def run(request: Request, backend: Served, token: Caller, name: str, form: Form) -> Response:
    job = await _job(backend, token, name, "job.run")
    params, mistakes = _parameters(form)
    if mistakes:
        return await _run_form(request, job, form, mistakes, 422)
    command: dict[str, Any] = {"type": "job.run", "job_id": job["job_id"], "params": params or None}
    command["run_date"] = form.get("run_date", "").strip() or None
    command["steps"] = form.get("steps", "").replace(",", " ").split() or None
    try:
        (run_id,) = await _start(backend, token, command, form)
    except Problem as problem:
        texts = _to_send_again(form, problem)
        return await _run_form(request, job, texts, _mistakes(problem), problem.status)
    return redirect(f"/runs/{segment(run_id)}", f"Queued a run of {job['job_id']}.")


async def _run_form(
    request: Request,
    job: reads.Row,
    form: dict[str, str],
    mistakes: dict[str, str],
    status: int = 200,
) -> Response:
    of_steps = await backend_of(request).rows("parameters", job["org"], steps_of(job))
    defaults: dict[str, str] = {}
    for row in of_steps:
        for name, value in row["params"].items():
            shown = _as_typed(value)
            same = defaults.get(name, shown) == shown
            defaults[name] = shown if same else "Each step has its own"
    own = job["definition"].get("params") or {}
    defaults |= {name: _as_typed(value) for name, value in own.items()}
    fields = [(_PARAMETER + name, name, defaults[name]) for name in sorted(defaults)[:_MOST_FIELDS]]
    return await render(
        request, "run_form", status, job=job, parameters=fields, texts=form, mistakes=mistakes
    )


def _as_typed(value: object) -> str:
    """What one would type to get the value, which for most text is the text itself."""
    try:
        if isinstance(value, str) and value and parameter_value(value.strip()) == value:
            return value
    except ValueError:
        pass
    return json.dumps(value, ensure_ascii=False)


def _parameters(form: dict[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
    """Those that were given a value, and the mistakes by field."""
    typed = [
        (field, field.removeprefix(_PARAMETER), text)
        for field, text in form.items()
        if field.startswith(_PARAMETER) and text.strip()
    ]
    params, mistakes = {}, {}
    for line in filter(str.strip, form.get("params", "").split("\n")):
        name, equals, text = line.partition("=")
        if equals and name.strip():
            typed.append(("params", name.strip(), text))
        else:
            mistakes["params"] = f"{line.strip()[:40]!r} is not NAME=VALUE"
    for field, name, text in typed:
        try:
            if name in params:
                raise ValueError("is given twice")
            params[name] = parameter_value(text.strip())
        except ValueError as error:
            mistakes[field] = f"{name}: {error}" if field == "params" else str(error)
    return params, mistakes


@router.get("/jobs/{name}/backfill")
async def backfill_form(request: Request, backend: Served, token: Caller, name: str) -> Response:
    job = await _job(backend, token, name, "job.backfill")
    return await _backfill_form(request, job, dict(request.query_params), None)


@router.post("/jobs/{name}/backfill")
async def backfill(
    request: Request, backend: Served, token: Caller, name: str, form: Form
) -> Response:
    job = await _job(backend, token, name, "job.backfill")
    # These are the first and last times that the page listed, so no other date can slip in.
    span = {"from": form.get("first"), "to": form.get("last")}
    command = {"type": "job.backfill", "job_id": job["job_id"], **span}
    try:
        last = backfill_dates(job, command).dates[-1].run_date
        parallel = {"parallel": form.get("parallel") or 1}
        run_ids = await _start(backend, token, command | parallel, form)
    except Problem as problem:
        return await _backfill_form(request, job, _to_send_again(form, problem), problem)
    path = f"/jobs/{segment(job['job_id'])}?until={format_time(last)}#grid"
    return redirect(path, f"Queued {counted(len(run_ids), 'backfill run')} of {job['job_id']}.")


async def _backfill_form(
    request: Request, job: reads.Row, texts: dict[str, str], problem: Problem | None
) -> Response:
    dates = None
    if texts.get("from", "").strip():
        try:
            dates = backfill_dates(job, {"from": texts["from"], "to": texts.get("to")}).dates
        except Problem as mistake:
            problem = problem or mistake
    return await render(
        request,
        "backfill_form",
        problem.status if problem else 200,
        job=job,
        dates=dates,
        texts=texts,
        mistakes=_mistakes(problem) if problem else {},
    )


async def _start(
    backend: Backend, token: Token, command: dict[str, Any], form: dict[str, str]
) -> tuple[str, ...]:
    """The ids of the new runs. A refusal is raised."""
    command_id = form.get("command_id") or None
    result = await commands.send(backend, token, command | {"command_id": command_id})
    if result.code:
        raise Problem(result.code, result.message or "", result.field)
    return tuple(result.run_ids)


def _to_send_again(form: dict[str, str], problem: Problem) -> dict[str, str]:
    """A command that may have been taken keeps its id, so that a second press doubles no run."""
    return form | {"command_id": problem.refusal.command_id or ""}


def _mistakes(problem: Problem) -> dict[str, str]:
    field = problem.refusal.field or ""
    return {field.partition(".")[0]: str(problem).removeprefix(f"{field}: ")}
