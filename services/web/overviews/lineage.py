"""A job's place in the graph: what it needs, what needs it, and a pipeline's plan."""

from typing import Any

from msgspec import Struct

from ....events import graph
from ....infra.postgres import Connection
from ....projections.reads import Row, fetch
from ....projections.sql import statements

_SQL = statements("../services/web/overviews/lineage.sql")


class Lineage(Struct):
    """Each job has its `job_id`, `kind` and `last_status`. One that does not exist has no kind."""

    # `link` is the field that joins the two jobs: needs, after_any, after_all or built_on.
    upstream: list[dict[str, Any]]
    downstream: list[dict[str, Any]]
    # The pipelines that have the job as a step.
    pipelines: list[dict[str, Any]]
    # For a pipeline, what each step would wait for in a run that started now. Null if the plan is
    # over the limit on links.
    plan: dict[str, tuple[str, ...]] | None


async def lineage(connection: Connection, job: Row) -> Lineage:
    org, job_id = job["org"], job["job_id"]
    named = graph.upstream_of(job["definition"])
    upstream = await fetch(connection, _SQL["named"], org, job["upstream"])
    downstream = await fetch(connection, _SQL["downstream"], org, job_id)
    for each in upstream:
        each["link"] = named.get(each["job_id"], "needs")
    for each in downstream:
        each["link"] = graph.upstream_of(each.pop("definition")).get(job_id, "needs")
    pipelines = await fetch(connection, _SQL["pipelines"], org, job_id)
    return Lineage(upstream, downstream, pipelines, await _plan(connection, job))


def steps_of(job: Row) -> list[str]:
    """A definition is kept as it was written, and one step may be written without a list."""
    steps = job["definition"]["steps"] if job["kind"] == "pipeline" else []
    return [steps] if isinstance(steps, str) else list(dict.fromkeys(steps))


async def _plan(connection: Connection, job: Row) -> dict[str, tuple[str, ...]] | None:
    if job["kind"] != "pipeline":
        return {}
    links = await fetch(connection, _SQL["links"], job["org"])
    upstream = {row["job_id"]: row["upstream"] for row in links}
    try:
        return dict(graph.plan(steps_of(job), lambda job_id: upstream.get(job_id, ())))
    except graph.PlanTooLarge:
        return None
