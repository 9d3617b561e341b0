"""The form that creates and edits saved queries."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Request, Response

from ....events.commands import QueryDefinition
from ....projections import reads
from .. import commands
from ..backend import Caller, Served, backend_of, found
from .controls import Control, Input
from .edits import edited, texts_of
from .posting import Form
from .rendering import redirect, render
from .saving import Unsaved, put, stale_views
from .wording import id_of, segment

router = APIRouter()

_INPUTS = {
    "id": Input("Id", "Letters, digits and _ . - only. It cannot be changed later."),
    "connection": Input("Connection", "A name in the worker's settings."),
    "sql": Input("SQL", widget="sql"),
    "default_agent": Input("Default agent", "Filled in for a job that uses this query.", "agent"),
}
_CONTROLS = [
    Control(name, QueryDefinition.model_fields[name], shown) for name, shown in _INPUTS.items()
]
_REMOVED = "This query was removed while you were editing it. Create it again, or discard this."


def _definition(query: reads.Row) -> dict[str, Any]:
    return {name: query.get(name) for name in _INPUTS} | {"id": query["query_id"]}


@router.get("/new-query")
async def new_query(request: Request, token: Caller) -> Response:
    commands.require(token, "editor", "creating a saved query")
    return await _query_form(request, None, texts_of(_CONTROLS, {}))


@router.get("/queries/{name}")
async def edit_query(request: Request, backend: Served, token: Caller, name: str) -> Response:
    query = found(await backend.row("saved_query", token.org, id_of(name)), "saved query", name)
    return await _query_form(request, query, texts_of(_CONTROLS, _definition(query)))


@router.post("/new-query")
async def create_query(request: Request, backend: Served, token: Caller, form: Form) -> Response:
    commands.require(token, "editor", "creating a saved query")
    definition, mistakes, _, texts = edited(_CONTROLS, {}, form | {"seen": ""})
    if taken := await backend.row("saved_query", token.org, definition.get("id", "")):
        # The same form may be sent twice, as when the first answer never came.
        if _definition(taken) == {"connection": "default", "default_agent": None} | definition:
            return _saved(definition["id"])
        mistakes["id"] = "a saved query already has this id"
    unsaved = await put(backend, token, {"type": "query.put", "query": definition}, mistakes)
    return await _query_form(request, None, texts, unsaved) if unsaved else _saved(definition["id"])


@router.post("/queries/{name}")
async def update_query(
    request: Request, backend: Served, token: Caller, name: str, form: Form
) -> Response:
    commands.require(token, "editor", "editing a saved query")
    query = await backend.row("saved_query", token.org, id_of(name))
    if query is None:
        return await _query_form(request, None, form, Unsaved({"": _REMOVED}, 404))
    query_id = query["query_id"]
    edit = edited(_CONTROLS, _definition(query), form | {"id": query_id})
    mistakes = edit.mistakes | await stale_views(backend, token)
    if not (edit.changed or mistakes):
        return _saved(query_id, "Nothing was changed in {}.")
    unsaved = await put(backend, token, {"type": "query.put", "query": edit.definition}, mistakes)
    return await _query_form(request, query, edit.texts, unsaved) if unsaved else _saved(query_id)


def _saved(query_id: str, toast: str = "Saved {}.") -> Response:
    return redirect("/queries", toast.format(query_id), link=f"/queries/{segment(query_id)}")


async def _query_form(
    request: Request,
    query: reads.Row | None,
    texts: Mapping[str, str],
    unsaved: Unsaved | None = None,
) -> Response:
    token = request.state.token
    return await render(
        request,
        "query_form",
        unsaved.status if unsaved else 200,
        query=query,
        controls=_CONTROLS,
        texts=texts,
        unsaved=unsaved,
        notes={},
        agents=await backend_of(request).rows("agent_choices", token.org, token.user),
    )
