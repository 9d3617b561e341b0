"""What needs attention in an org: failures, late runs and waits, and what runs next."""

from typing import Any

from msgspec import Struct

from ....infra.postgres import Connection
from ....projections.reads import Row, fetch
from ....projections.sql import statements
from ..listings import public

_SQL = statements("../services/web/overviews/attention.sql")
_MOST_FAILURES = 50
_MOST_OTHERS = 10


class Shortlist(Struct):
    """The first few of `count` things."""

    count: int
    items: list[dict[str, Any]]


class Attention(Struct):
    # For each job, the latest failed run that no later success has made good. `failures` is how
    # many such runs the job has, and `rerun_id` is a rerun of this one that has yet to end.
    failing: Shortlist
    # The same for the failures of the last 24 hours that a later success has made good.
    recovered: Shortlist
    # Jobs that cannot run, for an invalid definition or schedule, or a quarantine.
    broken: Shortlist
    # Scheduled runs that are unfinished past their job's `late_after_seconds`.
    late: Shortlist
    # Held runs, the longest held first. A step that waits for earlier steps is not held.
    waiting: Shortlist
    # Jobs, in the order of their next runs.
    upcoming: Shortlist


async def attention(connection: Connection, org: str) -> Attention:
    async def first(name: str) -> Shortlist:
        return _shortlist(await fetch(connection, _SQL[name], org, _MOST_OTHERS))

    failures = await fetch(connection, _SQL["failures"], org, None, _MOST_FAILURES)
    jobs = await fetch(connection, _SQL["outlook"], org, _MOST_OTHERS)
    return Attention(
        failing=_shortlist([run for run in failures if not run["made_good"]]),
        recovered=_shortlist([run for run in failures if run["made_good"]][:_MOST_OTHERS]),
        broken=_shortlist([job for job in jobs if job["problem"]]),
        late=await first("late"),
        waiting=await first("waiting"),
        upcoming=_shortlist([job for job in jobs if job["at"]]),
    )


async def open_failure(connection: Connection, org: str, job_id: str) -> Row | None:
    """The job's entry among the failing, if it has one."""
    failures = await fetch(connection, _SQL["failures"], org, job_id, 1)
    return next((run for run in failures if not run["made_good"]), None)


def _shortlist(rows: list[Row]) -> Shortlist:
    count = rows[0]["total"] if rows else 0
    working = ("total", "place", "made_good")
    items = [{name: row[name] for name in public(row) if name not in working} for row in rows]
    return Shortlist(count, items)
