"""Folds records of the events topic into the writes of one transaction. There is no I/O here."""

import logging
import zlib
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import Any, get_args

import msgspec
from msgspec import Struct

from ..events import events as e
from ..events import log
from ..events.definitions import AgentSpec, OrgSettings
from ..events.run_status import advance, begin
from ..infra.errors import OntickError
from .jobs import JobEvent
from .runs import Run

logger = logging.getLogger(__name__)

# An ordinal is a record's offset, then the event's index in these bits. No record holds 2**20.
_INDEX_BITS = 20
_RUN_CHANGES = frozenset(get_args(e.RunChange))


class Progress(Struct):
    """How far one partition has been projected."""

    partition: int
    next_offset: int = 0
    checksum: int | None = None
    log_time: datetime | None = None
    last_tick_at: datetime | None = None


def checksum(value: bytes | None) -> int:
    return zlib.crc32(value or b"")


class Batch:
    """Changes `progress` and `open_runs` as it goes: if it is not saved, both must be reloaded."""

    def __init__(self, progress: dict[int, Progress], open_runs: dict[str, Run]) -> None:
        self.progress = progress
        self.first_offsets = {number: each.next_offset for number, each in progress.items()}
        self.events = 0
        self.runs: dict[str, Run] = {}
        self.job_events: defaultdict[str, list[tuple[str, JobEvent, int, datetime]]]
        self.job_events = defaultdict(list)
        # Rows to append, by table, with values in the order of its columns.
        self.rows: defaultdict[str, list[tuple[Any, ...]]] = defaultdict(list)
        # Statements of store.sql with their arguments, to run in order once the rows are in.
        self.updates: list[tuple[str, tuple[Any, ...]]] = []
        self._open_runs = open_runs
        self._partition = 0

    @property
    def awaits_endings(self) -> bool:
        return bool(self.runs and self._open_runs)

    def add(self, partition: int, offset: int, value: bytes | None) -> None:
        entry = _decode(partition, offset, value or b"")
        progress = self.progress[partition]
        progress.next_offset, progress.checksum = offset + 1, checksum(value)
        progress.log_time = entry.at
        self._partition = partition
        match entry:
            case log.Decision():
                self._decision(entry, offset << _INDEX_BITS)
            case log.Position():
                progress.last_tick_at = entry.last_tick_at or progress.last_tick_at
            case log.Outage():
                self.rows["outages"].append((partition, entry.since, entry.at))

    def _decision(self, decision: log.Decision, first_ordinal: int) -> None:
        org, at, open_runs, touched = decision.org, decision.at, self._open_runs, self.runs
        self.events += len(decision.events)
        charged = 0
        event: Any
        # The events of runs are nearly all there are, so they skip the dispatch below.
        for ordinal, event in enumerate(decision.events, first_ordinal):
            kind = type(event)
            if kind in _RUN_CHANGES:
                if run := open_runs.get(event.run_id) or _stray(event):
                    advance(run.record, event, at)
                    run.note_step()
                    touched[event.run_id] = run
                    if kind is e.RunEnded:
                        del open_runs[event.run_id]
            elif kind is e.RunCreated:
                touched[event.run_id] = open_runs[event.run_id] = Run(
                    begin(org, event, at), ordinal, event.priority, event.place, "pending", [at]
                )
            elif kind is e.CapacityCharged:
                charged += event.milliseconds
            elif handle := _HANDLERS.get(kind):
                handle(self, org, event, ordinal, at)
        if charged:
            self.rows["charges"].append((org, first_ordinal, at, charged))

    def _run_joined(self, org: str, event: e.RunJoined, ordinal: int, at: datetime) -> None:
        if run := self._open_runs.get(event.run_id) or _stray(event):
            run.place = event.place
            self.runs[event.run_id] = run

    def _job_changed(self, org: str, event: Any, ordinal: int, at: datetime) -> None:
        self.job_events[org].append((event.job_id, event, ordinal, at))

    def _handled(self, org: str, event: e.CommandHandled, ordinal: int, at: datetime) -> None:
        if not event.repeat:
            r = event.result
            request = (r.command_id, ordinal, r.at, r.type, r.actor, r.job_id, r.meta)
            answer = (r.ok, r.run_ids, r.code, r.message, r.field)
            self.rows["command_results"].append((org, *request, *answer))

    def _skipped(self, org: str, event: e.OccurrenceSkipped, ordinal: int, at: datetime) -> None:
        what = (event.since, event.scheduled_for, event.run_id, event.full, event.parent_run_id)
        self.rows["skipped_occurrences"].append(
            (org, event.job_id, ordinal, at, event.reason, *what)
        )

    def _floor_raised(self, org: str, event: e.FloorRaised, ordinal: int, at: datetime) -> None:
        if event.since is not None:
            what = (event.cause, event.since, event.floor, event.run_id, event.full)
            self.rows["passed_occurrences"].append((org, event.job_id, ordinal, at, *what))

    def _notified(self, org: str, event: e.Notified, ordinal: int, at: datetime) -> None:
        sent = event.notification
        what = (sent.job_id, sent.kind, sent.run_id, sent.recipient, sent.message, None)
        self.rows["notifications"].append((org, sent.notification_id, ordinal, sent.at, *what))
        if sent.kind != "late":
            self.job_events[org].append((sent.job_id, event, ordinal, at))

    def _measured(self, org: str, event: e.QualityMeasured, ordinal: int, at: datetime) -> None:
        what = (event.run_id, event.attempt, event.run_date, event.run_date_end, event.report)
        self.rows["quality_results"].append((org, event.job_id, ordinal, at, *what))

    def _rare(self, org: str, event: e.AnyEvent, ordinal: int, at: datetime) -> None:
        """Events that change the small tables, a statement each."""
        match event:
            case e.OrgCreated():
                self._update("create_org", org, self._partition, at, OrgSettings())
                self._put_agent(org, AgentSpec("default"))
            case e.OrgConfigured():
                self._update("configure_org", org, event.settings)
            case e.Quarantined():
                self._update("impose_quarantine", org, event.job_id, event.error, at)
            case e.QuarantineLifted():
                self._update("lift_quarantine", org, event.job_id, at)
            case e.ClockRewound():
                self._update("rewind_charges", org, ordinal, at)
                self._rewind_runs(org, at)
            case e.QueryPut(query=query):
                what = (query.id, query.sql, query.connection, query.default_agent)
                self._update("put_query", org, *what, event.actor, at)
            case e.QueryDeleted():
                self._update("delete_query", org, event.query_id)
            case e.AgentPut():
                self._put_agent(org, event.agent)
            case e.AgentDeleted():
                self._update("end_uptime", org, event.agent_id, at)
                self._update("delete_agent", org, event.agent_id)
            case e.AgentStateChanged():
                self._update("set_agent_state", org, event.agent_id, event.state)
                if event.state == "running":
                    self._update("begin_uptime", org, event.agent_id, ordinal, at)
                elif event.state == "stopped":
                    self._update("end_uptime", org, event.agent_id, at)
            case e.WorkerJoined():
                slots = (event.slots, event.render_slots)
                self._update("add_worker", org, event.worker, event.agent, *slots, at)
            case e.WorkerResized():
                self._update("resize_worker", org, event.worker, event.slots, event.render_slots)
            case e.WorkerGone():
                self._update("remove_worker", org, event.worker)
            case e.NotificationRead():
                self._update("read_notification", org, event.notification_id, ordinal, at)

    def _rewind_runs(self, org: str, at: datetime) -> None:
        """As the scheduler does, so that a run's next record is the same here as there."""
        for run_id, run in self._open_runs.items():
            record = run.record
            if record.org == org:
                record.started_at = record.started_at and min(record.started_at, at)
                record.updated_at = min(record.updated_at, at)
                self.runs[run_id] = run

    def _put_agent(self, org: str, agent: AgentSpec) -> None:
        waits = (
            agent.offline_wait_seconds,
            agent.provision_timeout_seconds,
            agent.idle_timeout_seconds,
        )
        self._update("put_agent", org, agent.id, agent.kind, agent.users, *waits)

    def _update(self, statement: str, *args: Any) -> None:
        self.updates.append((statement, args))


_HANDLERS: dict[type, Callable[[Batch, str, Any, int, datetime], None] | None] = {
    **dict.fromkeys(get_args(e.AnyEvent), Batch._rare),
    **dict.fromkeys(get_args(JobEvent), Batch._job_changed),
    e.RunAssigned: None,
    e.RunJoined: Batch._run_joined,
    e.CommandHandled: Batch._handled,
    e.OccurrenceSkipped: Batch._skipped,
    e.FloorRaised: Batch._floor_raised,
    e.Notified: Batch._notified,
    e.QualityMeasured: Batch._measured,
}


def _decode(partition: int, offset: int, value: bytes) -> log.AnyEntry:
    if b"\\u0000" in value:
        # PostgreSQL cannot store NUL. Backslashes are respelled first, to spare a literal "\u0000".
        value = value.replace(b"\\\\", b"\\u005c").replace(b"\\u0000", b"\\ufffd")
    try:
        return log.ENTRY.decode(value)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise OntickError(
            f"cannot read the event at offset {offset} of partition {partition} ({error}): "
            "if a newer ontick wrote it, upgrade this one"
        ) from None


def _stray(event: e.Event) -> Run | None:
    logger.error("ignored an event of a run that is not open: %r", event)
    return None
