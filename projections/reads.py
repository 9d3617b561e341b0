"""Reads of the public views, for the command line and the web role. A row is a dict of its columns.

A `limit` of None means every row.
"""

from collections.abc import Sequence
from typing import Any, Literal

import asyncpg

from ..events.graph import upstream_of
from ..infra.errors import OntickError
from ..infra.postgres import Connection
from .sql import statements

Row = dict[str, Any]
Journal = Literal[
    "agent_uptime",
    "command_results",
    "job_changes",
    "notifications",
    "passed_occurrences",
    "quality_results",
    "skipped_occurrences",
]

_SQL = statements("reads.sql")


async def fetch(connection: Connection, query: str, *args: object) -> list[Row]:
    """Any query of the views. Raises OntickError if they are not there or may not be read."""
    try:
        return [_as_row(record) for record in await connection.fetch(query, *args)]
    except (asyncpg.UndefinedTableError, asyncpg.InvalidSchemaNameError):
        raise OntickError(
            "this database has no projections yet: start `ontick serve projector`, "
            "or check ONTICK_DATABASE_URL"
        ) from None
    except asyncpg.InsufficientPrivilegeError as error:
        raise OntickError(f"cannot read the projection database: {error}") from None


def _as_row(record: asyncpg.Record) -> Row:
    """A job's `definition` is the exact one, so that whoever puts it back changes nothing."""
    row = dict(record)
    if exact := row.pop("exact_definition", None):
        row["definition"] = exact
    return row


async def fetch_one(connection: Connection, query: str, *args: object) -> Row | None:
    return next(iter(await fetch(connection, query, *args)), None)


async def orgs(connection: Connection) -> list[Row]:
    return await fetch(connection, _SQL["orgs"], None)


async def org(connection: Connection, org: str) -> Row | None:
    return await fetch_one(connection, _SQL["orgs"], org)


async def capacity(connection: Connection, org: str) -> Row | None:
    return await fetch_one(connection, _SQL["capacity"], org)


async def job(connection: Connection, org: str, job_id: str) -> Row | None:
    return await fetch_one(connection, _SQL["job"], org, job_id)


async def jobs(
    connection: Connection,
    org: str,
    *,
    kind: str | None = None,
    search: str | None = None,
    after: str | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[Row]:
    """By id. Each word of `search` is in the id or the name; `after` is the last id of a page."""
    return await fetch(connection, _SQL["jobs"], org, kind, search, after, limit, offset)


def named_in(job: Row, *fields: str) -> list[str]:
    """Those of a job's upstream jobs that it names in these fields of its definition."""
    return list(upstream_of({field: job["definition"].get(field) for field in fields}))


async def count_jobs(
    connection: Connection, org: str, *, kind: str | None = None, search: str | None = None
) -> int:
    (row,) = await fetch(connection, _SQL["count_jobs"], org, kind, search)
    return int(row["count"])


async def job_ids(connection: Connection, org: str) -> list[str]:
    return [row["job_id"] for row in await fetch(connection, _SQL["job_ids"], org)]


async def run(connection: Connection, org: str, run_id: str) -> Row | None:
    return await fetch_one(connection, _SQL["run"], org, run_id)


async def runs(
    connection: Connection,
    org: str,
    *,
    job_id: str | None = None,
    status: str | None = None,
    kind: str | None = None,
    trigger: str | None = None,
    before: str | None = None,
    limit: int | None = 50,
) -> list[Row]:
    """Newest first. `before` is the last run id of a page."""
    last = await run(connection, org, before) if before else {}
    if last is None:
        return []
    args = (org, status, kind, trigger, limit, last.get("ordinal"))
    if job_id is None:
        return await fetch(connection, _SQL["org_runs"], *args, last.get("created_at"))
    return await fetch(connection, _SQL["job_runs"], *args, job_id)


async def steps(connection: Connection, org: str, pipeline_run_id: str) -> list[Row]:
    """A pipeline run's steps, in the order of its plan. It has none until it starts."""
    return await fetch(connection, _SQL["steps"], org, pipeline_run_id)


async def dbt_results(connection: Connection, org: str, run_id: str) -> list[Row]:
    """Those of the run's last attempt that has any, in the order in which dbt finished them."""
    return await fetch(connection, _SQL["dbt_results"], org, run_id)


async def history(connection: Connection, org: str, job_id: str) -> list[Row]:
    """The job's latest 50 runs that have a label, newest first."""
    return await fetch(connection, _SQL["history"], org, job_id)


async def transitions(connection: Connection, org: str, run_ids: Sequence[str]) -> list[Row]:
    return await fetch(connection, _SQL["transitions"], org, list(run_ids))


async def queue(
    connection: Connection, org: str, *, limit: int | None = None, offset: int = 0
) -> list[Row]:
    """Unfinished runs, in line order."""
    return await fetch(connection, _SQL["queue"], org, limit, offset)


async def queue_counts(connection: Connection, org: str) -> list[Row]:
    """How many unfinished `runs` there are of each `status` and `wait_reason`."""
    return await fetch(connection, _SQL["queue_counts"], org)


async def agents(connection: Connection, org: str) -> list[Row]:
    return await fetch(connection, _SQL["agents"], org)


async def workers(connection: Connection, org: str) -> list[Row]:
    return await fetch(connection, _SQL["workers"], org)


async def saved_queries(connection: Connection, org: str) -> list[Row]:
    return await fetch(connection, _SQL["saved_queries"], org)


async def projection_status(connection: Connection) -> list[Row]:
    return await fetch(connection, _SQL["projection_status"])


async def journal(
    connection: Connection,
    view: Journal,
    org: str,
    *,
    before: int | None = None,
    limit: int | None = 50,
    **equal: object,
) -> list[Row]:
    """A view that only grows, newest first. `before` is the last `ordinal` of a page.

    Each further keyword is a column and the value it must have; None does not filter.
    """
    filters = {column: value for column, value in equal.items() if value is not None}
    tests = "".join(f" AND {_quoted(column)} = ${n}" for n, column in enumerate(filters, 4))
    query = (
        f"SELECT * FROM ontick.{_quoted(view)} "
        f"WHERE org = $1 AND ($2::bigint IS NULL OR ordinal < $2){tests} "
        "ORDER BY ordinal DESC LIMIT $3"
    )
    return await fetch(connection, query, org, before, limit, *filters.values())


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
