"""A route for each list that can be paged through."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field, create_model

from ....events.records import Status
from ....projections import reads
from ..backend import Caller, Served, found
from ..limits import MAX_PAGE_ROWS
from ..listings import DBT_RESULTS, LISTINGS, STEPS, TRANSITIONS, Listing, Page, page
from .answers import Json, answers
from .routes import IN_ORG, ORG

router = APIRouter(prefix=ORG, dependencies=IN_ORG)


class Paging(BaseModel):
    # A misspelt filter must not quietly return everything.
    model_config = ConfigDict(extra="forbid")

    limit: int = Field(100, ge=1, le=MAX_PAGE_ROWS)
    cursor: str | None = Field(None, description="The `next` of the page before.")


def _add(name: str, listing: Listing) -> None:
    fields: dict[str, Any] = {
        field: (each.type | None, None) for field, each in listing.filters.items()
    }

    async def read(backend: Served, token: Caller, query: Paging) -> Json:
        return Json(await backend.ask(page, listing, token.org, **dict(query)))

    model: Any = create_model(listing.view, __base__=Paging, **fields)
    read.__annotations__["query"] = Annotated[model, Query()]
    router.get(f"/{name}", name=listing.view, summary=listing.summary, responses=answers(Page))(
        read
    )


for _name, _listing in LISTINGS.items():
    _add(_name, _listing)


@router.get("/runs/{run_id}/transitions", summary=TRANSITIONS.summary, responses=answers(Page))
async def transitions(
    backend: Served, token: Caller, run_id: str, query: Annotated[Paging, Query()]
) -> Json:
    found(await backend.ask(reads.run, token.org, run_id), "run", run_id)
    return Json(await backend.ask(page, TRANSITIONS, token.org, run_id=run_id, **dict(query)))


class DbtPaging(Paging):
    attempt: int | None = Field(None, ge=1, le=2**31 - 1)
    status: str | None = Field(None, description="dbt's own word, such as `error` or `fail`.")


@router.get("/runs/{run_id}/dbt-results", summary=DBT_RESULTS.summary, responses=answers(Page))
async def dbt_results(
    backend: Served, token: Caller, run_id: str, query: Annotated[DbtPaging, Query()]
) -> Json:
    found(await backend.ask(reads.run, token.org, run_id), "run", run_id)
    return Json(await backend.ask(page, DBT_RESULTS, token.org, run_id=run_id, **dict(query)))


class StepPaging(Paging):
    status: Status | None = None


@router.get("/runs/{run_id}/steps", summary=STEPS.summary, responses=answers(Page))
async def steps(
    backend: Served, token: Caller, run_id: str, query: Annotated[StepPaging, Query()]
) -> Json:
    found(await backend.ask(reads.run, token.org, run_id), "run", run_id)
    return Json(await backend.ask(page, STEPS, token.org, pipeline_run_id=run_id, **dict(query)))
