"""Inside a handler process: the secrets and connections of each attempt that is running there."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct, json

from ....infra.errors import OntickError
from ..secret_values import Secrets


class OrgAccess(Struct):
    """What the worker's settings give to one org's handlers."""

    secrets: Secrets
    # The settings of each connection, with their passwords.
    connections: dict[str, dict[str, Any]]
    base_dir: str


class AttemptAccess:
    def __init__(self, encoded: Raw, zone: str | None) -> None:
        self._encoded, self._zone = encoded, zone
        self._opened: ExitStack | None = None

    @cached_property
    def _org(self) -> OrgAccess:
        return json.decode(self._encoded, type=OrgAccess)

    @property
    def secrets(self) -> Secrets:
        return self._org.secrets

    def connect(self, name: str) -> Any:
        # These are imported here, so that only handlers which connect pay for them.
        from ....infra.settings import Connection
        from ..databases.connections import adapter_for
        from ..execution import RunFailed

        given = self._org.connections.get(name)
        connection = None if given is None else Connection.model_validate(given)
        self._opened = self._opened or ExitStack()
        try:
            adapter = adapter_for(self.secrets.org, name, connection)
            opening = adapter.connect_driver(name, connection, Path(self._org.base_dir), self._zone)
            return self._opened.enter_context(opening)
        except RunFailed as error:
            raise OntickError(str(error)) from None

    def close(self) -> None:
        if self._opened:
            self._opened.close()


# By run id and attempt. They are kept apart from RunContext, which users copy, print and pickle.
RUNNING: dict[tuple[str, int], AttemptAccess] = {}


def access_of(run_id: str, attempt: int) -> AttemptAccess:
    if (run_id, attempt) not in RUNNING:
        raise OntickError("Secrets and connections are only for a run that a worker is running")
    return RUNNING[run_id, attempt]
