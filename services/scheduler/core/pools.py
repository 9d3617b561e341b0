"""The workers that serve every org of a partition.

They belong to no org, so no event names them. Each transaction's position lists them instead.
"""

from collections.abc import Iterable
from datetime import datetime

from ....events.log import Pool
from ....events.times import EPOCH
from ....events.work import PoolHeartbeat


class Pools:
    def __init__(self, listed: tuple[Pool, ...] = ()) -> None:
        self.listed = listed
        self._last_heartbeat: dict[str, datetime] = {}

    def of(self, agent_id: str) -> list[Pool]:
        return [pool for pool in self.listed if pool.agent == agent_id]

    def note(self, message: PoolHeartbeat, now: datetime) -> list[Pool]:
        """Returns the pools that came or went."""
        known = [pool for pool in self.listed if pool.name == message.pool]
        if not message.slots:
            return self._remove(known)
        self._last_heartbeat[message.pool] = now
        if known:
            return []
        pool = Pool(
            message.pool, message.agent, message.slots, message.render_slots, message.protocol, now
        )
        self.listed += (pool,)
        return [pool]

    def remove_silent(self, since: datetime) -> list[Pool]:
        heard = self._last_heartbeat
        return self._remove(pool for pool in self.listed if heard.get(pool.name, EPOCH) <= since)

    def _remove(self, pools: Iterable[Pool]) -> list[Pool]:
        gone = list(pools)
        for pool in gone:
            self._last_heartbeat.pop(pool.name, None)
            self.listed = tuple(other for other in self.listed if other is not pool)
        return gone
