"""The form that creates and edits saved queries."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Request, Response

from ....projections import reads
from .. import commands
from ..backend import Caller, Served, backend_of, found
from .posting import Form
from .rendering import redirect, render
from .saving import Mistakes, put
from .wording import id_of

router = APIRouter()

_QUERY_FIELDS = ("id", "sql", "connection", "default_agent")


@router.get("/new-query")
async def new_query(request: Request, token: Caller) -> Response:
    commands.require(token, "editor", "creating a saved query")
    return await _query_form(request, None, {})


@router.get("/queries/{name}")
async def edit_query(request: Request, backend: Served, token: Caller, name: str) -> Response:
    query = found(await backend.row("saved_query", token.org, id_of(name)), "saved query", name)
    return await _query_form(request, query, query | {"id": query["query_id"]})


@router.post("/new-query")
async def create_query(request: Request, backend: Served, token: Caller, form: Form) -> Response:
    commands.require(token, "editor", "creating a saved query")
    taken = await backend.row("saved_query", token.org, form.get("id", "").strip())
    mistakes = {"id": "a saved query already has this id"} if taken else {}
    return await _save_query(request, None, form, mistakes)


@router.post("/queries/{name}")
async def update_query(
    request: Request, backend: Served, token: Caller, name: str, form: Form
) -> Response:
    commands.require(token, "editor", "editing a saved query")
    query = found(await backend.row("saved_query", token.org, id_of(name)), "saved query", name)
    return await _save_query(request, query, form | {"id": query["query_id"]}, {})


async def _save_query(
    request: Request, query: reads.Row | None, form: Mapping[str, str], mistakes: Mistakes
) -> Response:
    texts = {name: form.get(name, "").replace("\r\n", "\n") for name in _QUERY_FIELDS}
    definition = {
        name: text if name == "sql" else text.strip()
        for name, text in texts.items()
        if text.strip()
    }
    backend, token = backend_of(request), request.state.token
    status, mistakes = await put(backend, token, "query", definition, mistakes)
    if not mistakes:
        return redirect("/queries", f"Saved {definition['id']}.")
    return await _query_form(request, query, form, mistakes, status)


async def _query_form(
    request: Request,
    query: reads.Row | None,
    texts: Mapping[str, Any],
    mistakes: Mistakes | None = None,
    status: int = 200,
) -> Response:
    token = request.state.token
    agents = await backend_of(request).rows("usable_agents", token.org, token.user)
    return await render(
        request,
        "query_form",
        status,
        query=query,
        texts=texts,
        mistakes=mistakes or {},
        agents=agents,
    )
