"""Folds records of the events topic into the writes of one transaction. There is no I/O here."""

import logging
import zlib
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import Any, assert_never, get_args

from msgspec import Struct, json
from msgspec.structs import astuple

from ..events import events as e
from ..events import log
from ..events.run_status import advance, begin
from ..events.versions import NewerFormat
from ..infra.errors import OntickError
from .jobs import JobEvent
from .runs import RunRow
from .updates import SmallTableEvent, Update, updates_for

logger = logging.getLogger(__name__)

# An event's ordinal is its record's offset, with its index within the record in these low bits.
# No record holds as many as 2**20 events.
_INDEX_BITS = 20
_RUN_CHANGES = frozenset(get_args(e.RunChange))


class Progress(Struct):
    """How far one partition has been projected."""

    partition: int
    next_offset: int = 0
    checksum: int | None = None
    log_time: datetime | None = None
    last_tick_at: datetime | None = None
    # The workers that serve every org, as JSON.
    pools: str = "[]"


def checksum(value: bytes | None) -> int:
    return zlib.crc32(value or b"")


class EventBatch:
    """Changes `progress` and `open_runs` as it goes: if it is not saved, both must be reloaded."""

    def __init__(self, progress: dict[int, Progress], open_runs: dict[str, RunRow]) -> None:
        self.progress = progress
        self.first_offsets = {number: each.next_offset for number, each in progress.items()}
        self.events = 0
        # With the time of deletion. Their stored rows go before the rest of the batch is written.
        self.deleted_orgs: dict[str, datetime] = {}
        self.runs: dict[str, RunRow] = {}
        self.job_events: defaultdict[str, list[tuple[str, JobEvent, int, datetime]]]
        self.job_events = defaultdict(list)
        # Rows to append, by table, with values in the order of its columns. The org is first.
        self.rows: defaultdict[str, list[tuple[Any, ...]]] = defaultdict(list)
        # Statements of store.sql with their arguments, to run in order once the rows are in.
        self.updates: list[Update] = []
        self._open_runs = open_runs
        self._partition = 0

    @property
    def has_unfinished_runs(self) -> bool:
        """Whether waiting a little longer may let a run be written once, and not twice."""
        return bool(self.runs and self._open_runs)

    def add(self, partition: int, offset: int, value: bytes | None) -> None:
        """Raises NewerFormat or OntickError, with nothing changed, if it cannot read it."""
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
                progress.pools = json.encode(entry.pools).decode()
            case log.Outage():
                for org in entry.orgs or [None]:
                    self.updates.append(("add_outage", (org, partition, entry.since, entry.at)))
            case log.CommandsLost() | log.ClockReset() | log.Upgraded():
                pass
            case _:
                assert_never(entry)

    def _decision(self, decision: log.Decision, first_ordinal: int) -> None:
        org, at, open_runs, touched = decision.org, decision.at, self._open_runs, self.runs
        self.events += len(decision.events)
        charged = 0
        event: Any
        # Nearly all events are of these first kinds, so they are handled here, without a call.
        for ordinal, event in enumerate(decision.events, first_ordinal):
            kind = type(event)
            if kind in _RUN_CHANGES:
                if run := open_runs.get(event.run_id) or _not_open(event):
                    advance(run.record, event, at)
                    run.note_transition()
                    touched[event.run_id] = run
                    if kind is e.RunEnded:
                        del open_runs[event.run_id]
            elif kind is e.RunCreated:
                waits_for = event.waits_for if event.pipeline_run_id else None
                own = (ordinal, event.priority, event.place, waits_for, event.steps or None)
                run = RunRow(begin(org, event, at), *own, "pending", [at])
                touched[event.run_id] = open_runs[event.run_id] = run
            elif kind is e.CapacityCharged:
                charged += event.milliseconds
            else:
                if kind is e.OrgDeleted:
                    charged = 0
                _HANDLERS[kind](self, org, event, ordinal, at)
        if charged:
            self.rows["charges"].append((org, first_ordinal, at, charged))

    def _run_joined(self, org: str, event: e.RunJoined, ordinal: int, at: datetime) -> None:
        if run := self._open_runs.get(event.run_id) or _not_open(event):
            run.place = event.place
            self.runs[event.run_id] = run

    def _job_changed(self, org: str, event: Any, ordinal: int, at: datetime) -> None:
        self.job_events[org].append((event.job_id, event, ordinal, at))

    def _handled(self, org: str, event: e.CommandHandled, ordinal: int, at: datetime) -> None:
        r = event.result
        # The result of deleting an org would be the one row left of it.
        if not event.repeat and not (r.type == "org.delete" and r.ok):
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
        what = (
            sent.job_id,
            sent.kind,
            sent.run_id,
            sent.recipient,
            sent.message,
            None,
            sent.log_tail,
        )
        self.rows["notifications"].append((org, sent.notification_id, ordinal, sent.at, *what))
        if sent.kind != "late":
            self.job_events[org].append((sent.job_id, event, ordinal, at))

    def _measured(self, org: str, event: e.QualityMeasured, ordinal: int, at: datetime) -> None:
        what = (event.run_id, event.attempt, event.run_date, event.run_date_end, event.report)
        self.rows["quality_results"].append((org, event.job_id, ordinal, at, *what))

    def _dbt_reported(self, org: str, event: e.DbtReported, ordinal: int, at: datetime) -> None:
        attempt = (org, event.job_id, ordinal, at, event.run_id, event.attempt)
        self.rows["dbt_results"] += (
            (*attempt, position, result.resource_type, result.name, *astuple(result))
            for position, result in enumerate(event.results, 1)
        )

    def _small_table_changed(
        self, org: str, event: SmallTableEvent, ordinal: int, at: datetime
    ) -> None:
        self.updates += updates_for(event, org, self._partition, ordinal, at)

    def _clock_rewound(self, org: str, event: e.ClockRewound, ordinal: int, at: datetime) -> None:
        """Cuts times down as the scheduler does, so that a run's next record equals its own."""
        self.updates.append(("rewind_charges", (org, ordinal, at)))
        for run_id, run in self._open_runs.items():
            record = run.record
            if record.org == org:
                record.started_at = record.started_at and min(record.started_at, at)
                record.updated_at = min(record.updated_at, at)
                self.runs[run_id] = run

    def _org_deleted(self, org: str, event: e.OrgDeleted, ordinal: int, at: datetime) -> None:
        """Drops what the batch has gathered of the org. What follows is a new org's."""
        self.deleted_orgs[org] = at
        self.job_events.pop(org, None)
        self.updates = [update for update in self.updates if update[1][0] != org]
        for table, rows in self.rows.items():
            self.rows[table] = [row for row in rows if row[0] != org]
        for runs in (self.runs, self._open_runs):
            for run_id in [run_id for run_id, run in runs.items() if run.record.org == org]:
                del runs[run_id]

    def _ignore(self, org: str, event: e.Event, ordinal: int, at: datetime) -> None:
        """No view shows this event."""


# Every event type but those that `_decision` handles itself. A test fails if one is missing.
_HANDLERS: dict[type, Callable[[EventBatch, str, Any, int, datetime], None]] = {
    **dict.fromkeys(get_args(SmallTableEvent), EventBatch._small_table_changed),
    **dict.fromkeys(get_args(JobEvent), EventBatch._job_changed),
    e.OrgDeleted: EventBatch._org_deleted,
    e.ClockRewound: EventBatch._clock_rewound,
    e.RunJoined: EventBatch._run_joined,
    e.CommandHandled: EventBatch._handled,
    e.OccurrenceSkipped: EventBatch._skipped,
    e.FloorRaised: EventBatch._floor_raised,
    e.Notified: EventBatch._notified,
    e.QualityMeasured: EventBatch._measured,
    e.DbtReported: EventBatch._dbt_reported,
    e.ValueChanged: EventBatch._ignore,
    e.BackOnTime: EventBatch._ignore,
    e.RunAssigned: EventBatch._ignore,
    e.RunUnassigned: EventBatch._ignore,
    e.StopRequested: EventBatch._ignore,
    e.RunOverdue: EventBatch._ignore,
}


def _decode(partition: int, offset: int, value: bytes) -> log.AnyEntry:
    if b"\\u0000" in value:
        # PostgreSQL cannot store NUL. Backslashes are respelled first, to spare a literal "\u0000".
        value = value.replace(b"\\\\", b"\\u005c").replace(b"\\u0000", b"\\ufffd")
    try:
        return log.read_entry(value)
    except (NewerFormat, ValueError) as error:
        failure = NewerFormat if isinstance(error, NewerFormat) else OntickError
        where = f"offset {offset} of partition {partition}"
        raise failure(f"cannot read the event at {where}: {error}") from None


def _not_open(event: e.Event) -> RunRow | None:
    logger.error("ignored an event of a run that is not open: %r", event)
    return None
