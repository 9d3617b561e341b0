"""A run's name and how it stands, as parts of a sentence."""

from datetime import timedelta

from ...events.work import NOT_SENT
from ..reads import Row
from .answer import Cause
from .words import quoted, span, when

_WAITS_FOR = {
    "paused": "the job to be resumed or published",
    "retry": "its next attempt",
    "overlap": "the job's previous run",
    "license": "the org's license to be active",
    "parallel": "a place under the org's limit on parallel runs",
    "capacity": "the org's daily capacity",
    "window": "the build window to open",
    "run_limit": "room for its steps under the org's limit on unfinished runs",
    "slot": "a free slot on a worker",
    "agent_offline": "its agent, which had no worker",
    "agent_starting": "its agent to start",
    "upstream": "earlier steps of its pipeline",
    "file": "its file",
    "worker_outdated": "a worker new enough to run it",
}
_STAGES = {
    "running": "is running",
    "delivery_queued": "has executed, and is in line to be delivered",
    "delivering": "has executed, and is being delivered",
}
# Any other trigger serves as its own adjective.
_ORIGINS = {"schedule": "scheduled", "after": "triggered"}


def cause_of(run: Row) -> Cause:
    if run["error_code"] == "upstream_failed":
        return "upstream_failed"
    ended: dict[str, Cause] = {
        "succeeded": "succeeded",
        "failed": "failed",
        "canceled": "canceled",
        "skipped": "covered",
    }
    return ended.get(run["status"], "running" if run["status"] in _STAGES else "waiting")


def name(run: Row) -> str:
    full = "full " if run["full_refresh"] else ""
    return f"{full}{_ORIGINS.get(run['trigger'], run['trigger'])} run {run['run_id']}"


def outcome(run: Row) -> str:
    """What follows the run's name in a sentence."""
    status, took = run["status"], run["duration_seconds"]
    after = "" if took is None else f", after {span(timedelta(seconds=took))}"
    match status:
        case "succeeded":
            rows = run["row_count"]
            made = "" if rows is None else f", with {rows:,} {'row' if rows == 1 else 'rows'}"
            return f"succeeded at {when(run['finished_at'])}{after}{made}{unsent(run)}"
        case "failed":
            after = after or ", without starting"
            return f"failed at {when(run['finished_at'])}{after}: {quoted(run['error'] or '')}"
        case "canceled":
            after = after or ", before it started"
            return f"was canceled by {run['canceled_by']} at {when(run['finished_at'])}{after}"
        case "skipped" if run["error"]:
            return f"was skipped at {when(run['finished_at'])}: {quoted(run['error'])}"
        case "skipped":
            return f"was not needed, because run {run['duplicate_of']} covered the same work"
        case "pending" | "queued":
            return _waiting(run)
    where = f" on worker {run['worker']}" if run["worker"] else ""
    return f"{_STAGES[status]}{where}; it started at {when(run['started_at'])}"


def unsent(run: Row) -> str:
    """The clause for a report that its `send_if` held back. For any other run it is blank."""
    note: str = run["note"] or ""
    if run["kind"] != "report" or not note.startswith(NOT_SENT):
        return ""
    return f", but sent nothing: {quoted(note.removeprefix(NOT_SENT).strip(' .'))}"


def waited_for(reason: str) -> str:
    """A reason that a later release has added is given by its name."""
    return _WAITS_FOR.get(reason, reason)


def _waiting(run: Row) -> str:
    reason = run["wait_reason"]
    if reason is None:
        queued = run["status"] == "queued"
        return f"is waiting for {'a worker to start it' if queued else 'its turn to be admitted'}"
    what = waited_for(reason).replace("had no", "has no")
    until = f", until {when(run['resumes_at'])}" if run["resumes_at"] else ""
    return f"is waiting for {what}{until} ({quoted(run['wait_message'])})"
