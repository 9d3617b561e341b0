"""YAML 1.2's core schema, built from libyaml's events.

PyYAML's own loaders follow YAML 1.1, where `22:00` is 1320 and `no` is false, and they keep the
last of two equal keys without a word. ruamel.yaml knows lines, but only in its pure-Python mode,
which is about 30 times slower, and it too reads `2027-01-31` and `1_000` as other than text.
"""

import math
import re
from functools import lru_cache, partial
from typing import Any, NamedTuple

import yaml

from .syntax import MAX_DEPTH, BadSyntax, Parsed, Steps, Written, paste_hint, repeated_key, too_deep

# Aliases of aliases can stand for billions of values in a few lines.
MAX_ALIASED_CHARACTERS = 256 * 1024 * 1024
_VALUE_CHARACTERS = 16

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]+|(0o[0-7]+|0x[0-9a-fA-F]+)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_CORE = "tag:yaml.org,2002:"
_TAGS = {"!", *(_CORE + name for name in ("str", "int", "float", "bool", "null", "seq", "map"))}
_NEEDS_QUOTES = re.compile(r":\s+([*@`%])(?![A-Za-z_][\w-]*\s*[,}#])")


def parse_yaml(text: str) -> list[Parsed]:
    try:
        return _Builder(text).documents()
    except yaml.MarkedYAMLError as error:
        raise BadSyntax(_explain(error, text.removesuffix("\n").split("\n"))) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise BadSyntax((line, f"not valid YAML: {error.reason}")) from None


class _WithSource(NamedTuple):
    """A scalar on its way to the mapping or list that holds it."""

    value: Any
    written: Written


class _Builder:
    def __init__(self, text: str) -> None:
        self._text = text
        self._next: Any = yaml.CBaseLoader(text.encode(errors="surrogatepass")).get_event
        # By the id of a mapping or list: it, kept alive, and the line of each key or item.
        self._lines: dict[int, tuple[object, dict[Any, int]]] = {}
        # By the id of a mapping or list, and the key or index.
        self._written: dict[tuple[int, str | int], Written] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._characters = self._aliased = 0
        self._problems: list[tuple[int, str]] = []

    def documents(self) -> list[Parsed]:
        found: list[Parsed] = []
        while type(event := self._next()) is not yaml.StreamEndEvent:
            if type(event) is yaml.DocumentStartEvent:
                value = self._value(root := self._next(), 0)
                value = value.value if type(value) is _WithSource else value
                line_of = partial(self._line_of, value, _line(root))
                found.append((value, line_of, partial(self._written_at, value)))
        if self._problems:
            raise BadSyntax(*sorted(self._problems))
        return found

    def _line_of(self, value: Any, line: int, path: Steps) -> int:
        for step in path:
            _, lines = self._lines.get(id(value), (None, {}))
            if step not in lines:
                break
            value, line = value[step], lines[step]
        return line

    def _written_at(self, value: Any, path: Steps) -> Written | None:
        for step in path[:-1]:
            value = value[step]
        return self._written.get((id(value), path[-1]))

    def _held(self, holder: object, step: str | int, value: Any) -> Any:
        if type(value) is not _WithSource:
            return value
        self._written[id(holder), step] = value.written
        return value.value

    def _value(self, event: Any, depth: int) -> Any:
        kind, before = type(event), self._characters
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if event.tag is not None and event.tag not in _TAGS:
            tag = event.tag.replace(_CORE, "!!")
            self._problems.append((_line(event), f"the tag {tag[:60]} is not supported"))
        self._characters += _VALUE_CHARACTERS
        if kind is yaml.ScalarEvent:
            self._characters += len(event.value)
            value = self._scalar(event)
        elif depth >= MAX_DEPTH:
            raise too_deep(_line(event))
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = self._list(depth + 1)
        if event.anchor is not None:
            self._anchors[event.anchor] = value, self._characters - before
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise BadSyntax((_line(event), f"*{event.anchor} refers to no anchor above it"))
        value, size = self._anchors[event.anchor]
        self._characters += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_CHARACTERS:
            limit = MAX_ALIASED_CHARACTERS >> 20
            raise BadSyntax((_line(event), f"aliases are limited to {limit} MiB when written out"))
        return value

    def _scalar(self, event: Any) -> Any:
        start, end = event.start_mark, event.end_mark
        if start.line != end.line and event.style != "|" and "--" in event.value:
            source = self._text[start.index : end.index]
            return _WithSource(event.value, Written(source, _line(event)))
        if event.tag in ("!", _CORE + "str") or (event.style and event.tag is None):
            return event.value
        try:
            value = _resolve(event.value)
        except ValueError:
            reason = f"{event.value[:40]} is not a number that JSON can hold; put it in quotes"
            self._problems.append((_line(event), reason))
            return None
        if isinstance(value, int | float) and str(value).lower() != event.value:
            return _WithSource(value, Written(event.value, _line(event)))
        return value

    def _list(self, depth: int) -> list[Any]:
        items: list[Any] = []
        lines = {}
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            lines[len(items)] = _line(event)
            items.append(self._held(items, len(items), self._value(event, depth)))
        self._lines[id(items)] = items, lines
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        lines: dict[str, int] = {}
        merged: list[Any] = []
        while type(event := self._next()) is not yaml.MappingEndEvent:
            line = _line(event)
            if type(event) is not yaml.ScalarEvent:
                raise BadSyntax((line, "a key must be text; put a value with {{ }} in quotes"))
            key, value = event.value, self._value(self._next(), depth)
            self._characters += len(key)
            if key == "<<" and not event.style:
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(each, dict) for each in merged):
                    raise BadSyntax((line, "<< takes a mapping, or a list of them"))
            elif key in mapping:
                self._problems.append(repeated_key(key, line, lines[key]))
            else:
                mapping[key], lines[key] = self._held(mapping, key, value), line
        for base in merged:
            for key, line in self._lines[id(base)][1].items():
                if key not in mapping:
                    mapping[key], lines[key] = base[key], line
                    if written := self._written.get((id(base), key)):
                        self._written[id(mapping), key] = written
        self._lines[id(mapping)] = mapping, lines
        return mapping


def _line(event: Any) -> int:
    line: int = event.start_mark.line + 1
    return line


@lru_cache(maxsize=4096)
def _resolve(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-.":
        return text
    if match := _INTEGER.fullmatch(text):
        return int(text, 0 if match[1] else 10)
    is_float = _FLOAT.fullmatch(text)
    if _NOT_FINITE.fullmatch(text) or (is_float and math.isinf(float(text))):
        raise ValueError
    return float(text) if is_float else text


def _explain(error: yaml.MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    number = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    reason = f"not valid YAML: {error.problem}"
    if "nesting depth" in reason:
        return too_deep(number + 1).problems[0]
    # A no-break space after a key joins it to the next line, so the parser fails one line late.
    for suspect in (number, max(0, number - 1)):
        if hint := paste_hint(lines[suspect]):
            return suspect + 1, f"{reason}; {hint}"
    if match := _NEEDS_QUOTES.search(lines[number]):
        reason = f"a value that starts with {match[1]} must be in quotes"
    elif "${" in lines[number] and error.context and "flow" in error.context:
        reason = "inside { } or [ ], a value that holds ${ } must be in quotes"
    elif "\t" in lines[number].removesuffix(lines[number].lstrip()):
        reason = "YAML is indented with spaces, and this line has a tab"
    elif "mapping values are not allowed" in reason:
        reason += "; check the indentation, or put a value that holds ': ' in quotes"
    elif error.context_mark and error.context_mark.line < number:
        reason += f" ({error.context} that began on line {error.context_mark.line + 1})"
    return number + 1, reason
