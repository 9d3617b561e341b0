"""One transaction's worth of input: each record is decided, forwarded or dead-lettered."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from aiokafka import ConsumerRecord
from msgspec import json, structs

from ...events import intake
from ...events.events import AnyEvent
from ...events.intake import Rejection, Request, ResetClock, Tick, Unreadable
from ...events.log import AnyEntry, Decision
from ...events.records import DeadLetter, Notification, Result
from ...events.times import from_millis
from ...events.work import AnyWorkerMessage, PoolHeartbeat, Provision, clip
from ...infra.topics import Topics
from .clock import LogClock
from .core.fault import Fault
from .core.output import Output
from .core.partition import Partition
from .transaction import Record, Records

log = logging.getLogger(__name__)

# Together these keep a transaction to some tens of milliseconds of work, and a few megabytes.
MAX_EVENTS = 4000
MAX_INPUT_BYTES = 2 * 1024 * 1024
MAX_OUTPUT_BYTES = 8 * 1024 * 1024
SETTLE_BUDGET = 3000
MAX_ENTRY_BYTES = 900 * 1024
_encode = json.Encoder().encode


@dataclass
class KnownFaults:
    """What made the core raise. It is kept through the reload, so as not to raise again."""

    # The faults that each input has caused, by its offset on the commands topic.
    by_offset: dict[int, list[Fault]] = field(default_factory=dict)
    # Faults that no input caused. Their job or org is quarantined after the reload.
    to_quarantine: list[Fault] = field(default_factory=list)


class _MeasuredOutput(Output):
    """Ends settling once the batch is large, which a few events with long texts can make it."""

    def __init__(self) -> None:
        super().__init__(SETTLE_BUDGET)
        self.size = 0
        self._encoded_statuses: list[Record] = []

    def record(self, org: str, at: datetime, events: list[AnyEvent]) -> None:
        super().record(org, at, events)
        if events:
            self.size += len(_encode(events))
            self.encode_statuses()
            if self.size >= MAX_OUTPUT_BYTES:
                self.budget = 0

    def encode_statuses(self) -> list[Record]:
        """Each is encoded only once, however often this is called."""
        for run in self.statuses[len(self._encoded_statuses) :]:
            value = _encode(run)
            self.size += len(value)
            self._encoded_statuses.append((f"{run.org}/{run.job_id}".encode(), value))
        return self._encoded_statuses


class CommandBatch:
    def __init__(
        self, topics: Topics, number: int, core: Partition, clock: LogClock, faults: KnownFaults
    ) -> None:
        self.out = _MeasuredOutput()
        self.dead_letters: list[DeadLetter] = []
        self._topics, self._number, self._core = topics, number, core
        self._clock, self._faults = clock, faults
        self._records: Records = defaultdict(list)
        self._input_bytes = 0

    @property
    def full(self) -> bool:
        # Starting one large pipeline takes settling far past its budget. If that filled the batch,
        # a burst of such pipelines would let in only one record for each transaction.
        overrun = max(0, -self.out.budget)
        return self.out.event_count - overrun >= MAX_EVENTS or self.large

    @property
    def large(self) -> bool:
        return self.out.size >= MAX_OUTPUT_BYTES or self._input_bytes >= MAX_INPUT_BYTES

    @property
    def empty(self) -> bool:
        return not (self.out.entries or self.out.orders or self._records)

    def take(self, record: ConsumerRecord) -> None:
        """Raises Fault, after which the core's state must be reloaded."""
        self._input_bytes += 100 + len(record.value or b"")
        item = _read(record)
        if isinstance(item, Unreadable):
            self._dead_letter(record, item.reason)
        elif isinstance(item, Tick):
            if self._clock.counts(record.offset, record.timestamp):
                self._decide(item, record)
        elif isinstance(item, ResetClock | PoolHeartbeat):
            self._decide(item, record)
        elif (home := self._topics.partition_of(item.org)) != self._number:
            self._records["commands", home].append((item.org.encode(), _forwarded(item, record)))
        elif record.offset in self._faults.by_offset:
            self._skip_failed_input(item, record)
        else:
            self._decide(item, record)

    def settle(self) -> None:
        try:
            self._core.settle(self.out)
        except Fault as fault:
            self._faults.to_quarantine.append(fault)
            raise

    def _decide(self, item: intake.Input, record: ConsumerRecord) -> None:
        if isinstance(item, ResetClock):
            at = from_millis(record.timestamp)
        else:
            at = self._clock.time_of(record.timestamp, self._core.now)
        try:
            self._core.handle(item, at, self.out)
        except Fault as fault:
            if fault.in_input:
                self._faults.by_offset.setdefault(record.offset, []).append(fault)
            else:
                self._faults.to_quarantine.append(fault)
            raise

    def _skip_failed_input(self, item: Request | AnyWorkerMessage, record: ConsumerRecord) -> None:
        """Rejects a command that made the core raise, or dead-letters it if that raises too."""
        fault, *again = self._faults.by_offset[record.offset]
        if isinstance(item, Request) and not again:
            item.command = Rejection("internal", f"the scheduler failed on this command ({fault})")
            self._decide(item, record)
        else:
            self._core.quarantine_later(fault)
            self._dead_letter(record, f"the scheduler failed on this record ({fault})")

    def _dead_letter(self, record: ConsumerRecord, reason: str) -> None:
        value = record.value or b""
        letter = DeadLetter(
            reason=reason,
            topic=record.topic,
            partition=record.partition,
            offset=record.offset,
            at=from_millis(record.timestamp),
            size=len(value),
            first_bytes=clip(value[:1024].decode(errors="replace")),
        )
        self.dead_letters.append(letter)
        encoded = _encode(letter)
        self._records["dead-letters", self._number].append((None, encoded))
        self.out.size += len(encoded)

    def records_to_commit(self, next_offset: int, waiting: dict[str, int]) -> Records:
        """Everything that the transaction writes. Its events end with the new position."""
        out, number, records = self.out, self._number, self._records
        events = records["events", number]
        for entry in out.entries:
            key = entry.org.encode() if isinstance(entry, Decision) else None
            events += [(key, value) for value in _encoded(entry)]
        position = structs.replace(self._core.position(next_offset), waiting=waiting)
        events.append((None, _encode(position)))
        if out.statuses:
            records["run-status", number] = out.encode_statuses()
        for orders in out.orders:
            records["work", number].append(
                (f"{orders.org}/{orders.agent}".encode(), _encode(orders))
            )
        for announcement in out.announcements():
            if isinstance(announcement, Result):
                topic, name = "results", announcement.org
            elif isinstance(announcement, Notification):
                topic, name = "notifications", f"{announcement.org}/{announcement.job_id}"
            elif isinstance(announcement, Provision):
                topic, name = "provisioning", f"{announcement.org}/{announcement.agent}"
            else:
                continue
            records[topic, number].append((name.encode(), _encode(announcement)))
        return records


def _read(record: ConsumerRecord) -> intake.Input | Unreadable:
    """A bug in reading one record must not stop the records behind it."""
    try:
        return intake.read(record.value)
    except Exception as error:
        details = {"partition": record.partition, "offset": record.offset}
        log.exception("reading a command raised", extra=details)
        return Unreadable(clip(f"the scheduler failed to read this record ({error!r})", 500))


def _encoded(entry: AnyEntry) -> Iterator[bytes]:
    value = _encode(entry)
    if len(value) > MAX_ENTRY_BYTES and isinstance(entry, Decision) and len(entry.events) > 1:
        half = len(entry.events) // 2
        for events in (entry.events[:half], entry.events[half:]):
            yield from _encoded(structs.replace(entry, events=events))
    else:
        yield value


def _forwarded(item: Request | AnyWorkerMessage, record: ConsumerRecord) -> bytes:
    value: bytes = record.value
    if isinstance(item, Request) and len(value) > intake.MAX_BYTES_WITH_STEPS:
        # It will be refused for its size, and in full it might not fit through the broker again.
        head = {name: getattr(item, name) for name in ("type", "org", "actor", "command_id")}
        return _encode(head).ljust(intake.MAX_BYTES_WITH_STEPS + 1)
    return value
