"""A pipeline's run: making its steps, letting each go when it is ready, and ending the whole.

The end of a step only updates counts in the state and puts the affected runs on the agenda. So its
cost does not depend on the size of the pipeline, and a failure travels down a chain of any length
in rounds, with no recursion.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import json

from ....events import events as e
from ....events import graph
from ....events.work import clip
from . import endings, inputs, runs
from .agenda import Wait
from .context import Context
from .state import Job, Org, Run

# A step that waits for more than this many others does not list them in its wait message.
MOST_NAMED = 3


def start(ctx: Context, pipeline: Run, job: Job) -> None:
    """Fixes the plan, and creates a run for each step."""
    org, policy = ctx.org, job.policy
    ctx.emit(e.RunStarted(pipeline.record.run_id, None, policy.timeout_seconds, pipeline.inputs))
    runs.watch(ctx, pipeline)
    params = inputs.step_params(pipeline, job)
    try:
        whole = _plan(org, policy.steps, params)
        plan = _plan(org, pipeline.steps, params) if pipeline.steps else whole
    except graph.PlanTooLarge as limit:
        endings.fail(ctx, pipeline, f"Invalid definition: {limit}", "invalid_definition")
        return
    steps = []
    for job_id, waits_for in plan.items():
        given = inputs.of_step(org, pipeline, job_id, whole.get(job_id, waits_for))
        steps.append(runs.create_step(ctx, pipeline, job_id, waits_for, params, given))
    for step in steps:
        if step.orphan:
            error = f"There is no job {step.record.job_id!r}"
            endings.fail(ctx, step, error, "job_missing")
        elif step.awaits_turn:
            _publish_wait(ctx, step)
        else:
            runs.offer(ctx, step)


def _plan(
    org: Org, steps: tuple[str, ...], params: dict[str, Any] | None
) -> Mapping[str, tuple[str, ...]]:
    if len(steps) * len(json.encode(params)) > inputs.MAX_STEP_PARAMS_BYTES:
        raise graph.PlanTooLarge("a pipeline's parameters, times its steps, are limited to 4 MiB")
    jobs = org.jobs
    return graph.plan(steps, lambda each: jobs[each].policy.upstream if each in jobs else ())


def advance(ctx: Context, limit: float) -> None:
    """Looks at up to `limit` of the steps and pipelines that the end of a step has affected."""
    affected = ctx.agenda.affected_by_steps
    while affected and limit > 0:
        limit -= 1
        run = affected.popleft()
        if run.record.run_id not in ctx.org.runs:
            continue
        if run.record.pipeline_run_id is None:
            _end_if_done(ctx, run)
        elif run.failed_step is not None:
            error = f"Not run, because the step {run.failed_step} did not succeed"
            skipped = e.RunEnded(
                run.record.run_id, "skipped", error=error, error_code="upstream_failed"
            )
            runs.end(ctx, run, skipped)
        elif run.awaits_turn and run.unfinished_upstream == 0:
            runs.join_line(ctx, run)
        elif run.awaits_turn:
            _publish_wait(ctx, run)


def _publish_wait(ctx: Context, step: Run) -> None:
    names = "the steps that it needs"
    if step.unfinished_upstream <= MOST_NAMED:
        unfinished = ctx.org.plan_of(step).steps
        names = ", ".join(each for each in step.waits_for if each in unfinished)
    ctx.publish_wait(step, Wait("upstream", f"Waiting for {names}"))


def _end_if_done(ctx: Context, pipeline: Run) -> None:
    if pipeline.record.run_id in ctx.org.plans:
        return
    if pipeline.failed_step is None:
        endings.succeed(ctx, pipeline)
    elif pipeline.stop_requested_at is not None:
        endings.end_interrupted(ctx, pipeline, in_doubt=False)
    else:
        error = f"Step {pipeline.failed_step} {pipeline.step_outcome}"
        endings.fail(ctx, pipeline, clip(error), "step_failed", log_tail=pipeline.step_log_tail)
