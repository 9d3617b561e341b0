"""A job's history by run date: for a pipeline, a grid of dates by steps."""

from datetime import datetime

from msgspec import Struct

from ....events.records import Status
from ....infra.postgres import Connection
from ....projections.reads import Row, fetch, fetch_one
from ....projections.sql import statements

_SQL = statements("../services/web/overviews/grid.sql")
DATES = 30


class Cell(Struct, gc=False):
    run_id: str
    status: Status
    label: str


class GridDate(Struct):
    run_date: datetime
    # The job's latest run for this date.
    run: Cell
    # Each step's latest run for this date, so a rerun of the failed steps fills in the same column.
    steps: dict[str, Cell]


class BackfillProgress(Struct):
    first_date: datetime
    last_date: datetime
    dates: int
    succeeded: int
    failed: int
    running: int
    waiting: int


class Grid(Struct):
    # Oldest first.
    dates: list[GridDate]
    # Pass one as `until` for the dates before these, or after them. Null if there are none.
    earlier: datetime | None
    later: datetime | None
    # The job's latest backfill.
    backfill: BackfillProgress | None


async def grid(connection: Connection, job: Row, steps: list[str], until: datetime | None) -> Grid:
    """The latest dates up to `until`, with cells for the given steps."""
    of_job = (job["org"], job["job_id"], job["created_at"])
    known = await fetch(connection, _SQL["dates"], *of_job)
    end = len(known) if until is None else sum(row["run_date"] <= until for row in known)
    shown = known[max(0, end - DATES) : end]
    dates = [GridDate(row["run_date"], _cell(row), {}) for row in shown]
    date_of = {
        run_id: date for date, row in zip(dates, shown, strict=True) for run_id in row["run_ids"]
    }
    for run_id, cells in (await _steps(connection, job, list(date_of), steps)).items():
        date_of[run_id].steps |= cells
    backfill = await fetch_one(connection, _SQL["backfill"], *of_job)
    return Grid(
        dates,
        earlier=known[end - DATES - 1]["run_date"] if end > DATES else None,
        later=known[: end + DATES][-1]["run_date"] if end < len(known) else None,
        backfill=BackfillProgress(**backfill) if backfill else None,
    )


async def latest_steps(connection: Connection, job: Row, steps: list[str]) -> GridDate | None:
    """The date that the pipeline last started a run for."""
    of_job = (job["org"], job["job_id"], job["created_at"])
    runs = await fetch(connection, _SQL["of_latest_date"], *of_job)
    if not runs:
        return None
    found = await _steps(connection, job, [run["run_id"] for run in runs], steps)
    cells = {job_id: cell for of_run in found.values() for job_id, cell in of_run.items()}
    return GridDate(runs[0]["run_date"], _cell(runs[0]), cells)


def _cell(run: Row) -> Cell:
    return Cell(run["run_id"], run["status"], run["label"] or "Skipped")


async def _steps(
    connection: Connection, job: Row, run_ids: list[str], steps: list[str]
) -> dict[str, dict[str, Cell]]:
    """By the pipeline's run, oldest first, and then by the step's job."""
    cells = {}
    for row in await fetch(connection, _SQL["steps"], job["org"], run_ids, steps) if steps else ():
        made = map(Cell, row["run_ids"], row["statuses"], row["labels"])
        cells[row["pipeline_run_id"]] = dict(zip(row["job_ids"], made, strict=True))
    return cells
