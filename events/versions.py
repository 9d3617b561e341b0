"""Reads a record that another release of ontick may have written.

An older record is upcast, one version at a time. A newer one is never half understood: the reader
raises NewerFormat, and leaves the record to a process that knows it.
"""

from collections.abc import Callable, Mapping
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin

from msgspec import Struct, ValidationError, defstruct, json, structs

Record = TypeVar("Record")
PublicRecord = TypeVar("PublicRecord", bound=Struct)
# By version: a function that changes a JSON object of that version, in place, into the next
# version's. A version that was followed only by additions with defaults needs none.
Upcasts = Mapping[int, Callable[[dict[str, Any]], None]]

# How msgspec begins its message for an unknown type, an unknown kind and an unknown field.
_UNKNOWN = ("Invalid value", "Invalid enum value", "Object contains unknown field")


class NewerFormat(Exception):
    """A newer release wrote the record. It is not a ValueError, so it never passes for garbage."""


class _Versioned(Struct):
    v: int = 1


class RecordReader(Generic[Record]):
    """Reads the JSON records of one topic, whose `v` this release knows up to `version`."""

    def __init__(
        self, decoder: json.Decoder[Record], version: int = 1, upcasts: Upcasts | None = None
    ) -> None:
        self._decoder, self._version, self._upcasts = decoder, version, upcasts or {}

    def read(self, value: bytes) -> Record:
        """Raises NewerFormat, or ValueError if no release could have written the record."""
        if self._upcasts:
            value = upcast(value, self._checked_version(value), self._upcasts)
        try:
            record = self._decoder.decode(value)
        except ValidationError as error:
            self._checked_version(value)
            if str(error).startswith(_UNKNOWN):
                raise NewerFormat(f"a newer ontick wrote it ({str(error)[:200]})") from None
            raise
        self._check(record.v)  # type: ignore[attr-defined]
        return record

    def _checked_version(self, value: bytes) -> int:
        version = json.decode(value, type=_Versioned).v
        self._check(version)
        return version

    def _check(self, version: int) -> None:
        if version > self._version:
            raise NewerFormat(
                f"a newer ontick wrote it in format {version}, and this one reads up to "
                f"format {self._version}"
            )


def tolerant_decoder(record_type: type[PublicRecord]) -> Callable[[bytes], PublicRecord]:
    """For a reader that only passes records on: it keeps a kind or a reason that it does not know.

    Fields that it does not know are left out.
    """
    choices: list[Any] = [
        (field.name, str | None, None if field.required else field.default)
        for field in structs.fields(record_type)
        if _is_choice(field.type)
    ]
    exact = json.Decoder(record_type)
    loose = json.Decoder(defstruct("Loose", choices, bases=(record_type,), kw_only=True))

    def decode(value: bytes) -> PublicRecord:
        try:
            return exact.decode(value)
        except ValidationError:
            return record_type(**structs.asdict(loose.decode(value)))

    return decode


def _is_choice(annotation: Any) -> bool:
    origins: list[Any] = [get_origin(each) for each in (annotation, *get_args(annotation))]
    return Literal in origins


def upcast(value: bytes, version: int, upcasts: Upcasts) -> bytes:
    """A JSON object that was written in `version`, as the newest version would have it."""
    steps = [upcasts[each] for each in sorted(upcasts) if each >= version]
    if not steps:
        return value
    document = json.decode(value)
    for step in steps:
        step(document)
    return json.encode(document)
