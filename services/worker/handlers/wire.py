"""The messages between the worker and its handler processes: length-prefixed JSON."""

import re
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any, Generic, TypeVar

from msgspec import Raw, Struct, json

T = TypeVar("T")

# A request to the fork server is one of these bytes, with the new process's socket and the pipe
# for its output attached.
SYNC, ASYNC = b"s", b"a"
READ_BYTES = 1 << 16
# UTF-8 never has the byte FF, so it can begin and end the pieces that one call wrote.
_PIECE = re.compile(rb"\xff\0(\d{1,19}):([^\xff]*)\xff|(.[^\xff]*)", re.DOTALL)


class Call(Struct, array_like=True, gc=False):
    token: int
    handler: str
    params: Raw
    org: str
    job_id: str
    run_id: str
    attempt: int
    run_date: datetime
    run_date_end: datetime | None
    scheduled_for: datetime | None
    timezone: str | None
    full_refresh: bool
    run_params: dict[str, Any] | None
    inputs: dict[str, dict[str, Any]] | None
    # An OrgAccess, which only a handler that needs it decodes.
    access: Raw


class Answer(Struct, array_like=True, gc=False):
    token: int
    row_count: int | None = None
    error: str | None = None
    traceback: str | None = None
    output: dict[str, Any] | None = None


class Loaded(Struct, tag=True):
    """The modules are imported. For each handler, whether it is async."""

    handlers: dict[str, bool]


class LoadFailed(Struct, tag=True):
    reason: str


class Forked(Struct, tag=True):
    """Answers the oldest request for a process that has not been answered yet."""

    pid: int


class Exited(Struct, tag=True):
    """A negative `code` is the signal that ended it."""

    pid: int
    code: int


Notice = Loaded | LoadFailed | Forked | Exited
# A bare token cancels its call.
Request = Call | int


def frame(message: object) -> bytes:
    body = json.encode(message)
    return len(body).to_bytes(4) + body


def marked(token: int, data: bytes) -> bytes:
    return b"\xff\0%d:%b\xff" % (token, data.replace(b"\xff", b"\xfe"))


def unmarked(data: bytes) -> list[tuple[int | None, bytes]]:
    """Splits a pipe's bytes by the call that wrote them, in order. None stands for no mark."""
    return [
        (int(token) if token else None, b"".join([piece or bare for _, piece, bare in pieces]))
        for token, pieces in groupby(_PIECE.findall(data), itemgetter(0))
    ]


class Frames(Generic[T]):
    """Gathers a stream's bytes into messages."""

    def __init__(self, decoder: json.Decoder[T]) -> None:
        self._decoder = decoder
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[T]:
        buffer = self._buffer
        buffer += data
        messages = []
        while len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
            messages.append(self._decoder.decode(buffer[4:end]))
            del buffer[:end]
        return messages


REQUESTS: json.Decoder[list[Request]] = json.Decoder(list[Request])
ANSWERS = json.Decoder(list[Answer])
NOTICE: json.Decoder[Notice] = json.Decoder(Notice)
