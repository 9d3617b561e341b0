"""One org's side of the protocol, from a worker's joining until it leaves or is dismissed.

A session does no I/O: it is given the scheduler's orders, and is asked for the messages to send.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import Raw, Struct, json

from ...events.work import (
    PROTOCOL,
    AnyWorkerMessage,
    Attempt,
    Heartbeat,
    Join,
    Leave,
    Report,
    Update,
)
from .order_reader import ReceivedOrders
from .runner import Runner, Running

log = logging.getLogger(__name__)

# The statuses that an attempt passes through on its way. Every other status ends it.
_INTERIM_STATUSES = ("delivery_queued", "delivering")


class _AttemptFields(Struct, gc=False):
    """All that a claim needs of an assignment. The rest is read when the attempt starts."""

    run_id: str
    attempt: int


_ATTEMPT_FIELDS = json.Decoder(_AttemptFields)


@dataclass(frozen=True)
class Capacity:
    agent: str
    slots: int
    render_slots: int


class OrgSession:
    def __init__(
        self,
        org: str,
        worker: str,
        capacity: Capacity,
        runner: Runner,
        wake: Callable[["OrgSession"], None],
    ) -> None:
        """`wake` is called whenever there is something to send."""
        self.org = org
        self.worker = worker
        self.ungranted: dict[Attempt, Raw] = {}
        self.running: dict[Attempt, Running] = {}
        self._capacity = capacity
        self._runner = runner
        self._wake = wake
        self._updates: list[Update] = []
        self._claims: list[Attempt] = []
        # Attempts that the worker stopped with no order to. They are not reported as stopped,
        # so that the scheduler fails them as lost when the worker leaves.
        self._abandoned: set[Attempt] = set()
        self._joined = self._heartbeat_due = self._leaving = self._closed = False
        self._taking_work = True
        wake(self)

    @property
    def has_updates(self) -> bool:
        return bool(self._updates) and not self._closed

    def apply(self, orders: ReceivedOrders) -> None:
        ungranted, running = self.ungranted, self.running
        for attempt in orders.stop:
            ungranted.pop(attempt, None)
            self._abandoned.discard(attempt)
            if attempt in running:
                running[attempt].stop()
        if not self._taking_work:
            return
        for assignment in orders.assign:
            try:
                fields = _ATTEMPT_FIELDS.decode(assignment)
            except ValueError as error:
                log.error("ignored an assignment: %s", error, extra={"org": self.org})
                continue
            attempt = (fields.run_id, fields.attempt)
            if attempt not in running:
                ungranted[attempt] = assignment
                self._claims.append(attempt)
        stopped = set(orders.stop)
        start, report = self._runner.start, self.report
        for attempt in orders.grant:
            # The assignment is removed here, so that a repeated grant starts nothing.
            if work := ungranted.pop(attempt, None):
                started = start(self.org, attempt, work, report)
                if isinstance(started, Update):
                    self._updates.append(started)
                else:
                    running[attempt] = started
            elif attempt in stopped and attempt not in running:
                self._updates.append(Update(*attempt, "stopped"))
        if self._updates or self._claims:
            self._wake(self)

    def report(self, update: Update) -> None:
        if update.status not in _INTERIM_STATUSES:
            attempt = (update.run_id, update.attempt)
            del self.running[attempt]
            if update.status == "stopped" and attempt in self._abandoned:
                return
        if not self._updates:
            self._wake(self)
        self._updates.append(update)

    def request_heartbeat(self) -> None:
        self._heartbeat_due = True
        self._wake(self)

    def drain(self) -> None:
        """Offers no slots, so that the scheduler assigns nothing more."""
        self._capacity = Capacity(self._capacity.agent, 0, 0)
        self.request_heartbeat()

    def refuse_work(self) -> None:
        """Starts nothing more, and gives up what has not started. Running attempts go on."""
        self._taking_work = False
        self.ungranted.clear()
        self._claims.clear()

    def abandon(self) -> None:
        """Stops every run, and starts no more."""
        self.refuse_work()
        self._abandoned.update(self.running)
        for run in list(self.running.values()):
            run.stop()

    def dismiss(self) -> None:
        """Stops every run and sends nothing more: the scheduler has removed this worker."""
        self._closed = True
        self.abandon()

    def leave(self) -> None:
        self.abandon()
        self._leaving = True
        self._wake(self)

    def take_messages(self) -> list[AnyWorkerMessage]:
        """The caller must send these in order, and before any that a later call returns."""
        updates, claims, self._updates, self._claims = self._updates, self._claims, [], []
        if self._closed:
            return []
        org, worker, capacity = self.org, self.worker, vars(self._capacity)
        messages: list[AnyWorkerMessage] = []
        if not self._joined:
            messages.append(Join(org=org, worker=worker, protocol=PROTOCOL, **capacity))
        if updates or claims:
            messages.append(Report(org=org, worker=worker, updates=updates, claims=claims))
        if self._leaving:
            messages.append(Leave(org=org, worker=worker))
        elif self._heartbeat_due:
            waiting = list(self.ungranted)
            holding = [*self.running, *waiting]
            messages.append(
                Heartbeat(org=org, worker=worker, holding=holding, claims=waiting, **capacity)
            )
        self._joined, self._heartbeat_due, self._closed = True, False, self._leaving
        return messages
