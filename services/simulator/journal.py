"""Everything that the core wrote in a simulation."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from ...events import events as e
from ...events.log import AnyEntry, Decision
from ...events.records import Notification, Result, RunStatus, Skip
from ..scheduler.core.output import Output


class Uptime(Struct):
    org: str
    agent: str
    started_at: datetime
    stopped_at: datetime | None = None


class Journal:
    def __init__(self) -> None:
        # The records of the events topic.
        self.entries: list[AnyEntry] = []
        self.statuses: list[RunStatus] = []
        self.results: list[Result] = []
        self.skips: list[Skip] = []
        self.notifications: list[Notification] = []

    def add(self, out: Output) -> None:
        self.entries += out.entries
        self.statuses += out.statuses
        for record in out.announcements():
            if isinstance(record, Result):
                self.results.append(record)
            elif isinstance(record, Skip):
                self.skips.append(record)
            elif isinstance(record, Notification):
                self.notifications.append(record)

    @property
    def runs(self) -> list[RunStatus]:
        """Each run's last record, in order of creation."""
        return list({record.run_id: record for record in self.statuses}.values())

    @property
    def agent_uptime(self) -> list[Uptime]:
        spans: list[Uptime] = []
        running: dict[tuple[str, str], Uptime] = {}
        for decision, event in self.events():
            if isinstance(event, e.AgentStateChanged):
                key = decision.org, event.agent_id
                if event.state == "running":
                    running[key] = Uptime(*key, decision.at)
                    spans.append(running[key])
                elif key in running:
                    running.pop(key).stopped_at = decision.at
        return spans

    def events(self) -> Iterator[tuple[Decision, e.AnyEvent]]:
        for entry in self.entries:
            if isinstance(entry, Decision):
                for event in entry.events:
                    yield entry, event
