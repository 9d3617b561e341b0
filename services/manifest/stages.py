"""The order of a project's jobs, for `ontick graph`."""

from collections.abc import Mapping

from msgspec import Struct

from ...events import graph
from ...events.jobs import Job, PipelineJob
from ...infra.errors import OntickError
from .dependencies import in_order
from .step_selectors import with_upstream


class StagedJob(Struct):
    # One more than the highest stage among the jobs that it waits for.
    stage: int
    job_id: str
    kind: str
    after: tuple[str, ...]
    steps: tuple[str, ...]


def stages(jobs: Mapping[str, Job], only: str | None) -> list[StagedJob]:
    """By stage and id: every job, or a pipeline's steps, or one job with all that it needs."""
    upstream = {name: [*job.upstream] for name, job in jobs.items()}
    after: Mapping[str, tuple[str, ...]]
    if only and isinstance(pipeline := jobs[only], PipelineJob):
        try:
            after = graph.plan(pipeline.steps, lambda name: upstream.get(name, ()))
        except graph.PlanTooLarge as error:
            raise OntickError(f"{only}: {error}") from None
    else:
        names = with_upstream([only], upstream) if only else jobs
        after = {name: tuple(upstream.get(name, ())) for name in names}
    steps = {name: getattr(jobs.get(name), "steps", ()) for name in after}
    rows: dict[str, StagedJob] = {}
    for name in in_order({name: (*after[name], *steps[name]) for name in after if name in jobs}):
        earlier = (rows[each].stage for each in (*after[name], *steps[name]) if each in rows)
        stage = 1 + max(earlier, default=0)
        rows[name] = StagedJob(stage, name, jobs[name].kind, after[name], steps[name])
    return sorted(rows.values(), key=lambda row: (row.stage, row.job_id))
