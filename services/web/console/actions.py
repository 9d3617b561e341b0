"""The console's buttons. Each sends a command, and goes back with a toast."""

from typing import Any, NamedTuple

from fastapi import APIRouter, Response

from ....events.records import Result
from ....events.reruns import finish_command, is_done, rerun_command
from ....projections import reads
from .. import commands
from ..backend import Backend, Caller, Served, found
from ..limits import MAX_PAGE_ROWS
from ..listings import LISTINGS, page
from ..problems import Problem
from ..tokens import Token
from .posting import Form
from .rendering import redirect
from .wording import segment

router = APIRouter()


class _Action(NamedTuple):
    command: dict[str, Any]
    target: str
    toast: str


_ACTIONS = {
    "run": _Action({"type": "job.run"}, "job_id", "Queued a run of {}."),
    "full-reload": _Action(
        {"type": "job.run", "full_refresh": True}, "job_id", "Queued a full reload of {}."
    ),
    "pause": _Action({"type": "job.pause"}, "job_id", "Paused {}."),
    "resume": _Action({"type": "job.resume"}, "job_id", "Resumed {}."),
    "cancel": _Action({"type": "job.cancel"}, "job_id", "Canceling the unfinished runs of {}."),
    "take-over": _Action({"type": "job.transfer"}, "job_id", "You now own {}."),
    "remove": _Action({"type": "job.delete"}, "job_id", "Removed {}."),
    "cancel-run": _Action({"type": "run.cancel"}, "run_id", "Canceling a run of {}."),
    "remove-query": _Action({"type": "query.delete"}, "query_id", "Removed {}."),
    "read": _Action({"type": "notification.read"}, "notification_id", "Marked a notice as read."),
}


@router.post("/actions")
async def act(backend: Served, token: Caller, form: Form) -> Response:
    name, target, back = (form.get(field, "") for field in ("action", "target", "back"))
    if name == "read-all":
        return await _read_all(backend, token, back)
    if name == "rerun":
        command, toast = await _rerun(backend, token, target), "Queued a rerun of {}."
    elif name == "finish":
        command, toast = await _finish(backend, token, target), "Queued what is left of {}."
    elif action := _ACTIONS.get(name):
        command, toast = action.command | {action.target: target}, action.toast
    else:
        raise Problem("invalid", "there is no such action")
    result = await commands.send(backend, token, command)
    toast = toast.format(result.job_id or target)
    then = form.get("then", back)
    if then == "new run":
        then = _page_of(result, command)
    return _outcome(result, toast, then if result.ok else back, command)


async def _rerun(backend: Backend, token: Token, run_id: str) -> dict[str, Any]:
    return rerun_command(await _repeatable(backend, token, run_id))


async def _finish(backend: Backend, token: Token, run_id: str) -> dict[str, Any]:
    run = await _repeatable(backend, token, run_id)
    steps = await backend.ask(reads.steps, token.org, run_id)
    if steps and all(map(is_done, steps)):
        raise Problem("conflict", "every step of this run is done")
    # Two people can both be looking at the same failure.
    sequel = await backend.row("run_sequel", token.org, run_id)
    if sequel and sequel["rerun_id"]:
        raise Problem("conflict", f"this run has been rerun already, as {sequel['rerun_id']}")
    return finish_command(run, steps)


async def _repeatable(backend: Backend, token: Token, run_id: str) -> reads.Row:
    commands.require(token, "editor", "job.run")
    run = found(await backend.ask(reads.run, token.org, run_id), "run", run_id)
    if run["finished_at"] is None:
        raise Problem("conflict", "this run has not ended")
    return run


async def _read_all(backend: Backend, token: Token, back: str) -> Response:
    unread = await backend.ask(
        page,
        LISTINGS["notifications"],
        token.org,
        limit=MAX_PAGE_ROWS,
        recipient=token.user,
        unread=True,
    )
    marks = [
        {"type": "notification.read", "notification_id": note["notification_id"]}
        for note in unread.items
    ]
    if not marks:
        return redirect(back, "Nothing is unread.")
    results = await commands.send_all(backend, token, marks)
    return _outcome(results[-1], f"Marked {len(marks):,} as read.", back, marks[-1])


def _outcome(result: Result, toast: str, path: str, command: dict[str, Any]) -> Response:
    if not result.ok:
        return redirect(path, f"Not done: {result.message}", ok=False)
    return redirect(path, toast, link=_page_of(result, command))


def _page_of(result: Result, command: dict[str, Any]) -> str:
    """The page of what the command made or changed, if it has one."""
    if run_id := command.get("run_id") or (result.run_ids[0] if len(result.run_ids) == 1 else None):
        return f"/runs/{segment(run_id)}"
    return (
        f"/jobs/{segment(result.job_id)}" if result.job_id and result.type != "job.delete" else ""
    )
