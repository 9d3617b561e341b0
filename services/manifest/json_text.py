"""JSON. Lines are worked out only when one is asked for, so a big, correct file reads quickly."""

import json
import math
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from .syntax import MAX_DEPTH, BadSyntax, Parsed, Steps, Written, paste_hint, repeated_key, too_deep

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{},\n]|[^][{},:"\s]+')
_NUMBER = re.compile(r"-?([\d.eE+-]+|Infinity)|NaN")


class _Lossy(Exception):
    """The json module would accept this, and lose or invent something."""


def parse_json(text: str) -> list[Parsed]:
    if not text.strip():
        return []
    try:
        value = json.loads(
            text, object_pairs_hook=_unique, parse_constant=_finite, parse_float=_finite
        )
    except json.JSONDecodeError as error:
        raise BadSyntax((error.lineno, f"not valid JSON: {_explain(error)}")) from None
    except (_Lossy, RecursionError, ValueError):
        raise BadSyntax(*_problems(text)) from None

    @cache
    def index() -> tuple[dict[Steps, int], dict[Steps, Written]]:
        lines, numbers = {}, {}
        latest: Steps = ()
        for path, line, token in _outline(text):
            if path is not None:
                latest, lines[path] = path, line
            if _NUMBER.fullmatch(token):
                numbers[latest] = Written(token, line)
        return lines, numbers

    def line_of(path: Steps) -> int:
        return index()[0].get(path) or line_of(path[:-1])

    return [(value, line_of, lambda path: index()[1].get(path))]


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise _Lossy
    return found


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise _Lossy
    return number


def _explain(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if before.endswith(",") and after.startswith(("}", "]")):
        return "remove the comma after the last item"
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments; YAML has"
    if hint := paste_hint(after[:3]):
        return hint
    reason = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"{reason[0].lower()}{reason[1:]} at column {error.colno}"


def _problems(text: str) -> Iterator[tuple[int, str]]:
    seen: dict[Steps, tuple[int, int]] = {}
    # Counts the times that each path was met, to tell the children of a repeated key apart.
    visits: dict[Steps, int] = {}
    for path, line, token in _outline(text):
        if _NUMBER.fullmatch(token) and not _in_range(token):
            yield line, f"{token[:40]} is not a number that JSON can hold"
        if path:
            visit = visits.get(path[:-1], 0)
            if path in seen and seen[path][1] == visit:
                yield repeated_key(path[-1], line, seen[path][0])
            else:
                seen[path] = line, visit
            visits[path] = visits.get(path, 0) + 1


def _in_range(number: str) -> bool:
    try:
        return math.isfinite(float(number))
    except ValueError:
        return True


def _outline(text: str) -> Iterator[tuple[Steps | None, int, str]]:
    """Each token with its line, and with its path if it is a key or begins an item."""
    line, begins = 1, True
    path: list[str | int] = []
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token == ",":
            begins = True
        elif token in "]}":
            del path[-1:]
            begins = False
        else:
            if begins and path:
                path[-1] = path[-1] + 1 if isinstance(path[-1], int) else _key(token)
            yield tuple(path) if begins else None, line, token
            begins = token in "[{"
            if begins:
                path.append(-1 if token == "[" else "")
            if len(path) > MAX_DEPTH:
                raise too_deep(line)


def _key(token: str) -> str:
    try:
        return str(json.loads(token))
    except ValueError:
        return token
