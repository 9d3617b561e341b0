"""Checks on JSON from outside, so that every reader and PostgreSQL can take what is stored."""

from typing import Any

from msgspec import json

MAX_DEPTH = 32
MAX_OUTPUT_BYTES = 4096


def is_deeper(value: dict[str, Any], levels: int) -> bool:
    level: list[Any] = [value]
    for _ in range(levels):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)


def has_nul(data: bytes) -> bool:
    """Whether encoded JSON spells a NUL character, and not just an escaped backslash and u0000."""
    return b"\\u0000" in data and b"\\u0000" in data.replace(b"\\\\", b"")


def output_problem(output: dict[str, Any]) -> str | None:
    """Why a run's output cannot be stored, if it cannot. An output is never cut or altered."""
    data = json.encode(output)
    if len(data) > MAX_OUTPUT_BYTES:
        return f"The output is {len(data):,} bytes, over the 4 KiB limit: give a path, not the data"
    if has_nul(data):
        return "The output holds the NUL character, which cannot be stored"
    # A rerun's command carries it three levels down, and must stay within the limit.
    if is_deeper(output, MAX_DEPTH - 4):
        return f"The output is more than {MAX_DEPTH - 4} levels deep"
    return None
