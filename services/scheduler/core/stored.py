"""Reads the few fields of a stored definition that the policy does not hold.

What is stored was accepted once, perhaps by a later release, so it is never validated again.
"""

from typing import Any

from msgspec import Struct, json

from .state import Job


class StoredFields(Struct, frozen=True):
    name: str | None = None
    agent: str | None = None
    notify: str | list[str] | None = None
    refresh: str = "full"
    params: dict[str, Any] = {}

    @property
    def addresses(self) -> list[str]:
        return [self.notify] if isinstance(self.notify, str) else self.notify or []


_DECODER = json.Decoder(StoredFields)


def fields_of(job: Job) -> StoredFields:
    return _DECODER.decode(job.definition)
