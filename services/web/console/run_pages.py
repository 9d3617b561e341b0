"""The list of runs, a run, and its log."""

from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Query, Request, Response
from starlette.responses import StreamingResponse

from ....events.fields import Time
from ....events.records import ENDED, Kind, Status, Trigger
from ....projections import reads
from ....projections.run_logs import LogLine, read_logs
from ..api.routes import logs
from ..backend import Backend, Caller, Served, found
from ..listings import LISTINGS, TRANSITIONS, page
from ..overviews.step_times import TimedStep, step_times
from .drawing import Node, drawing
from .paging import PAGE_ROWS, listed, sliced
from .rendering import render
from .wording import duration, segment

router = APIRouter()
router.get("/runs/{run_id}/log")(logs)

_SHOWN: dict[str, Callable[[TimedStep], bool]] = {
    "": lambda step: True,
    "failed": lambda step: step.status == "failed",
    "unfinished": lambda step: step.status not in ENDED,
    "critical": lambda step: step.critical,
}
_DBT_ORDER = {"error": 0, "fail": 0, "runtime error": 0, "warn": 1, "skipped": 2}


@router.get("/runs")
async def runs(request: Request, since: Time | None = None) -> Response:
    return await render(
        request,
        "runs",
        page=await listed(request, "runs", "job_id", "status", "kind", "trigger", since=since),
        statuses=get_args(Status),
        kinds=get_args(Kind),
        triggers=get_args(Trigger),
    )


@router.get("/runs/{run_id}")
async def run(
    request: Request, backend: Served, token: Caller, run_id: str, cursor: int = 0, show: str = ""
) -> Response:
    org = token.org
    row = found(await backend.ask(reads.run, org, run_id), "run", run_id)
    latest = TRANSITIONS._replace(newest_first=True)
    changes = await backend.ask(page, latest, org, limit=PAGE_ROWS, run_id=run_id)
    quality = await backend.ask(
        page, LISTINGS["quality-results"], org, limit=1, job_id=row["job_id"], run_id=run_id
    )
    dbt = await backend.ask(reads.dbt_results, org, run_id) if row["kind"] == "dbt" else []
    dbt.sort(key=lambda result: _DBT_ORDER.get(result["status"], 3))
    return await render(
        request,
        "run",
        run=row,
        sequel=await backend.row("run_sequel", org, run_id),
        pipeline=row["pipeline_run_id"]
        and await backend.row("run_sequel", org, row["pipeline_run_id"]),
        transitions=changes.items[::-1],
        quality=quality.items,
        dbt=sliced(dbt, cursor),
        dbt_statuses=[result["status"] for result in dbt],
        steps=await _steps(backend, row, show, cursor) if row["kind"] == "pipeline" else None,
    )


async def _steps(backend: Backend, run: reads.Row, show: str, cursor: int) -> dict[str, Any] | None:
    times = await backend.ask(step_times, run)
    if not times.steps:
        return None
    chosen = {name: list(filter(test, times.steps)) for name, test in _SHOWN.items()}
    shown = sliced(chosen.get(show, times.steps), cursor)
    # The pipeline's error names the step that failed first, so that is the log to show.
    failed = min(chosen["failed"], key=lambda step: step.finished_at or times.until, default=None)
    rows = await backend.rows("runs_by_id", run["org"], [step.run_id for step in shown.items])
    plan = {step.job_id: step.waits_for for step in times.steps}
    return {
        "times": times,
        "page": shown,
        "rows": {row["run_id"]: row for row in rows},
        "counts": {name: len(steps) for name, steps in chosen.items()},
        "left": sum(not step.done for step in times.steps),
        "failed": failed,
        "critical": chosen["critical"],
        "worked": sum(step.seconds("working") for step in chosen["critical"]),
        "waited": sum(step.seconds("waiting") for step in chosen["critical"]),
        "graph": drawing(plan, list(map(_node, times.steps))),
    }


def _node(step: TimedStep) -> Node:
    worked = step.seconds("working")
    caption = f"{step.label} · {duration(worked)}" if worked else step.label
    return Node(f"/runs/{segment(step.run_id)}", step.status, caption, step.critical)


@router.get("/runs/{run_id}/log.txt")
async def download_log(
    backend: Served, token: Caller, run_id: str, attempt: Annotated[int | None, Query(ge=1)] = None
) -> Response:
    row = found(await backend.ask(reads.run, token.org, run_id), "run", run_id)

    def text(line: LogLine) -> str:
        step = f"[{line.job_id}] " if line.run_id != run_id else ""
        retry = f"[attempt {line.attempt}] " if line.attempt > 1 and attempt is None else ""
        return f"{step}{retry}{line.text}\n"

    async def pages() -> AsyncIterator[str]:
        cursor, more = 0, True
        while more and (read := await backend.ask(read_logs, token.org, run_id, attempt, cursor)):
            cursor, more = read.cursor, read.more
            yield "".join(map(text, read.lines))

    name = segment(f"{row['job_id']}-{run_id}{f'-attempt-{attempt}' if attempt else ''}.log")
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(pages(), headers=headers, media_type="text/plain")
