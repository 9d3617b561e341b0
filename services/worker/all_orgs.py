"""A pool: a worker that serves every org, and joins each only while that org has work.

It tells each partition that it is there, and a partition's scheduler tells it which orgs have runs
waiting. So an idle org costs it nothing.
"""

import logging
from collections.abc import Coroutine
from dataclasses import replace
from time import monotonic
from typing import Any

from ...events.work import PROTOCOL, PoolHeartbeat
from ...infra.runtime import Lifecycle
from ...infra.settings import Settings
from ...infra.topics import Topics
from .order_reader import ReceivedOrders
from .runner import Runner
from .service import WorkerOptions, WorkerService
from .session import OrgSession
from .sharing import SlotSharing

log = logging.getLogger(__name__)

LEAVE_AFTER_IDLE_SECONDS = 15


class AllOrgsService(WorkerService):
    def __init__(
        self,
        settings: Settings,
        topics: Topics,
        options: WorkerOptions,
        runner: Runner,
        life: Lifecycle,
    ) -> None:
        super().__init__(settings, topics, options, runner, life)
        self._sharing = SlotSharing(options.slots, self._sessions, self._join)

    def _partitions(self) -> set[int]:
        return set(range(self._topics.partitions))

    def _loops(self) -> list[Coroutine[Any, Any, None]]:
        return [*super()._loops(), self._sharing.run()]

    def _begin(self) -> None:
        for org in list(self._sessions):
            self._dismiss(org)
        # If orders were missed, a new name makes every scheduler say again what is waiting.
        name = self._new_id() if self._capacity.pool else self._name
        self._capacity = replace(self._capacity, pool=name)
        self._announce()
        self._log_ready("all")

    def _announce(self) -> None:
        capacity = self._capacity
        if capacity.pool is None:
            return
        heartbeat = PoolHeartbeat(
            pool=capacity.pool,
            agent=capacity.agent,
            slots=0 if self._life.stopping.is_set() else capacity.slots,
            render_slots=capacity.render_slots,
            protocol=PROTOCOL,
        )
        for writer in self._writers.values():
            writer.announce(heartbeat)

    def _join(self, org: str) -> OrgSession | None:
        # An id is never used twice, so that an order for an org's earlier session is ignored.
        return self._open_session(org, self._new_id())

    def _wake(self, session: OrgSession) -> None:
        super()._wake(session)
        self._sharing.note_change()

    def _apply(self, batch: list[ReceivedOrders]) -> None:
        for orders in batch:
            waiting = 0 if orders.dismissed == "retired" else orders.waiting
            self._sharing.note_orders(orders.org, waiting, has_runs=bool(orders.assign))
        super()._apply(batch)

    def _follow_dismissal(self, org: str, *, lost: bool) -> None:
        """The org is joined again when it next has a turn."""
        self._dismiss(org)

    def _beat(self) -> None:
        idle_before = monotonic() - LEAVE_AFTER_IDLE_SECONDS
        for org, session in list(self._sessions.items()):
            is_busy = session.running or session.reserve.runs or self._sharing.has_waiting(org)
            if not is_busy and session.busy_at < idle_before:
                self._sessions.pop(org).leave()
        super()._beat()
        self._announce()
        self._sharing.ask_again()

    async def _drain(self) -> None:
        self._announce()
        await super()._drain()
