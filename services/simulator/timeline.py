"""A simulation in words: a line for each thing that happened."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from ...events import events as e
from ...events.log import Decision, Outage
from ...events.records import Result
from ...events.times import SECOND
from ...events.zones import date_reading
from .journal import Journal

_PASSED_OVER = {
    "look_back": "they fell due while the job was not live",
    "no_catch_up": "resumed without catching up",
    "initial_run": "the initial run stands for them",
    "covered": "a successful run covered them",
}
# Half of all events are these, and matching each against every case takes long.
_UNSAID = frozenset({e.RunAdmitted, e.RunAssigned, e.CapacityCharged})


class TimelineRow(NamedTuple):
    at: datetime
    org: str
    # A job's id, or the agent or worker that the line is about.
    subject: str
    text: str


def timeline(journal: Journal) -> Iterator[TimelineRow]:
    # Short numbers are easier to follow than ids.
    runs: dict[str, tuple[str, str]] = {}
    for entry in journal.entries:
        if isinstance(entry, Outage):
            down = f"is back; it had no tick from {_time(entry.since + SECOND)}"
            yield TimelineRow(entry.at, "", "scheduler", down)
        elif isinstance(entry, Decision):
            for event in entry.events:
                if type(event) in _UNSAID:
                    continue
                if isinstance(event, e.RunCreated):
                    runs[event.run_id] = event.job_id, f"run {len(runs) + 1}"
                if said := _of_run(event, runs) or _of_job(event, runs) or _of_agent(event):
                    yield TimelineRow(entry.at, entry.org, *said)


def _of_run(event: e.AnyEvent, runs: dict[str, tuple[str, str]]) -> tuple[str, str] | None:
    match event:
        case e.RunCreated():
            text = f"created: {_origin(event, runs)}"
        case e.RunStarted():
            text = f"started on {event.worker}" if event.worker else "started"
        case e.RunEnded(duplicate_of=str(other)):
            text = f"skipped: a duplicate of {runs[other][1]}"
        case e.RunEnded():
            rows = None if event.row_count is None else f"{event.row_count:,} rows"
            detail = event.error or rows
            text = f"{event.status}: {detail}" if detail else event.status
        case e.RunWaiting() | e.RunDeferred():
            text = f"waits: {event.message}"
        case e.RunStaged():
            text = "delivering" if event.status == "delivering" else "executed; to be delivered"
        case e.RunRetried():
            text = f"attempt failed: {event.error}. {event.message}"
        case e.StopRequested():
            text = "told to stop: " + ("canceled" if event.canceled_by else "timed out")
        case e.RunUnassigned():
            text = "back in line: its worker never started it"
        case _:
            return None
    job_id, name = runs[event.run_id]
    return job_id, f"{name} {text}"


def _origin(event: e.RunCreated, runs: dict[str, tuple[str, str]]) -> str:
    text: str = event.trigger
    if event.pipeline_run_id:
        text += " of {1} of {0}".format(*runs[event.pipeline_run_id])
    elif event.parent_run_id:
        text += " {1} of {0}".format(*runs[event.parent_run_id])
    elif event.scheduled_for:
        text += f" for {_time(event.scheduled_for)}"
    if event.due_at:
        text += ", after jitter"
    if event.full_refresh:
        text += ", full refresh"
    zone = event.timezone
    start, in_zone = _time(date_reading(event.run_date, zone)), f" in {zone}" if zone else ""
    if event.run_date_end:
        text += f", slice {start} to {_time(date_reading(event.run_date_end, zone))}{in_zone}"
    elif event.dated_by_hand or zone:
        text += f", run date {start}{in_zone}"
    return text


def _of_job(event: e.AnyEvent, runs: dict[str, tuple[str, str]]) -> tuple[str, str] | None:
    match event:
        case e.CommandHandled(result=result):
            return result.job_id or "", _result(result, event.repeat)
        case e.JobPut(validation_error=str(error)) | e.JobRevalidated(validation_error=str(error)):
            return event.job_id, f"is invalid: {error}"
        case e.OccurrenceSkipped():
            what = _span(event.since, event.scheduled_for) if event.scheduled_for else "a trigger"
            why = f" ({runs[event.run_id][1]})" if event.run_id else ""
            return event.job_id, f"skipped {what}: {event.reason.replace('_', ' ')}{why}"
        case e.FloorRaised(since=datetime()) if event.cause in _PASSED_OVER:
            span = _span(event.since, event.floor)
            return event.job_id, f"passed over occurrences, {span}: {_PASSED_OVER[event.cause]}"
        case e.AfterAllMarked(succeeded=True):
            return event.job_id, f"counts the success of {event.upstream_id} for after_all"
        case e.AfterAllMarked():
            return event.job_id, f"no longer counts the success of {event.upstream_id}"
        case e.Notified(notification=note):
            return note.job_id, f"{note.kind} notification to {note.recipient}: {note.message}"
    return None


def _of_agent(event: e.AnyEvent) -> tuple[str, str] | None:
    match event:
        case e.AgentStateChanged():
            return f"agent {event.agent_id}", event.state
        case e.WorkerJoined():
            return f"worker {event.worker}", f"joined agent {event.agent}"
        case e.WorkerGone():
            return f"worker {event.worker}", event.cause
    return None


def _result(result: Result, repeat: bool) -> str:
    if not result.ok:
        return f"{result.type} REJECTED ({result.code}): {result.message}"
    return f"{result.type} by {result.actor}" + (": a repeat, with no effect" if repeat else "")


def _span(first: datetime | None, last: datetime) -> str:
    return f"{_time(first)} to {_time(last)}" if first and first != last else _time(last)


@lru_cache(maxsize=256)
def _time(at: datetime) -> str:
    return at.isoformat(" ", "seconds" if at.second else "minutes")[:-6]
