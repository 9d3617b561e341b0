"""What a pipeline's run, or one of its steps, is waiting for, and what failed."""

from ...events.records import ENDED
from ...events.reruns import is_done
from .. import reads
from ..reads import Row
from . import run_words
from .facts import JobFacts
from .words import listed

# How many steps get a sentence of their own. `ontick runs` lists them all.
_DESCRIBED = 5


async def details(facts: JobFacts, run: Row) -> list[str]:
    """Nothing, for a run that is neither a pipeline's nor a step."""
    if run["kind"] == "pipeline":
        return _of_pipeline(run, await reads.steps(facts.connection, facts.org, run["run_id"]))
    if pipeline := await facts.run(run["pipeline_run_id"]):
        steps = await reads.steps(facts.connection, facts.org, pipeline["run_id"])
        return _of_step(run, pipeline, {step["job_id"]: step for step in steps})
    return []


def _of_pipeline(run: Row, steps: list[Row]) -> list[str]:
    if not steps:
        return []
    done = sum(map(is_done, steps))
    lines = [f"{done:,} of its {len(steps):,} {'steps' if steps[1:] else 'step'} succeeded."]
    if run["status"] == "canceled":
        return lines
    lines += _described([step for step in steps if _is_own_failure(step)])
    if skipped := [step["job_id"] for step in steps if step["error_code"] == "upstream_failed"]:
        lines.append(f"So {listed(skipped)} {'were' if skipped[1:] else 'was'} skipped.")
    lines += _described([step for step in steps if _is_next(step)])
    if run["status"] == "failed":
        lines.append(_rerun_advice(run))
    return lines


def _of_step(run: Row, pipeline: Row, steps: dict[str, Row]) -> list[str]:
    lines = [f"It is a step of the pipeline {pipeline['job_id']}, in run {pipeline['run_id']}."]
    if run["wait_reason"] == "upstream":
        earlier = _unsuccessful_before(run, steps)
        if direct := [job_id for job_id in run["waits_for"] if job_id in earlier]:
            lines.append(f"It waits for {listed(direct)}.")
        lines += _described([step for step in earlier.values() if _is_next(step)])
    elif run["error_code"] == "upstream_failed":
        earlier = _unsuccessful_before(run, steps)
        lines += _described([step for step in earlier.values() if _is_own_failure(step)])
    if pipeline["status"] == "failed" and not is_done(run):
        lines.append(_rerun_advice(pipeline))
    return lines


def _unsuccessful_before(run: Row, steps: dict[str, Row]) -> dict[str, Row]:
    """The steps that the run waits for, directly or not, which have not succeeded."""
    found: set[str] = set()
    unvisited = list(run["waits_for"])
    while unvisited:
        job_id = unvisited.pop()
        if job_id not in found and job_id in steps and not is_done(steps[job_id]):
            found.add(job_id)
            unvisited += steps[job_id]["waits_for"]
    return {job_id: step for job_id, step in steps.items() if job_id in found}


def _is_own_failure(step: Row) -> bool:
    unsuccessful = step["status"] in ENDED and not is_done(step)
    return unsuccessful and step["error_code"] != "upstream_failed"


def _is_next(step: Row) -> bool:
    """Whether the step is running, or is held by something other than another step."""
    return step["status"] not in ENDED and step["wait_reason"] != "upstream"


def _described(steps: list[Row]) -> list[str]:
    lines = [
        f"The step {step['job_id']} (run {step['run_id']}) {run_words.outcome(step)}."
        for step in steps[:_DESCRIBED]
    ]
    if others := [step["job_id"] for step in steps[_DESCRIBED:]]:
        lines.append(f"See also {listed(others)}.")
    return lines


def _rerun_advice(pipeline: Row) -> str:
    return f"`ontick rerun {pipeline['run_id']} --failed` runs the steps that did not succeed."
