"""What the JSON and YAML readers share."""

from collections.abc import Callable
from typing import Any, NamedTuple

# Deeper than any command can be, and far from Python's own limit.
MAX_DEPTH = 64

# The keys and indexes that lead to a value.
Steps = tuple[str | int, ...]


class Written(NamedTuple):
    """A value as it stands in the file, kept where parsing loses something that can matter.

    That is the spelling of a number or a boolean (`0.30`), and the line breaks of folded text.
    """

    text: str
    line: int


# A document's value, and for a path in it, how to find the line and what was written.
Parsed = tuple[Any, Callable[[Steps], int], Callable[[Steps], Written | None]]


class BadSyntax(Exception):
    """Each problem is a line's number and what is wrong there."""

    def __init__(self, *problems: tuple[int, str]) -> None:
        self.problems = problems


def repeated_key(key: object, line: int, first_line: int) -> tuple[int, str]:
    return line, f"{str(key)[:100]}: duplicate key; the first is on line {first_line}"


def paste_hint(line: str) -> str | None:
    """How to mend a line that does not parse because it was copied from a page or a chat."""
    if line.startswith("```"):
        return "remove the ``` lines around the text"
    return "replace the no-break space (U+00A0) with a plain one" if "\xa0" in line else None


def too_deep(line: int) -> BadSyntax:
    return BadSyntax((line, f"nesting is limited to {MAX_DEPTH} levels"))
