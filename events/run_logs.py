"""The records of the logs topic: what each attempt wrote, in chunks of whole lines."""

import re
from typing import Annotated

from msgspec import Meta, Struct

# An attempt keeps this much of the start of its log, and this much of the end.
KEPT_BYTES = 512 * 1024
MAX_CHUNK_BYTES = 64 * 1024

_Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{1,128}\Z")]
# All but tab and newline, with the marks that break a line or reverse its direction.
_CONTROL_CODE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class LogChunk(Struct, kw_only=True, gc=False):
    """Whole lines of an attempt's log. It replaces any that it overlaps, so it can be repeated."""

    v: int = 1
    org: _Name
    run_id: _Name
    attempt: Annotated[int, Meta(ge=1, lt=2**31)]
    # How many bytes of UTF-8 the attempt wrote before this text. A gap is what was cut.
    position: Annotated[int, Meta(ge=0, lt=2**62)]
    text: Annotated[str, Meta(max_length=MAX_CHUNK_BYTES)]
    # The attempt has ended, and nothing follows.
    last: bool = False


def visible(text: str) -> str:
    r"""Spells out each control code, as `\x1b`, so that no terminal or page acts on it."""
    return _CONTROL_CODE.sub(lambda code: repr(code[0])[1:-1], text)
