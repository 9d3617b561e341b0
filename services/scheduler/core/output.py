"""All that a batch of decisions has to write. It is committed whole, or not at all."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import json

from ....events import events as e
from ....events.log import AnyEntry, Decision
from ....events.records import Notification, Result, RunStatus, Skip
from ....events.work import Assignment, Attempt, Orders, Provision

MAX_ORDERS_BYTES = 512 * 1024
# Orders count against the budget at this rate, which bounds a transaction in bytes too.
BYTES_PER_EVENT = 1024


class Output:
    """`budget` is roughly how many events settling may add. The rest waits for the next batch."""

    def __init__(self, budget: float = float("inf")) -> None:
        self.budget = budget
        self.event_count = 0
        self.entries: list[AnyEntry] = []
        self.statuses: list[RunStatus] = []
        self.orders: list[Orders] = []
        self._open: dict[tuple[str, str], Orders] = {}
        self._assigned_bytes = 0

    def record(self, org: str, at: datetime, events: list[e.AnyEvent]) -> None:
        self.event_count += len(events)
        last = self.entries[-1] if self.entries else None
        if isinstance(last, Decision) and last.org == org and last.at == at:
            last.events += events
        elif events:
            self.entries.append(Decision(at=at, org=org, events=events))

    def announcements(self) -> Iterator[Result | Notification | Skip | Provision]:
        """The public records, other than run statuses, that the events imply."""
        for entry in self.entries:
            if isinstance(entry, Decision):
                for event in entry.events:
                    if type(event) in _ANNOUNCED and (record := _announce(entry, event)):
                        yield record

    def assign(self, org: str, agent: str, worker: str, assignment: Assignment) -> None:
        size = 256 + len(assignment.job) + 40 * len(assignment.earlier_row_counts)
        if assignment.query_sql:
            size += len(assignment.query_sql.encode())
        if assignment.params or assignment.inputs:
            size += len(json.encode((assignment.params, assignment.inputs)))
        self.budget -= size // BYTES_PER_EVENT
        self._assigned_bytes += size
        if self._assigned_bytes > MAX_ORDERS_BYTES:
            self._assigned_bytes = size
            self._open.clear()
        self.orders_for(org, agent, worker).assign.append(assignment)

    def stop(self, org: str, agent: str, worker: str, attempt: Attempt) -> None:
        orders = self.orders_for(org, agent, worker)
        # A worker applies a record's stops first, so one that follows a grant needs a new record.
        if orders.assign or orders.grant:
            del self._open[org, worker]
        self.orders_for(org, agent, worker).stop.append(attempt)

    def retire(self, org: str, agent: str, worker: str) -> None:
        # A worker ignores the rest of a record that dismisses it, so earlier orders keep theirs.
        self._open.pop((org, worker), None)
        self.orders_for(org, agent, worker).dismissed = "retired"

    def orders_for(self, org: str, agent: str, worker: str) -> Orders:
        orders = self._open.get((org, worker))
        if orders is None:
            orders = self._open[org, worker] = Orders(org=org, agent=agent, worker=worker)
            self.orders.append(orders)
        return orders


_ANNOUNCED = frozenset({e.CommandHandled, e.Notified, e.OccurrenceSkipped, e.AgentStateChanged})


def _announce(
    decision: Decision, event: e.AnyEvent
) -> Result | Notification | Skip | Provision | None:
    org, at = decision.org, decision.at
    match event:
        case e.CommandHandled():
            return event.result
        case e.Notified():
            return event.notification
        case e.OccurrenceSkipped():
            return Skip(
                org=org,
                job_id=event.job_id,
                reason=event.reason,
                since=event.since,
                scheduled_for=event.scheduled_for,
                run_id=event.run_id,
                at=at,
            )
        case e.AgentStateChanged(state="starting"):
            return Provision(org=org, agent=event.agent_id, action="start", at=at)
        case e.AgentStateChanged(state="stopped"):
            return Provision(org=org, agent=event.agent_id, action="stop", at=at)
    return None
