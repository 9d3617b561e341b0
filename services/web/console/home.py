"""The first page: what needs attention."""

import asyncio

from fastapi import APIRouter, Request, Response

from ....events.records import STARTED
from ....projections import reads
from ..backend import Caller, Served
from ..overviews.attention import attention
from .rendering import render

router = APIRouter()


@router.get("/")
async def home(request: Request, backend: Served, token: Caller) -> Response:
    needing_attention, counts, jobs = await asyncio.gather(
        backend.ask(attention, token.org),
        backend.ask(reads.queue_counts, token.org),
        backend.row("job_counts", token.org),
    )
    return await render(
        request,
        "home",
        attention=needing_attention,
        running=sum(row["runs"] for row in counts if row["status"] in STARTED),
        jobs=jobs,
    )
