"""A parameter's value as people type it, on the command line or in the console."""

import json
from collections.abc import Callable
from typing import Any


def parameter_value(text: str, as_typed: Callable[[str], str] = str) -> Any:
    """JSON if it can be read so, and otherwise text. Raises ValueError if it could be either.

    `as_typed` gives what the user would type for a value, which the error suggests.
    """
    as_text = f"For text, keep double quotes around it: {as_typed(json.dumps(text[:40]))}"
    try:
        value = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        if text.startswith("[") and text.endswith("]"):
            raise ValueError(f'write a list as JSON, ["a", "b"]. {as_text}') from None
        return text
    # 1.10 may be a price or a version, and either guess would silently be wrong for the other.
    if type(value) in (int, float) and json.dumps(value) != text.strip():
        raise ValueError(f"as a number, write {text[:40]} as {value}. {as_text}")
    return value
