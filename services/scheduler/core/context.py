"""One org at one instant: what every decision reads from, and emits its events into."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

from ....events.events import AnyEvent, RunWaiting
from ....events.times import EPOCH, MILLISECOND
from .agenda import Agenda, Wait
from .evolve import evolve
from .output import Output
from .pools import Pools
from .state import Org, Run


@dataclass(slots=True)
class Context:
    org: Org
    agenda: Agenda
    out: Output
    now: datetime
    # The scheduler has restarted or missed time, and has had no tick since. So it cannot tell
    # which workers are alive, and starts nothing.
    heartbeats_unknown: bool
    # Until then, no worker or agent is blamed for its silence.
    grace_until: datetime
    pools: Pools
    # False while deciding the command that would create the org.
    org_existed: bool = True
    events: list[AnyEvent] = field(default_factory=list)
    # The command being handled, and the runs that it has made or canceled.
    command_id: str | None = None
    run_ids: list[str] = field(default_factory=list)

    @property
    def id_prefix(self) -> str:
        """What the ids made at this instant begin with. Each ends with one of the org's counters.

        A counter alone would repeat after a restore from an older backup, so the time is in it.
        """
        return _id_prefix(self.org.id, self.now)

    def emit(self, event: AnyEvent) -> None:
        """The state changes at once, so each decision sees the ones before it."""
        self.events.append(event)
        record = evolve(self.org, event, self.now)
        if record is not None:
            self.out.statuses.append(record.__copy__())  # type: ignore[attr-defined]

    def publish_wait(self, run: Run, wait: Wait) -> None:
        """Publishes what the run waits for, unless that is what it already shows."""
        if not shows(run, wait):
            self.emit(RunWaiting(run.record.run_id, *wait))

    def order_stop(self, run: Run) -> None:
        if run.worker is not None:
            record = run.record
            self.out.stop(self.org.id, record.agent, run.worker, (record.run_id, record.attempt))


def shows(run: Run, wait: Wait | None) -> bool:
    record = run.record
    return (record.wait_reason, record.wait_message, record.resumes_at) == wait


@lru_cache(maxsize=256)
def _id_prefix(org: str, now: datetime) -> str:
    return f"{org}-{(now - EPOCH) // MILLISECOND:x}"
