"""What users write handlers with: `@ontick.task` and `ontick.RunContext`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar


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


Handler = Callable[[RunContext], Awaitable[int | None] | int | None]
_HandlerT = TypeVar("_HandlerT", bound=Handler)

HANDLERS: dict[str, Handler] = {}


def task(name: str) -> Callable[[_HandlerT], _HandlerT]:
    """Registers a function, sync or async, for the jobs whose `handler` is `name`.

    It is given a RunContext, and returns a row count or None. Raising fails the run.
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
