"""What there is to say about one run, beyond how it stands."""

from ..reads import Row
from . import pipelines
from .facts import JobFacts
from .run_words import name, outcome, unsent, waited_for
from .words import quoted, span


async def details(facts: JobFacts, run: Row) -> list[str]:
    lines = await pipelines.details(facts, run)
    if run["rerun_of"]:
        lines.append(f"It is a rerun of run {run['rerun_of']}.")
    lines += [
        f"It waited {span(wait['waited'])} for {waited_for(wait['wait_reason'])}."
        for wait in await facts.waits(run["run_id"])
        if wait["wait_reason"] != run["wait_reason"]
    ]
    if run["attempt"] > 1 and run["error"] and not run["finished_at"]:
        lines.append(f"Attempt {run['attempt'] - 1} failed: {quoted(run['error'])}.")
    elif run["attempt"] > 1:
        ending = "found no file, or failed" if run["kind"] == "load" else "failed"
        lines.append(f"That is attempt {run['attempt']}; each one before it {ending}.")
    if run["note"] and not unsent(run):
        lines.append(f"Its note says {quoted(run['note'])}.")
    if run["wait_reason"] == "overlap" and (ahead := await facts.of_job("admitted_run")):
        lines.append(f"The {name(ahead)} {outcome(ahead)}.")
    if advice := _ADVICE.get(run["wait_reason"] or run["error_code"]):
        lines.append(advice.format_map(run))
    return lines + await other_run(facts, run["duplicate_of"])


# By wait reason or error code.
_ADVICE = {
    "agent_offline": "`ontick worker --agent {agent}` starts a worker for that agent.",
    "worker_outdated": "Upgrade a worker of the agent {agent}, or start one of this release.",
    "run_limit": "It starts when runs have ended, or when `max_unfinished_runs` is raised.",
    "file": "It holds no slot meanwhile, and its looks for the file use up no retries.",
    "file_missing": "When the file is there, `ontick rerun {run_id}` loads it.",
    "job_missing": "Create the job, or take it out of the pipeline's `steps`.",
    "job_paused": "Resume or publish the job, or take it out of the pipeline's `steps`.",
}


async def other_run(facts: JobFacts, run_id: str | None) -> list[str]:
    run = await facts.run(run_id)
    return [f"The {name(run)} {outcome(run)}."] if run else []
