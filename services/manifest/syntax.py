"""What the JSON and YAML readers share."""

from collections.abc import Callable
from typing import Any

# Deeper than any command can be, and far from Python's own limit.
MAX_DEPTH = 64

# The keys and indexes that lead to a value.
Steps = tuple[str | int, ...]
# A document's value, and how to find the line of a part of it.
Parsed = tuple[Any, Callable[[Steps], int]]


class BadSyntax(Exception):
    """Each problem is a line's number and what is wrong there."""

    def __init__(self, *problems: tuple[int, str]) -> None:
        self.problems = problems


def repeated_key(key: object, line: int, first_line: int) -> tuple[int, str]:
    return line, f"{str(key)[:100]}: duplicate key; the first is on line {first_line}"


def pasted(line: str) -> str | None:
    """What copying from a page or a chat left in a line that does not parse."""
    if line.startswith("```"):
        return "remove the ``` lines around the text"
    return "replace the no-break space (U+00A0) with a plain one" if "\xa0" in line else None


def too_deep(line: int) -> BadSyntax:
    return BadSyntax((line, f"nesting is limited to {MAX_DEPTH} levels"))
