"""Puts the web application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from ...infra.runtime import Lifecycle
from ...infra.settings import Settings


@asynccontextmanager
async def open_app(settings: Settings, life: Lifecycle) -> AsyncIterator[FastAPI]:
    app = FastAPI(title="ontick", docs_url=None, redoc_url=None)

    @app.get("/healthz", include_in_schema=False)
    async def alive() -> str:
        return "ok"

    yield app
