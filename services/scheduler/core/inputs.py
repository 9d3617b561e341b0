"""What a run is handed: its parameters, and the outputs of the runs before it.

Ended runs leave the state. So a job keeps its latest output, a waiting step collects those of the
steps that it waits for, and a rerun is given the rest by its command.
"""

from typing import Any

from msgspec import json

from ....events.work import MAX_INPUTS_BYTES, Inputs
from . import stored
from .state import Job, Org, Run

# Every step's record repeats its pipeline's parameters, and all are written in one transaction.
MAX_STEP_PARAMS_BYTES = 4 * 1024 * 1024


def latest(org: Org, job: Job) -> Inputs | None:
    """The output of the last live success of each job upstream of this one."""
    found = {
        job_id: upstream.last_output
        for job_id in job.policy.upstream
        if (upstream := org.jobs.get(job_id)) and upstream.last_output is not None
    }
    return found or None


def of_step(org: Org, pipeline: Run, job_id: str, before: tuple[str, ...]) -> Inputs | None:
    """What a step starts with. `before` is the steps that it would wait for in a whole run."""
    job = org.jobs.get(job_id)
    if job is None:
        return None
    given = pipeline.inputs or {}
    found = {each: given[each] for each in (*before, *job.policy.upstream) if each in given}
    if not pipeline.record.historical:
        # Where a step of this run, or of the run that it repeats, gave nothing, the output of some
        # other run must not stand in for it.
        own = before if pipeline.record.rerun_of or not pipeline.steps else pipeline.steps
        outside = {each: got for each, got in (latest(org, job) or {}).items() if each not in own}
        found = outside | found
    return found or None


def step_params(pipeline: Run, job: Job) -> dict[str, Any] | None:
    return {**stored.fields_of(job).params, **(pipeline.record.params or {})} or None


def problem(run: Run) -> str | None:
    """Why the run's inputs cannot be sent to a worker, if they cannot."""
    if run.inputs is None or len(json.encode(run.inputs)) <= MAX_INPUTS_BYTES:
        return None
    return f"The outputs of the {len(run.inputs):,} runs before it are over 1 MiB in all"
