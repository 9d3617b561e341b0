"""What users write handlers with: `@ontick.task` and `ontick.RunContext`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from .handlers.access import access_of


@dataclass(frozen=True, slots=True, kw_only=True)
class RunContext:
    """One attempt of a task job. A retry has the same `run_id` and the next `attempt`."""

    run_id: str
    job_id: str
    run_date: datetime
    run_date_end: datetime | None = None
    scheduled_for: datetime | None = None
    params: dict[str, Any] = field(default_factory=dict)
    org: str = "default"
    attempt: int = 1
    full_refresh: bool = False
    # The outputs of the runs before this one, by their jobs' ids.
    inputs: dict[str, dict[str, Any]] = field(default_factory=dict)

    def secret(self, name: str) -> str:
        """One of the worker's `[secrets]`. Raises OntickError if this org has none of that name."""
        return access_of(self.run_id, self.attempt).secrets.get(name)

    def connect(self, name: str = "default") -> Any:
        """The driver's own connection to one of the worker's `[connections]`, in autocommit.

        It is closed when the attempt ends. Raises OntickError if it cannot be opened.
        """
        return access_of(self.run_id, self.attempt).connect(name)


_Returned = int | dict[str, Any] | None
Handler = Callable[[RunContext], Awaitable[_Returned] | _Returned]
_HandlerT = TypeVar("_HandlerT", bound=Handler)

HANDLERS: dict[str, Handler] = {}


def task(name: str) -> Callable[[_HandlerT], _HandlerT]:
    """Registers a function, sync or async, for the jobs whose `handler` is `name`.

    It is given a RunContext, and returns a row count, a dict as the run's output, or None. Raising
    fails the run.
    """
    if not isinstance(name, str) or not name.strip():
        raise TypeError('a task needs a name: write @ontick.task("name")')

    def register(handler: _HandlerT) -> _HandlerT:
        earlier = HANDLERS.get(name)
        # A module that is reloaded registers the same function again, which is no conflict.
        if earlier is not None and _qualified_name(earlier) != _qualified_name(handler):
            raise ValueError(
                f"the task {name!r} is already registered, as {_qualified_name(earlier)}"
            )
        HANDLERS[name] = handler
        return handler

    return register


def _qualified_name(handler: Handler) -> str:
    return f"{handler.__module__}.{getattr(handler, '__qualname__', repr(handler))}"
