"""Gives each user command exactly one effect and one result.

A handler raises Rejection before it emits anything, so a rejected command changes nothing.
"""

from collections.abc import Callable
from typing import Any

from ....events import commands as c
from ....events import events as e
from ....events.intake import Rejection, Request
from ....events.records import Result
from ....events.times import DAY
from . import jobs, orgs, requests
from .context import Context
from .state import Remembered

# A cancel can touch any number of runs, and its result must fit in a record.
MAX_RUN_IDS = 10_000

_HANDLERS: dict[type[c.Command], Callable[[Context, Any], None]] = {
    c.PutOrg: orgs.configure,
    c.DeleteOrg: orgs.delete,
    c.PutAgent: orgs.put_agent,
    c.DeleteAgent: orgs.delete_agent,
    c.PutQuery: orgs.put_query,
    c.DeleteQuery: orgs.delete_query,
    c.ReadNotification: orgs.read_notification,
    c.PauseJob: jobs.pause,
    c.ResumeJob: jobs.resume,
    c.DeleteJob: jobs.delete,
    c.TransferJob: jobs.transfer,
    c.RunJob: requests.run,
    c.BackfillJob: requests.backfill,
    c.CancelJob: requests.cancel_job,
    c.CancelRun: requests.cancel_run,
}


def handle(ctx: Context, request: Request) -> Result:
    org = ctx.org
    result = Result(
        org=org.id,
        command_id=request.command_id or f"{ctx.id_prefix}-c{org.facts.command_count + 1}",
        type=request.type,
        actor=request.actor,
        at=ctx.now,
        job_id=request.job_id,
        meta=request.meta,
    )
    first = org.remembered.get(request.command_id or "")
    if first is not None and ctx.now - first.at < DAY:
        _answer_again(ctx, request, result, first)
        return result
    command = request.command
    if isinstance(command, c.CancelRun) and command.run_id in org.runs:
        result.job_id = org.runs[command.run_id].record.job_id
    ctx.command_id = result.command_id
    try:
        if isinstance(command, Rejection):
            _reject(result, command)
        elif isinstance(command, c.PutJob):
            jobs.put(ctx, command, request.definition)
        else:
            _HANDLERS[type(command)](ctx, command)
    except Rejection as rejection:
        _reject(result, rejection)
    result.run_ids = tuple(ctx.run_ids[:MAX_RUN_IDS])
    ctx.emit(e.CommandHandled(result, request.digest if request.command_id else None))
    return result


def _answer_again(ctx: Context, request: Request, result: Result, first: Remembered) -> None:
    if first.digest != request.digest:
        message = f"the command id {first.command_id!r} was used for a different command"
        _reject(result, Rejection("conflict", message, "command_id"))
        ctx.emit(e.CommandHandled(result))
        return
    result.at, result.run_ids = first.at, first.run_ids
    result.job_id = first.job_id or result.job_id
    if first.rejection:
        result.ok = False
        result.code, result.message, result.field = first.rejection
    ctx.emit(e.CommandHandled(result, repeat=True))


def _reject(result: Result, rejection: Rejection) -> None:
    result.ok = False
    result.code, result.message, result.field = rejection.code, rejection.message, rejection.field
