"""Reads a record of the commands topic, whatever it holds, as one of the scheduler's inputs."""

from codecs import BOM_UTF8
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import msgspec
from pydantic import ValidationError

from .commands import COMMAND_TYPES, UserCommand
from .fields import ID
from .graph import MAX_STEPS
from .json_limits import MAX_DEPTH, has_nul, is_deeper
from .mistakes import Mistake, mistakes, nearest
from .records import RejectionCode
from .work import WORKER_MESSAGE, AnyWorkerMessage, PoolHeartbeat, clip

MAX_COMMAND_BYTES = 256 * 1024
# A list of steps does not count towards that limit, so that the most steps fit even if each has
# the longest id, with its quotes, a comma and a space.
MAX_BYTES_WITH_STEPS = MAX_COMMAND_BYTES + MAX_STEPS * (128 + 4)
MAX_WORKER_MESSAGE_BYTES = 4 * 1024 * 1024


class Rejection(Exception):
    """A command that does nothing, and why."""

    def __init__(self, code: RejectionCode, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.field = field


@dataclass(slots=True)
class Request:
    """A user's command. Even one that is malformed has enough here to be answered."""

    org: str
    type: str
    actor: str
    command_id: str | None
    job_id: str | None
    meta: Any
    digest: int
    command: UserCommand | Rejection
    # A job.put's job, as the user gave it.
    definition: bytes = b""


@dataclass(frozen=True, slots=True)
class Tick:
    pass


@dataclass(frozen=True, slots=True)
class ResetClock:
    pass


@dataclass(frozen=True, slots=True)
class Unreadable:
    reason: str


Input = Request | AnyWorkerMessage | PoolHeartbeat | Tick | ResetClock

TICK_RECORD = b'{"v":1,"type":"clock.tick"}'
RESET_RECORD = b'{"v":1,"type":"clock.reset"}'
_CLOCK_TYPES = ("clock.tick", "clock.reset")


class _Envelope(msgspec.Struct):
    """Decoding to this skips the body, however big it is."""

    type: str
    org: Any = "default"
    actor: Any = None
    command_id: Any = None


_ENVELOPE = msgspec.json.Decoder(_Envelope)


def read(value: bytes | None) -> Input | Unreadable:
    if value == TICK_RECORD:
        return Tick()
    if not value:
        return Unreadable("the record is empty")
    value = value.removeprefix(BOM_UTF8)
    try:
        head = _ENVELOPE.decode(value)
        if head.type.startswith("worker."):
            if len(value) > MAX_WORKER_MESSAGE_BYTES:
                return Unreadable("a worker's message is limited to 4 MiB")
            return WORKER_MESSAGE.decode(value)
        if head.type in _CLOCK_TYPES:
            return Tick() if head.type == "clock.tick" else ResetClock()
        return _request(head, value)
    except RecursionError:
        return Unreadable(f"JSON is limited to {MAX_DEPTH} levels deep")
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        return Unreadable(clip(f"not a JSON command: {error}", 500))


def type_of(value: bytes | None) -> str | None:
    head = _head(value)
    return head.type if head else None


def command_org(value: bytes | None) -> str | None:
    """The org of a user's command, at a fraction of the cost of `read`. None for other records."""
    head = _head(value)
    if head is None or head.type.startswith("worker.") or head.type in _CLOCK_TYPES:
        return None
    return _org_of(head)


def _head(value: bytes | None) -> _Envelope | None:
    try:
        return _ENVELOPE.decode((value or b"").removeprefix(BOM_UTF8))
    except (RecursionError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def _org_of(head: _Envelope) -> str:
    """A command whose org is no id is answered in the default org."""
    return head.org if isinstance(head.org, str) and ID.fullmatch(head.org) else "default"


def validate(body: dict[str, Any]) -> UserCommand | list[Mistake]:
    """The command that a body spells, or every mistake in its form."""
    kind = str(body.get("type"))
    model = COMMAND_TYPES.get(kind)
    if model is None:
        return [Mistake(("type",), f"{kind[:60]!r} is unknown; {nearest(kind, [*COMMAND_TYPES])}")]
    try:
        return model.model_validate(body)
    except ValidationError as error:
        return mistakes(error, model)


def _request(head: _Envelope, value: bytes) -> Request:
    body: dict[str, Any] = {}
    command: UserCommand | Rejection
    try:
        body = _bounded(value)
        command = _command(body)
    except Rejection as rejection:
        command = rejection.with_traceback(None)
    except (RecursionError, msgspec.DecodeError, UnicodeDecodeError):
        raise
    except Exception as error:
        # A bug in validation must not leave the sender with no answer.
        command = Rejection("internal", clip(f"the scheduler failed to read this ({error!r})", 500))
    job = body.get("job")
    request = Request(
        org=_org_of(head),
        type=clip(head.type, 256),
        actor=_text(head.actor) or "admin",
        command_id=_text(head.command_id),
        job_id=_text(job.get("id") if isinstance(job, dict) else body.get("job_id")),
        meta=body.get("meta"),
        digest=0,
        command=command,
        definition=b"" if job is None else msgspec.json.encode(job),
    )
    if request.command_id is not None:
        whole = body | {"v": 1, "org": request.org, "actor": request.actor}
        canonical = msgspec.json.encode(whole, order="sorted") if body else value
        request.digest = int.from_bytes(blake2b(canonical, digest_size=6).digest())
    return request


def _bounded(value: bytes) -> dict[str, Any]:
    if len(value) > MAX_COMMAND_BYTES and not _fits_without_steps(value):
        raise Rejection("too_large", "a command is limited to 256 KiB")
    body: dict[str, Any] = msgspec.json.decode(value)
    if value.count(b"{") + value.count(b"[") > MAX_DEPTH and is_deeper(body, MAX_DEPTH):
        raise Rejection("too_large", f"JSON is limited to {MAX_DEPTH} levels deep")
    if has_nul(value):
        raise Rejection("invalid", "a command cannot hold the NUL character (\\u0000)")
    return body


class _StepsOnly(msgspec.Struct):
    """Decoding to this finds the `steps` of a command or of its job, and builds nothing else."""

    steps: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)
    job: "_StepsOnly | None" = None


def _fits_without_steps(value: bytes) -> bool:
    if len(value) > MAX_BYTES_WITH_STEPS:
        return False
    try:
        found = msgspec.json.decode(value, type=_StepsOnly)
    except msgspec.ValidationError:
        return False
    return len(value) - len((found.job or found).steps) <= MAX_COMMAND_BYTES


def _command(body: dict[str, Any]) -> UserCommand:
    found = validate(body)
    if isinstance(found, list):
        message = "; ".join(mistake.message for mistake in found[:10])
        raise Rejection("invalid", clip(message), found[0].field or None)
    return found


def _text(value: Any) -> str | None:
    return clip(value, 1024) if isinstance(value, str) and value else None
