"""Keeps a small query's session for a moment, because signing in costs far more than such a query.

`DISCARD ALL` leaves a few things as they were: the names of custom settings, loaded libraries,
`temp_buffers` once it has been used, and the role's defaults as they were at sign-in. So only
plain queries give or take a session, and any other run gets a new one.
"""

import threading
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from .driver import Connection

IDLE_SECONDS = 0.5
# A changed password or role must take effect even while queries keep coming.
MAX_AGE_SECONDS = 5.0


class Owner(NamedTuple):
    """A session goes only to another run with the same three."""

    org: str
    connection_name: str
    url: str


@dataclass(eq=False)
class PostgresSession:
    owner: Owner
    connection: Connection
    # None until the server has been asked.
    is_pooled: bool | None = None
    checks_the_client: bool = False
    opened_at: float = field(default_factory=time.monotonic)
    idle_since: float = 0


class IdleSessions:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # The one that has been idle longest comes first.
        self._sessions: list[PostgresSession] = []
        self._outdated_at: dict[str, float] = {}
        self._closer: threading.Thread | None = None

    def take(self, owner: Owner) -> PostgresSession | None:
        with self._lock:
            oldest = max(time.monotonic() - MAX_AGE_SECONDS, self._outdated_at.get(owner.url, 0))
            for session in reversed(self._sessions):
                if session.owner == owner and session.opened_at > oldest:
                    self._sessions.remove(session)
                    return session
        return None

    def keep(self, session: PostgresSession) -> None:
        with self._lock:
            session.idle_since = time.monotonic()
            self._sessions.append(session)
            if self._closer is None:
                self._closer = threading.Thread(target=self._close_in_time, daemon=True)
                self._closer.start()

    def make_room(self, url: str) -> None:
        """Call it before connecting, so that there are never more sessions than runs once needed.

        One with the same URL goes first, because it counts against the same role's limit.
        """
        with self._lock:
            if self._sessions:
                session = min(self._sessions, key=lambda each: each.owner.url != url)
                self._sessions.remove(session)
                session.connection.close()

    def outdate(self, url: str) -> None:
        """No session that is open now is given out again."""
        self._outdated_at[url] = time.monotonic()

    def _close_in_time(self) -> None:
        while True:
            with self._lock:
                expiry = time.monotonic() - IDLE_SECONDS
                while self._sessions and self._sessions[0].idle_since <= expiry:
                    self._sessions.pop(0).connection.close()
                if not self._sessions:
                    self._closer = None
                    return
                seconds = self._sessions[0].idle_since - expiry
            time.sleep(seconds)
