"""Shares one total of slots among the orgs that have work, for `ontick worker --all-orgs`.

Each org with work gets an equal share, and what one cannot use goes to the others. If they are
more than the slots, they take turns. No run is ever stopped to make room.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from time import monotonic

from .session import OrgSession

# How long an org keeps its slot for further runs while other orgs wait for one.
_TURN_SECONDS = 0.1
# Slots that have brought no run for this long go to others: the org's scheduler may be down.
_PATIENCE_SECONDS = 1


@dataclass(slots=True)
class _Turn:
    # When the org was lent a slot, and when it was last sent a run. None until then.
    began_at: float | None = None
    served_at: float | None = None


class SlotSharing:
    def __init__(
        self,
        slots: int,
        sessions: Mapping[str, OrgSession],
        join: Callable[[str], OrgSession | None],
    ) -> None:
        """`join` adds a session for an org that has none, unless the worker is stopping."""
        self._slots, self._sessions, self._join = slots, sessions, join
        # How many runs each org has queued, as its scheduler last said.
        self._waiting: dict[str, int] = {}
        # The orgs that want slots, next in turn first.
        self._turns: dict[str, _Turn] = {}
        # The sessions that have been lent slots, or still have runs in them.
        self._borrowers: set[OrgSession] = set()
        self._changed = asyncio.Event()

    def has_waiting(self, org: str) -> bool:
        return org in self._waiting

    def note_orders(self, org: str, waiting: int | None, *, has_runs: bool) -> None:
        """Call it before the session is given the orders."""
        if waiting:
            self._waiting[org] = waiting
        elif waiting == 0:
            self._waiting.pop(org, None)
        if waiting or has_runs:
            turn = self._turns.setdefault(org, _Turn())
            if has_runs:
                turn.served_at = monotonic()
            elif (session := self._sessions.get(org)) and session.slots > len(session.in_slots):
                session.ask_for_runs()
        self._changed.set()

    def note_change(self) -> None:
        self._changed.set()

    def ask_again(self) -> None:
        """Gives another turn to the orgs whose last one brought no run."""
        for org in self._waiting:
            self._turns.setdefault(org, _Turn())
        self._changed.set()

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_TURN_SECONDS if self._turns else None):
                    await self._changed.wait()
            self._changed.clear()
            self._end_turns()
            self._lend(self._shares())

    def _need(self, org: str) -> int:
        session = self._sessions.get(org)
        held = len(session.in_slots) + len(session.reserve.runs) if session else 0
        return held + self._waiting.get(org, 0)

    def _end_turns(self) -> None:
        now, others_wait = monotonic(), len(self._turns) > self._slots
        for session in self._borrowers:
            org = session.org
            turn = self._turns.get(org)
            if turn is None or turn.began_at is None:
                continue
            idle = not (session.in_slots or session.reserve.runs)
            unserved_for = now - max(turn.began_at, turn.served_at or 0)
            if idle and (org not in self._waiting or unserved_for > _PATIENCE_SECONDS):
                del self._turns[org]
            elif others_wait and turn.served_at and now - turn.began_at > _TURN_SECONDS:
                del self._turns[org]
                self._turns[org] = _Turn()

    def _shares(self) -> dict[str, int]:
        while True:
            needs = {org: self._need(org) for org in islice(self._turns, self._slots)}
            finished = [org for org, need in needs.items() if not need]
            if not finished:
                break
            for org in finished:
                del self._turns[org]
        shares, left = dict.fromkeys(needs, 0), self._slots
        for served, org in enumerate(sorted(needs, key=needs.__getitem__)):
            shares[org] = min(needs[org], left // (len(needs) - served))
            left -= shares[org]
        return shares

    def _lend(self, shares: dict[str, int]) -> None:
        # While nobody needs them, slots stay where they are: a run's follower may be on its way.
        if not shares:
            return
        free = self._slots
        for session in list(self._borrowers):
            if session.slots > (share := shares.get(session.org, 0)):
                session.resize(share)
            if used := _used(session):
                free -= used
            else:
                self._borrowers.remove(session)
        # The orgs with the fewest slots are first to get one that has come free.
        for org in sorted(shares, key=lambda org: _used(self._sessions.get(org))):
            used = _used(self._sessions.get(org))
            slots = min(shares[org], used + free)
            borrower = (self._sessions.get(org) or self._join(org)) if slots else None
            if borrower is None:
                continue
            turn = self._turns[org]
            if slots > borrower.slots or turn.began_at is None:
                turn.began_at = turn.began_at or monotonic()
                self._borrowers.add(borrower)
                borrower.resize(slots)
                free -= max(0, borrower.slots - used)
                if borrower.slots:
                    borrower.ask_for_runs()


def _used(session: OrgSession | None) -> int:
    return max(session.slots, len(session.in_slots)) if session else 0
