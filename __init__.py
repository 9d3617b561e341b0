"""ontick: an event-sourced scheduler for data work."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .services.client import Client
    from .services.worker.tasks import RunContext, task

__all__ = ["Client", "RunContext", "task"]

# Loaded on first use, so that `ontick --help` does not pay for Kafka's client.
_HOMES = {
    "Client": ".services.client",
    "RunContext": ".services.worker.tasks",
    "task": ".services.worker.tasks",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
