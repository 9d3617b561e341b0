"""Puts the web application together."""

from pathlib import Path
from typing import NoReturn

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles

from .api import lists, overviews, routes
from .api.openapi import describe
from .backend import Backend
from .console import (
    actions,
    home,
    job_editor,
    job_pages,
    pages,
    query_editor,
    run_pages,
    sign_in,
    starting,
)
from .gate import Gate
from .problems import Problem

CONSOLE_ROUTERS = [
    *(each.router for each in (sign_in, home, job_pages, run_pages, pages)),
    *(each.router for each in (job_editor, query_editor, starting, actions)),
]


def make_app(backend: Backend) -> FastAPI:
    # FastAPI's own viewers of the OpenAPI document load their scripts from other hosts.
    app = FastAPI(title="ontick", version="1", docs_url=None, redoc_url=None)
    app.state.backend = backend
    app.add_middleware(Gate)
    app.add_exception_handler(RequestValidationError, _invalid)
    app.add_exception_handler(HTTPException, _unrouted)
    for api in (routes, lists, overviews):
        app.include_router(api.router)
    for console in CONSOLE_ROUTERS:
        app.include_router(console, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "console/static"))

    @app.get("/healthz", include_in_schema=False)
    async def alive() -> str:
        return "ok"

    describe(app.openapi())
    return app


async def _invalid(_: Request, error: Exception) -> NoReturn:
    assert isinstance(error, RequestValidationError)
    first = error.errors()[0]
    field = str(first["loc"][-1])[:100]
    reason = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if first["type"] == "extra_forbidden":
        reason = "is not a parameter of this route"
    raise Problem("invalid", f"{field}: {reason}", field)


async def _unrouted(_: Request, error: Exception) -> NoReturn:
    assert isinstance(error, HTTPException)
    if error.status_code == 405:
        raise Problem("method_not_allowed", "this address does not take that method")
    raise Problem("not_found", "there is nothing at this address")
