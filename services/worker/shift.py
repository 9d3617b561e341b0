"""One org's side of the protocol, from a worker's joining until it leaves or is dismissed.

No I/O: orders go in, and the messages to send come out.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ...events.work import (
    AnyWorkerMessage,
    Assignment,
    Attempt,
    Heartbeat,
    Join,
    Leave,
    Orders,
    Report,
    Update,
)
from .runner import Runner, Running

_STAGES = ("delivery_queued", "delivering")


@dataclass(frozen=True)
class Offer:
    agent: str
    slots: int
    render_slots: int


class Shift:
    def __init__(
        self, org: str, worker: str, offer: Offer, runner: Runner, wake: Callable[["Shift"], None]
    ) -> None:
        """`wake` is called whenever there is something to send."""
        self.org = org
        self.worker = worker
        self.ungranted: dict[Attempt, Assignment] = {}
        self.running: dict[Attempt, Running] = {}
        self._offer = offer
        self._runner = runner
        self._wake = wake
        self._updates: list[Update] = []
        self._claims: list[Attempt] = []
        # Attempts that the worker stopped of its own accord: its leaving fails them as lost.
        self._abandoned: set[Attempt] = set()
        self._joined = self._beat_due = self._leaving = self._over = False
        self._taking_work = True
        wake(self)

    @property
    def has_updates(self) -> bool:
        return bool(self._updates) and not self._over

    def obey(self, orders: Orders) -> None:
        ungranted, running = self.ungranted, self.running
        for attempt in orders.stop:
            ungranted.pop(attempt, None)
            self._abandoned.discard(attempt)
            if attempt in running:
                running[attempt].stop()
        if not self._taking_work:
            return
        for assignment in orders.assign:
            attempt = (assignment.run_id, assignment.attempt)
            if attempt not in running:
                ungranted[attempt] = assignment
                self._claims.append(attempt)
        stopped = set(orders.stop)
        start, report = self._runner.start, self.report
        for attempt in orders.grant:
            # A grant takes the assignment away, so a second grant starts nothing.
            if work := ungranted.pop(attempt, None):
                started = start(self.org, work, report)
                if isinstance(started, Update):
                    self._updates.append(started)
                else:
                    running[attempt] = started
            elif attempt in stopped and attempt not in running:
                self._updates.append(Update(*attempt, "stopped"))
        if self._updates or self._claims:
            self._wake(self)

    def report(self, update: Update) -> None:
        if update.status not in _STAGES:
            attempt = (update.run_id, update.attempt)
            del self.running[attempt]
            if update.status == "stopped" and attempt in self._abandoned:
                return
        if not self._updates:
            self._wake(self)
        self._updates.append(update)

    def beat(self) -> None:
        self._beat_due = True
        self._wake(self)

    def drain(self) -> None:
        self._offer = Offer(self._offer.agent, 0, 0)
        self.beat()

    def abandon(self) -> None:
        """Stops every run, and starts no more."""
        self._taking_work = False
        self.ungranted.clear()
        self._claims.clear()
        self._abandoned.update(self.running)
        for run in list(self.running.values()):
            run.stop()

    def dismiss(self) -> None:
        """The scheduler has written this worker off, so nothing more is worth saying."""
        self._over = True
        self.abandon()

    def leave(self) -> None:
        self.abandon()
        self._leaving = True
        self._wake(self)

    def take_messages(self) -> list[AnyWorkerMessage]:
        """They must reach the topic in this order, and before any that are taken later."""
        updates, claims, self._updates, self._claims = self._updates, self._claims, [], []
        if self._over:
            return []
        org, worker, offer = self.org, self.worker, vars(self._offer)
        messages: list[AnyWorkerMessage] = []
        if not self._joined:
            messages.append(Join(org=org, worker=worker, **offer))
        if updates or claims:
            messages.append(Report(org=org, worker=worker, updates=updates, claims=claims))
        if self._leaving:
            messages.append(Leave(org=org, worker=worker))
        elif self._beat_due:
            waiting = list(self.ungranted)
            holding = [*self.running, *waiting]
            messages.append(
                Heartbeat(org=org, worker=worker, holding=holding, claims=waiting, **offer)
            )
        self._joined, self._beat_due, self._over = True, False, self._leaving
        return messages
