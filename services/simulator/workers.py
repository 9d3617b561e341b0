"""Virtual workers: they do no work, and take as long over it as they are told to."""

from collections import deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, Literal

from msgspec import Raw, json

from ...events.work import NOT_SENT, PROTOCOL, Attempt, Update

_Delivery = Literal["queued", "streamed", "withheld"]


@dataclass(frozen=True, slots=True)
class Behaviour:
    """How an attempt goes. With `error`, it fails after `seconds`."""

    seconds: float = 10
    delivery_seconds: float = 0
    error: str | None = None
    row_count: int | None = None
    value: str | None = None
    output: dict[str, Any] | None = None
    # A load does not find the file for its date.
    no_file: bool = False


@dataclass(frozen=True, slots=True)
class WorkerSpec:
    id: str
    org: str = "default"
    agent: str = "default"
    slots: int = 10
    render_slots: int = 2
    delivery_slots: int = 3
    protocol: int = PROTOCOL


@dataclass(slots=True, eq=False)
class Work:
    """One attempt, from its assignment until its last update."""

    attempt: Attempt
    definition: Raw
    behaviour: Behaviour | None = None
    # The last status that it had, or was reported to have.
    status: str = "queued"
    # When its next update is due.
    due: datetime | None = None
    stopping: bool = False


@dataclass(eq=False)
class VirtualWorker:
    spec: WorkerSpec
    # It differs from `spec.id` if the scheduler still knows an earlier worker by that id.
    id: str
    holding: dict[Attempt, Work] = field(default_factory=dict)
    draining: bool = False
    _delivering: set[Work] = field(default_factory=set)
    _undelivered: deque[Work] = field(default_factory=deque)

    def begin(self, work: Work, behaviour: Behaviour, started_at: datetime) -> None:
        work.status, work.behaviour = "running", behaviour
        seconds = 0 if behaviour.no_file else behaviour.seconds
        is_delivered = behaviour.delivery_seconds and behaviour.error is None
        if is_delivered and _delivery(work, behaviour) == "streamed":
            seconds += behaviour.delivery_seconds
        work.due = after(started_at, seconds)

    def proceed(self, work: Work, now: datetime) -> list[Update]:
        """Takes an attempt that is due as far as it gets in this instant."""
        behaviour = work.behaviour or Behaviour()
        attempt, rows = work.attempt, behaviour.row_count
        work.due = None
        updates = []
        if work.status == "running":
            if behaviour.no_file:
                return [self._end(work, Update(*attempt, "no_file"))]
            if behaviour.error is not None:
                return [self._end(work, Update(*attempt, "failed", error=behaviour.error))]
            if (delivery := _delivery(work, behaviour)) != "queued":
                note = f"{NOT_SENT} send_if does not hold." if delivery == "withheld" else None
                value, output = behaviour.value, behaviour.output
                done = Update(*attempt, "succeeded", rows, note, value=value, output=output)
                return [self._end(work, done)]
            updates.append(Update(*attempt, "delivery_queued", rows))
            self.queue_delivery(work)
        if work.status == "delivery_queued" and work in self._delivering:
            updates.append(Update(*attempt, "delivering"))
            work.status, work.due = "delivering", after(now, behaviour.delivery_seconds)
        if work.status == "delivering" and work.due in (None, now):
            updates.append(self._end(work, Update(*attempt, "succeeded", rows)))
        elif work.stopping:
            updates.append(self.stop(work))
        return updates

    def stop(self, work: Work) -> Update:
        return self._end(work, Update(*work.attempt, "stopped"))

    def queue_delivery(self, work: Work) -> bool:
        """Returns whether it has a delivery slot at once."""
        work.status = "delivery_queued"
        if self._undelivered or len(self._delivering) >= self.spec.delivery_slots:
            self._undelivered.append(work)
        else:
            self._delivering.add(work)
        return work in self._delivering

    def next_delivery(self) -> Work | None:
        """The waiting report, if any, that gets a delivery slot which has come free."""
        if not self._undelivered or len(self._delivering) >= self.spec.delivery_slots:
            return None
        work = self._undelivered.popleft()
        self._delivering.add(work)
        return work

    def _end(self, work: Work, update: Update) -> Update:
        del self.holding[work.attempt]
        if work in self._delivering:
            self._delivering.remove(work)
        elif work.status == "delivery_queued":
            self._undelivered.remove(work)
        work.due = None
        return update


def after(at: datetime, seconds: float) -> datetime:
    """The time so many seconds later, rounded to the millisecond as the log's times are."""
    return at + timedelta(milliseconds=round(seconds * 1000))


def _delivery(work: Work, behaviour: Behaviour) -> _Delivery | None:
    """What becomes of a report's file. It is None for the other kinds."""
    return _delivery_of(bytes(work.definition), behaviour.row_count)


@lru_cache(maxsize=4096)
def _delivery_of(definition: bytes, row_count: int | None) -> _Delivery | None:
    job = json.decode(definition)
    if job["kind"] != "report":
        return None
    send_if = job.get("send_if")
    if row_count is not None and send_if == ("no_rows" if row_count else "rows"):
        return "withheld"
    return "streamed" if job.get("limit", 1) is None and send_if != "changed" else "queued"
