"""One org at one instant: what every decision reads from, and emits its events into."""

from dataclasses import dataclass, field
from datetime import datetime

from ....events.events import AnyEvent, RunWaiting
from .agenda import Agenda, Wait
from .evolve import APPLY
from .output import Output
from .state import Org, Run


@dataclass(slots=True)
class Step:
    org: Org
    agenda: Agenda
    out: Output
    now: datetime
    # The scheduler has missed time, and has had no tick since.
    blind: bool
    # Until then, no worker or agent is blamed for its silence.
    grace_until: datetime
    events: list[AnyEvent] = field(default_factory=list)
    # The command being handled, and the runs that it has made or canceled.
    command_id: str | None = None
    run_ids: list[str] = field(default_factory=list)

    def emit(self, event: AnyEvent) -> None:
        """The state changes at once, so each decision sees the ones before it."""
        self.events.append(event)
        record = APPLY[type(event)](self.org, event, self.now)
        if record is not None:
            self.out.statuses.append(record.__copy__())  # type: ignore[attr-defined]

    def tell(self, run: Run, wait: Wait) -> None:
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


class Fault(Exception):
    """The core raised while deciding for this org, so the state in memory cannot be trusted."""

    def __init__(self, cause: Exception, org: str, job_id: str | None = None) -> None:
        super().__init__(f"{type(cause).__name__}: {cause}"[:500])
        self.org = org
        self.job_id = job_id
        # It came from the input's own decision, not from settling after it.
        self.in_input = False
