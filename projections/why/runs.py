"""A run, in words."""

from datetime import timedelta

from ..reads import Row
from .answer import Cause
from .facts import Facts
from .words import quoted, span, when

_WAITS_FOR = {
    "paused": "the job to be resumed or published",
    "retry": "its next attempt",
    "overlap": "the job's previous run",
    "license": "the org's license to be active",
    "parallel": "a place under the org's limit on parallel runs",
    "capacity": "the org's daily capacity",
    "window": "the build window to open",
    "slot": "a free slot on a worker",
    "agent_offline": "its agent, which had no worker",
    "agent_starting": "its agent to start",
}
_STAGES = {
    "running": "is running",
    "delivery_queued": "has executed, and is in line to be delivered",
    "delivering": "has executed, and is being delivered",
}
_ORIGINS = {
    "schedule": "scheduled",
    "manual": "manual",
    "initial": "initial",
    "backfill": "backfill",
    "cascade": "cascade",
    "after": "triggered",
}


def cause_of(run: Row) -> Cause:
    ended: dict[str, Cause] = {
        "succeeded": "succeeded",
        "failed": "failed",
        "canceled": "canceled",
        "skipped": "covered",
    }
    return ended.get(run["status"], "running" if run["status"] in _STAGES else "waiting")


def name(run: Row) -> str:
    full = "full " if run["full_refresh"] else ""
    return f"{full}{_ORIGINS[run['trigger']]} run {run['run_id']}"


def outcome(run: Row) -> str:
    """What follows the run's name in a sentence."""
    status, took = run["status"], run["duration_seconds"]
    after = "" if took is None else f", after {span(timedelta(seconds=took))}"
    match status:
        case "succeeded":
            rows = run["row_count"]
            made = "" if rows is None else f", with {rows:,} {'row' if rows == 1 else 'rows'}"
            return f"succeeded at {when(run['finished_at'])}{after}{made}"
        case "failed":
            after = after or ", without starting"
            return f"failed at {when(run['finished_at'])}{after}: {quoted(run['error'] or '')}"
        case "canceled":
            after = after or ", before it started"
            return f"was canceled by {run['canceled_by']} at {when(run['finished_at'])}{after}"
        case "skipped":
            return f"was not needed, because run {run['duplicate_of']} covered the same work"
        case "pending" | "queued":
            return _waiting(run)
    return f"{_STAGES[status]} on worker {run['worker']}; it started at {when(run['started_at'])}"


def _waiting(run: Row) -> str:
    reason = run["wait_reason"]
    if reason is None:
        queued = run["status"] == "queued"
        return f"is waiting for {'a worker to start it' if queued else 'its turn to be admitted'}"
    what = _WAITS_FOR[reason].replace("had no", "has no")
    until = f", until {when(run['resumes_at'])}" if run["resumes_at"] else ""
    return f"is waiting for {what}{until} ({quoted(run['wait_message'])})"


async def particulars(facts: Facts, run: Row) -> list[str]:
    lines = [
        f"It waited {span(wait['waited'])} for {_WAITS_FOR[wait['wait_reason']]}."
        for wait in await facts.waits(run["run_id"])
        if wait["wait_reason"] != run["wait_reason"]
    ]
    if run["attempt"] > 1 and run["error"] and not run["finished_at"]:
        lines.append(f"Attempt {run['attempt'] - 1} failed: {quoted(run['error'])}.")
    elif run["attempt"] > 1:
        lines.append(f"That is attempt {run['attempt']}; each one before it failed.")
    if run["note"]:
        lines.append(f"Its note says {quoted(run['note'])}.")
    if run["wait_reason"] == "overlap" and (ahead := await facts.of_job("admitted_run")):
        lines.append(f"The {name(ahead)} {outcome(ahead)}.")
    if "agent_offline" in (run["wait_reason"], run["error_code"]):
        lines.append(f"`ontick worker --agent {run['agent']}` starts a worker for that agent.")
    return lines + await other_run(facts, run["duplicate_of"])


async def other_run(facts: Facts, run_id: str | None) -> list[str]:
    run = await facts.run(run_id)
    return [f"The {name(run)} {outcome(run)}."] if run else []
