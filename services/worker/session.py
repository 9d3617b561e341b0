"""One org's side of the protocol, from a worker's joining until it leaves or is dismissed.

A session does no I/O: it is given the scheduler's orders, and is asked for the messages to send.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from time import monotonic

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
from .reserve import Reserve, ReservedRun
from .runner import Runner, Running

log = logging.getLogger(__name__)

# The statuses that an attempt passes through on its way. Every other status ends it.
_INTERIM_STATUSES = ("delivery_queued", "delivering")
# A message costs far more than an update in it, so news that nothing waits for is held this long.
_LINGER_SECONDS = 0.05


class _AttemptFields(Struct, gc=False):
    """All that is needed of an assignment until the attempt starts."""

    run_id: str
    attempt: int
    reservation: int | None = None
    priority: int = 0


_ATTEMPT_FIELDS = json.Decoder(_AttemptFields)


@dataclass(frozen=True)
class Capacity:
    agent: str
    slots: int
    render_slots: int
    # The most runs to hold in reserve.
    reserve: int
    # The name of the pool, if the slots are shared with other orgs.
    pool: str | None = None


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
        self.reserve = Reserve(capacity.reserve)
        # How many slots it may fill now. A pool lends them, with `resize`.
        self.slots = 0 if capacity.pool else capacity.slots
        # When each attempt that has a slot started. A report that is being delivered has none.
        self.in_slots: dict[Attempt, float] = {}
        self.busy_at = monotonic()
        self._capacity = capacity
        self._runner = runner
        self._wake = wake
        self._updates: list[Update] = []
        self._claims: list[Attempt] = []
        # Attempts that the worker stopped with no order to. They are not reported as stopped,
        # so that the scheduler fails them as lost when the worker leaves.
        self._abandoned: set[Attempt] = set()
        self._joined = self._heartbeat_due = self._report_due = False
        self._leaving = self._closed = False
        self._taking_work = True
        self._hold_timer: asyncio.TimerHandle | None = None
        self._linger_timer: asyncio.TimerHandle | None = None
        wake(self)

    @property
    def has_updates(self) -> bool:
        return bool(self._updates) and not self._closed

    def apply(self, orders: ReceivedOrders) -> None:
        ungranted, running = self.ungranted, self.running
        # Stopping one run can free its slot at once, so first none of these may be left to take it.
        for attempt in orders.stop:
            if reserved := self.reserve.runs.pop(attempt, None):
                self._updates.append(reserved.returned())
        for attempt in orders.stop:
            ungranted.pop(attempt, None)
            self._abandoned.discard(attempt)
            if attempt in running:
                running[attempt].stop()
        for assignment in orders.assign:
            self._accept(assignment)
        stopped = set(orders.stop)
        for attempt in orders.grant:
            # The assignment is removed here, so that a repeated grant starts nothing.
            if work := ungranted.pop(attempt, None):
                self._start(attempt, work)
            elif attempt in stopped and attempt not in running:
                self._updates.append(Update(*attempt, "stopped"))
        self._fill_slots()
        self._send_news()

    def _accept(self, assignment: Raw) -> None:
        try:
            fields = _ATTEMPT_FIELDS.decode(assignment)
        except ValueError as error:
            log.error("ignored an assignment: %s", error, extra={"org": self.org})
            return
        attempt = (fields.run_id, fields.attempt)
        if attempt in self.running:
            return
        if fields.reservation is not None:
            self.reserve.add(
                ReservedRun(attempt, assignment, fields.reservation, fields.priority, monotonic())
            )
        elif self._taking_work:
            self.ungranted[attempt] = assignment
            self._claims.append(attempt)

    def _start(self, attempt: Attempt, assignment: Raw) -> None:
        started = self._runner.start(self.org, attempt, assignment, self.report)
        if isinstance(started, Update):
            self._updates.append(started)
            self.reserve.note_run(0)
        else:
            self.running[attempt], self.in_slots[attempt] = started, monotonic()

    @property
    def _has_free_slot(self) -> bool:
        return len(self.in_slots) + len(self.ungranted) < self.slots

    def _fill_slots(self) -> None:
        reserve = self.reserve
        if reserve.runs and (not self.slots or reserve.seconds_left <= 0):
            self._updates += reserve.hand_back()
        while reserve.runs and self._has_free_slot:
            run = reserve.take_next()
            self._updates.append(run.started())
            self._start(run.attempt, run.assignment)
        if reserve.runs and self._hold_timer is None:
            loop = asyncio.get_running_loop()
            self._hold_timer = loop.call_later(reserve.seconds_left, self._check_hold)

    def _check_hold(self) -> None:
        self._hold_timer = None
        self._fill_slots()
        self._send_news()

    def report(self, update: Update) -> None:
        attempt = (update.run_id, update.attempt)
        if update.status not in _INTERIM_STATUSES:
            del self.running[attempt]
        if (began := self.in_slots.pop(attempt, None)) is not None:
            self.reserve.note_run(monotonic() - began)
        if update.status != "stopped" or attempt not in self._abandoned:
            self._updates.append(update)
        self._fill_slots()
        self._send_news()

    def _send_news(self) -> None:
        """At once, unless the news is only of a start, or the reserve keeps the slots busy."""
        updates = self._updates
        if not (updates or self._claims):
            return
        only_starts = all(update.status == "running" for update in updates)
        is_stocked = 2 * len(self.reserve.runs) > self._wanted() > 0
        if self._claims or not (only_starts or is_stocked):
            self._wake(self)
        elif self._linger_timer is None:
            loop = asyncio.get_running_loop()
            self._linger_timer = loop.call_later(_LINGER_SECONDS, self._wake, self)

    def resize(self, slots: int) -> None:
        """Runs that have started go on, even if they are now more than the slots."""
        self.slots = slots if self._capacity.slots and self._taking_work else 0
        self._fill_slots()
        self._send_news()

    def ask_for_runs(self) -> None:
        self._report_due = True
        self._wake(self)

    def request_heartbeat(self) -> None:
        self._heartbeat_due = True
        self._wake(self)

    def drain(self) -> None:
        """Offers no slots, so that the scheduler assigns nothing more."""
        self._capacity = replace(self._capacity, slots=0, render_slots=0)
        self.resize(0)
        self.request_heartbeat()

    def refuse_work(self) -> None:
        """Starts nothing more, and gives up what has not started. Running attempts go on."""
        self._taking_work = False
        self.ungranted.clear()
        self._claims.clear()
        self.resize(0)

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
        if self._linger_timer:
            self._linger_timer.cancel()
            self._linger_timer = None
        if self._closed:
            return []
        org, worker, capacity = self.org, self.worker, self._capacity
        messages: list[AnyWorkerMessage] = []
        if not self._joined:
            messages.append(
                Join(
                    org=org,
                    worker=worker,
                    agent=capacity.agent,
                    protocol=PROTOCOL,
                    pool=capacity.pool,
                    slots=capacity.slots,
                    render_slots=capacity.render_slots,
                )
            )
        if updates or claims or self._report_due:
            messages.append(
                Report(org=org, worker=worker, updates=updates, claims=claims, ready=self._ready())
            )
        if self._leaving:
            messages.append(Leave(org=org, worker=worker))
        elif self._heartbeat_due:
            messages.append(self._heartbeat())
        if updates:
            self.busy_at = monotonic()
        self._joined, self._closed = True, self._leaving
        self._heartbeat_due = self._report_due = False
        return messages

    def _wanted(self) -> int:
        return self.reserve.wanted(self.slots, self.in_slots.values())

    def _ready(self) -> int:
        wanted = self._wanted()
        return self.slots + wanted if wanted or self._has_free_slot else 0

    def _heartbeat(self) -> Heartbeat:
        return Heartbeat(
            org=self.org,
            worker=self.worker,
            agent=self._capacity.agent,
            slots=self._capacity.slots,
            render_slots=self._capacity.render_slots,
            holding=[*self.running, *self.ungranted, *self.reserve.runs],
            claims=list(self.ungranted),
        )
