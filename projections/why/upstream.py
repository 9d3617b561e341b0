"""The other jobs that start a job, and which of them it is still waiting for."""

from .. import reads
from ..reads import Row, named_in
from . import run_words
from .facts import JobFacts
from .outcomes import Diagnosis
from .words import listed

# How many of the awaited jobs get a sentence of their own.
_DESCRIBED = 5


async def triggers(facts: JobFacts, job: Row) -> list[str]:
    """Each way in which other jobs start this one, as words that follow "It runs"."""
    clauses = []
    if any_of := named_in(job, "after_any", "built_on"):
        clauses.append(f"after {listed(any_of, 'or')} succeeds")
    if all_of := named_in(job, "after_all"):
        have = "have all" if all_of[2:] else "have both" if all_of[1:] else "has"
        clauses.append(f"when {listed(all_of)} {have} succeeded")
    if pipelines := [row["job_id"] for row in await facts.all_of_job("pipelines")]:
        clauses.append(f"as a step of {listed(pipelines)}")
    return clauses


async def awaited(facts: JobFacts) -> Diagnosis | None:
    """What the job's `after_all` is waiting for now, if it has one."""
    if not facts.job or not (pending := facts.job["after_all_pending"]):
        return None
    summary = f"Its `after_all` is waiting for a new success of {listed(pending)}."
    details = [await _latest_of(facts, job_id) for job_id in pending[:_DESCRIBED]]
    if met := [each for each in named_in(facts.job, "after_all") if each not in pending]:
        details.append(f"It already has one of {listed(met)}.")
    return Diagnosis("upstream_pending", summary, details=details)


async def _latest_of(facts: JobFacts, job_id: str) -> str:
    if await facts.find("job", job_id) is None:
        return f"There is no job {job_id}."
    for run in await reads.runs(facts.connection, facts.org, job_id=job_id, limit=1):
        line = f"The last run of {job_id}, the {run_words.name(run)}, {run_words.outcome(run)}."
        if run["status"] == "succeeded" and run["historical"]:
            return f"{line} A backfill, or a run dated by hand, does not count."
        return line
    return f"{job_id} has no run on record."
