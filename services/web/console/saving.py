"""Sends a form's definition, and finds the field that each mistake belongs to."""

from typing import Any, NamedTuple

from ....events.intake import validate
from .. import commands
from ..backend import Backend
from ..problems import STATUS_OF, Problem
from ..tokens import Token
from .edits import Mistakes


class Unsaved(NamedTuple):
    """Why a form is shown again, with what was typed."""

    mistakes: Mistakes
    status: int = 422
    title: str = "Not saved."


async def put(
    backend: Backend, token: Token, command: dict[str, Any], mistakes: Mistakes
) -> Unsaved | None:
    """Sends the command if its form is right, and there are no other `mistakes`."""
    if isinstance(checked := validate(command), list):
        mistakes = {_field(x.field): _reason(x.field, x.message) for x in checked} | mistakes
    if mistakes:
        return Unsaved(mistakes)
    try:
        result = await commands.send(backend, token, command)
    except Problem as problem:
        if problem.refusal.command_id:
            return Unsaved({"": f"{problem}."}, problem.status, "Sent, but not confirmed.")
        return Unsaved({"": str(problem)}, problem.status)
    if result.code is None:
        return None
    path = result.field or ""
    return Unsaved({_field(path): _reason(path, result.message or "")}, STATUS_OF[result.code])


async def stale_views(backend: Backend, token: Token) -> Mistakes:
    """An edit is written over what the views show, so it must wait while they stand still."""
    (frame,) = await backend.rows("frame", token.org, token.user)
    reason = (
        "The projector is not running, so this could undo a newer change. Save once it is back."
    )
    return {"": reason} if frame["unprojected"] else {}


def _field(path: str) -> str:
    return path.partition(".")[2].partition(".")[0]


def _reason(path: str, message: str) -> str:
    """Without the field's name, which its label gives, but with any place inside the field."""
    name = ".".join(path.split(".")[:2])
    return message.removeprefix(f"{name}: ").removeprefix(f"{name}.")
