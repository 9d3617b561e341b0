"""Checks on JSON from outside, so that every reader and PostgreSQL can take what is stored."""

from typing import Any

MAX_DEPTH = 32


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
