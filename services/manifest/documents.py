"""Reads a JSON or YAML 1.2 file into plain values that can say which line they came from."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...events.mistakes import Mistake
from ...infra.errors import OntickError
from .json_text import parse_json
from .syntax import BadSyntax, Steps, Written
from .yaml_text import parse_yaml

MAX_FILE_BYTES = 256 * 1024 * 1024


@dataclass(frozen=True)
class ParsedDocument:
    """`value` holds only what JSON can: dates, for one, stay text."""

    file: str
    value: Any
    # False lets a big file skip the search for variables.
    may_have_variables: bool = True
    _line_of: Callable[[Steps], int] = lambda _: 1
    _written_at: Callable[[Steps], Written | None] = lambda _: None

    def line(self, path: Sequence[str | int] = ()) -> int:
        """The line of the key or item at `path`, or of the nearest thing around it."""
        return self._line_of(tuple(path))

    def written(self, path: Sequence[str | int]) -> Written | None:
        """The value at `path` as it was typed, if parsing may have lost something of it."""
        return self._written_at(tuple(path))

    def describe(self, mistake: Mistake) -> str:
        return f"{self.file}:{self.line(mistake.path)}: {mistake.message}"


def read_documents(path: str | Path) -> list[ParsedDocument]:
    """The documents that are not empty. `-` is standard input. Raises OntickError."""
    file = _name(path)
    parse = parse_json if file.lower().endswith(".json") else parse_yaml
    text = read_text(path, MAX_FILE_BYTES)
    try:
        return [
            ParsedDocument(file, value, "${" in text, line_of, written_at)
            for value, line_of, written_at in parse(text)
            if value is not None
        ]
    except BadSyntax as error:
        lines = (f"{file}:{line}: {reason}" for line, reason in error.problems[:50])
        raise OntickError("\n".join(lines)) from None


def read_text(path: str | Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """The file's text, with no byte order mark and with plain line ends. Raises OntickError."""
    file = _name(path)
    try:
        with sys.stdin.buffer if path == "-" else open(path, "rb") as source:
            data = source.read(max_bytes + 1)
    except OSError as error:
        raise OntickError(f"{file}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise OntickError(f"{file}: a file is limited to {max_bytes >> 20} MiB")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise OntickError(f"{file}:{line}: this is not UTF-8; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _name(path: str | Path) -> str:
    return "<stdin>" if path == "-" else str(path)
