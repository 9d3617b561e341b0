"""What the worker hands to a job kind, and what it expects back.

A kind is a blocking function `execute(execution) -> Outcome`, called on a thread of its own.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Protocol, TypeVar

from ...events.dbt import DbtResult
from ...events.jobs import BaseJob
from ...events.quality import QualityReport
from ...events.work import Assignment
from ...infra.settings import Settings
from .attempt_log import AttemptLog
from .secret_values import Secrets

JobT = TypeVar("JobT", bound=BaseJob, covariant=True)


class Stopped(Exception):
    """The attempt gave up because it was told to."""


class RunFailed(Exception):
    """The attempt failed. The message becomes the run's `error`, with known secrets masked."""

    def __init__(
        self,
        message: str,
        *,
        code: Literal["execution", "delivery"] = "execution",
        quality: QualityReport | None = None,
        in_doubt: bool = False,
        dbt_results: tuple[DbtResult, ...] = (),
    ) -> None:
        super().__init__(message)
        self.code = code
        self.quality = quality
        self.in_doubt = in_doubt
        self.dbt_results = dbt_results


class NoFile(Exception):
    """The file for the run's date has not arrived. The message names it."""


class StopSignal:
    """Carries a stop order from the worker's loop to the thread that does the work."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._lock = threading.Lock()
        self._interrupts: list[Callable[[], object]] = []

    @property
    def requested(self) -> bool:
        return self._event.is_set()

    def request(self) -> None:
        """May block, so it must not be called on the event loop.

        Call it until the run ends, since an interrupt that arrives between two queries is lost.
        """
        self._event.set()
        with self._lock:
            for interrupt in self._interrupts:
                interrupt()

    def check(self) -> None:
        if self.requested:
            raise Stopped

    def sleep(self, seconds: float) -> None:
        self._event.wait(seconds)
        self.check()

    @contextmanager
    def interrupting(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Within the block, a stop order calls `interrupt` from another thread."""
        with self._lock:
            self._interrupts.append(interrupt)
        try:
            self.check()
            yield
        finally:
            with self._lock:
                self._interrupts.remove(interrupt)


@dataclass(frozen=True)
class Execution(Generic[JobT]):
    org: str
    job: JobT
    assignment: Assignment
    settings: Settings
    stop: StopSignal = field(default_factory=StopSignal)
    secrets: Secrets = field(default_factory=Secrets)
    log: AttemptLog = field(default_factory=AttemptLog)

    @property
    def params(self) -> dict[str, Any]:
        """The run's own parameters, laid over its job's."""
        return self.job.params | (self.assignment.params or {})


class PendingDelivery(Protocol):
    """A finished report that waits for a delivery slot."""

    def deliver(self) -> None:
        """Blocks until the report has arrived. Raises RunFailed or Stopped."""

    def discard(self) -> None:
        """Frees the report's file. It is always called, whether or not the report was delivered."""


@dataclass(frozen=True)
class Outcome:
    row_count: int | None = None
    note: str | None = None
    value: str | None = None
    quality: QualityReport | None = None
    delivery: PendingDelivery | None = None
    fingerprint: str | None = None
    output: dict[str, Any] | None = None
    dbt_results: tuple[DbtResult, ...] = ()
