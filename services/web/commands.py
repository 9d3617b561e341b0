"""Sends a token's commands: only those that its role allows, and always in its own name."""

import asyncio
import logging
import secrets
from contextlib import suppress
from typing import Any

from ...events.commands import COMMAND_TYPES
from ...events.records import Result
from ...events.reruns import rerun_command, steps_command
from ...infra.errors import Unreachable
from ...projections import reads
from ..client import NoAnswer
from .backend import Backend, found
from .problems import Problem
from .tokens import Access, Token, revoke_tokens_of

log = logging.getLogger(__name__)

ANSWER_SECONDS = 15
_PROJECTED_SECONDS = 3
# An editor may send the commands whose type starts with these. Any other needs an admin.
_EDITORS = ("job", "query", "run", "notification")


def require(token: Token, role: Access, action: str) -> None:
    if not token.has(role):
        raise Problem("forbidden", f"{action} needs the {role} role; this token's is {token.role}")


async def send(backend: Backend, token: Token, body: dict[str, Any]) -> Result:
    (result,) = await send_all(backend, token, [body])
    return result


async def send_all(backend: Backend, token: Token, bodies: list[dict[str, Any]]) -> list[Result]:
    """Returns once the views show the change, so that the caller's next read does too."""
    for body in bodies:
        await _authorize(backend, token, body)
    identity = {"org": token.org, "actor": token.user}
    commands = [await _with_rerun_filled_in(backend, token, body) | identity for body in bodies]
    for command in commands:
        if command.get("command_id") is None:
            command["command_id"] = secrets.token_hex(12)
    last_id = str(commands[-1]["command_id"])
    try:
        results = await backend.client.send_all(commands, timeout=ANSWER_SECONDS)
    except NoAnswer:
        message = (
            f"Kafka took the command, but no scheduler answered in {ANSWER_SECONDS} s; "
            "it will take effect when one runs"
        )
        raise Problem("unavailable", message, command_id=last_id) from None
    except Unreachable as error:
        log.warning("Kafka did not answer", extra={"error": str(error)})
        message = "Kafka is not answering, so the command may not have been taken"
        raise Problem("unavailable", message, command_id=last_id) from None
    if results[-1].ok:
        backend.forecasts.outdate(token.org)
        await _wait_for_views(backend, results[-1])
    return results


async def _authorize(backend: Backend, token: Token, body: dict[str, Any]) -> None:
    kind = str(body.get("type"))[:60]
    family = kind.partition(".")[0]
    if family in ("worker", "clock"):
        raise Problem("forbidden", f"{family}.* messages are not accepted over HTTP", "type")
    if kind == "notification.read" and (wanted := body.get("notification_id")):
        # A failure is announced once, so nobody else may take it out of its recipient's unread.
        note = await backend.row("notification", token.org, str(wanted))
        if found(note, "notification", str(wanted))["recipient"] != token.user:
            raise Problem("forbidden", "only its recipient may mark a notification as read")
        return
    # The client refuses an unknown type, with a suggestion.
    require(token, "admin" if kind in COMMAND_TYPES and family not in _EDITORS else "editor", kind)


async def _with_rerun_filled_in(
    backend: Backend, token: Token, body: dict[str, Any]
) -> dict[str, Any]:
    """The scheduler keeps no ended run, so a rerun's job and dates come from the views."""
    run_id = body.get("rerun_of")
    if body.get("type") != "job.run" or not isinstance(run_id, str) or body.get("run_date"):
        return body
    run = found(await backend.ask(reads.run, token.org, run_id), "run", run_id)
    given = {name: value for name, value in body.items() if value is not None}
    if given.get("job_id", run["job_id"]) != run["job_id"]:
        raise Problem("invalid", f"rerun_of: is a run of the job {run['job_id']}", "rerun_of")
    if named := given.get("steps"):
        again = set(map(str, named if isinstance(named, list) else [named]))
        return steps_command(run, await backend.ask(reads.steps, token.org, run_id), again) | given
    return rerun_command(run) | given


async def _wait_for_views(backend: Backend, result: Result) -> None:
    # The command has taken effect, so a slow or absent database must not make it look failed.
    with suppress(TimeoutError, Problem):
        async with asyncio.timeout(_PROJECTED_SECONDS):
            if result.type == "org.delete":
                # The projector revokes them too, but it may be behind.
                await backend.ask(revoke_tokens_of, result.org)
            pause = 0.005
            while not await _is_projected(backend, result):
                await asyncio.sleep(pause := min(pause * 1.5, 0.2))


async def _is_projected(backend: Backend, result: Result) -> bool:
    if result.type == "org.delete":
        return await backend.ask(reads.org, result.org) is None
    return bool(await backend.row("command_result", result.org, result.command_id, result.at))
