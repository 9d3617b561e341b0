"""Sends a form's definition, and finds the field that each mistake belongs to."""

from typing import Any

from ....events.intake import validate
from .. import commands
from ..backend import Backend
from ..problems import STATUS_OF, Problem
from ..tokens import Token

# What is wrong, by field. Under "" is what belongs to no field of the form.
Mistakes = dict[str, str]


async def put(
    backend: Backend, token: Token, what: str, definition: dict[str, Any], mistakes: Mistakes
) -> tuple[int, Mistakes]:
    """Sends the definition if its form is right. A failure keeps what was typed on the page."""
    command = {"type": f"{what}.put", what: definition}
    if isinstance(checked := validate(command), list):
        return 422, {
            _field(each.field): _reason(each.field, each.message) for each in checked
        } | mistakes
    if mistakes:
        return 422, mistakes
    try:
        result = await commands.send(backend, token, command)
    except Problem as problem:
        return problem.status, {"": str(problem)}
    if result.code is None:
        return 200, {}
    path = result.field or ""
    return STATUS_OF[result.code], {_field(path): _reason(path, result.message or "")}


def _field(path: str) -> str:
    return path.partition(".")[2].partition(".")[0]


def _reason(path: str, message: str) -> str:
    """Without the field's name, which its label gives, but with any place inside the field."""
    name = ".".join(path.split(".")[:2])
    return message.removeprefix(f"{name}: ").removeprefix(f"{name}.")
