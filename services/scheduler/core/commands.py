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
from .state import Remembered
from .step import Step

# A cancel can touch any number of runs, and its result must fit in a record.
MAX_RUN_IDS = 10_000

_HANDLERS: dict[type[c.Command], Callable[[Step, Any], None]] = {
    c.PutOrg: orgs.configure,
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


def handle(step: Step, request: Request) -> None:
    org = step.org
    result = Result(
        org=org.id,
        command_id=request.command_id or f"{org.facts.id_prefix}-c{org.facts.command_count + 1}",
        type=request.type,
        actor=request.actor,
        at=step.now,
        job_id=request.job_id,
        meta=request.meta,
    )
    first = org.remembered.get(request.command_id or "")
    if first is not None and step.now - first.at < DAY:
        _answer_again(step, request, result, first)
        return
    command = request.command
    if isinstance(command, c.CancelRun) and command.run_id in org.runs:
        result.job_id = org.runs[command.run_id].record.job_id
    step.command_id = result.command_id
    try:
        if isinstance(command, Rejection):
            _reject(result, command)
        elif isinstance(command, c.PutJob):
            jobs.put(step, command, request.definition)
        else:
            _HANDLERS[type(command)](step, command)
    except Rejection as rejection:
        _reject(result, rejection)
    result.run_ids = tuple(step.run_ids[:MAX_RUN_IDS])
    step.emit(e.CommandHandled(result, request.digest if request.command_id else None))


def _answer_again(step: Step, request: Request, result: Result, first: Remembered) -> None:
    if first.digest != request.digest:
        message = f"the command id {first.command_id!r} was used for a different command"
        _reject(result, Rejection("conflict", message, "command_id"))
        step.emit(e.CommandHandled(result))
        return
    result.at, result.run_ids = first.at, first.run_ids
    result.job_id = first.job_id or result.job_id
    if first.rejection:
        result.ok = False
        result.code, result.message, result.field = first.rejection
    step.emit(e.CommandHandled(result, repeat=True))


def _reject(result: Result, rejection: Rejection) -> None:
    result.ok = False
    result.code, result.message, result.field = rejection.code, rejection.message, rejection.field
