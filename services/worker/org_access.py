"""Each org's secrets and connections, read afresh often enough that a changed file takes effect."""

from time import monotonic
from typing import NamedTuple

from msgspec import Raw, json
from pydantic import SecretStr

from ...infra.settings import Settings
from .handlers.access import OrgAccess
from .secret_sources import read_secrets
from .secret_values import Secrets

_FRESH_SECONDS = 1


class AccessReading(NamedTuple):
    secrets: Secrets
    # An OrgAccess, encoded once for all the calls that get it.
    for_handlers: Raw
    read_at: float


class AccessCache:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._readings: dict[str, AccessReading] = {}

    def of(self, org: str) -> AccessReading:
        reading = self._readings.get(org)
        if reading is None or monotonic() - reading.read_at > _FRESH_SECONDS:
            reading = self._readings[org] = self._read(org)
        return reading

    def _read(self, org: str) -> AccessReading:
        settings, secrets = self._settings, read_secrets(self._settings, org)
        own = settings.orgs[org].connections if org in settings.orgs else {}
        connections = {
            name: found.model_dump(exclude_unset=True)
            for name in {"default", *settings.connections, *own}
            if (found := settings.connection(org, name))
        }
        access = OrgAccess(secrets, connections, str(settings.base_dir))
        return AccessReading(secrets, Raw(json.encode(access, enc_hook=_revealed)), monotonic())


def _revealed(value: object) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)
