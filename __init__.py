"""ontick: an event-sourced scheduler for data work."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .infra.errors import OntickError, Unreachable
    from .infra.settings import Settings
    from .services.client import Client, NoAnswer
    from .services.worker.tasks import RunContext, task

__all__ = ["Client", "NoAnswer", "OntickError", "RunContext", "Settings", "Unreachable", "task"]

# Loaded on first use, so that `ontick --help` does not pay for Kafka's client.
_HOMES = {
    "Client": ".services.client",
    "NoAnswer": ".services.client",
    "OntickError": ".infra.errors",
    "RunContext": ".services.worker.tasks",
    "Settings": ".infra.settings",
    "Unreachable": ".infra.errors",
    "task": ".services.worker.tasks",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
