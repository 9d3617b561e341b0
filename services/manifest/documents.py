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
from .syntax import BadSyntax, Steps
from .yaml_text import parse_yaml

MAX_FILE_BYTES = 256 * 1024 * 1024


@dataclass(frozen=True)
class Document:
    """`value` holds only what JSON can: dates, for one, stay text."""

    file: str
    value: Any
    _line_of: Callable[[Steps], int]

    def line(self, path: Sequence[str | int] = ()) -> int:
        """The line of the key or item at `path`, or of the nearest thing around it."""
        return self._line_of(tuple(path))

    def describe(self, mistake: Mistake) -> str:
        return f"{self.file}:{self.line(mistake.path)}: {mistake.message}"


def read_documents(path: str | Path) -> list[Document]:
    """The documents that are not empty. `-` is standard input. Raises OntickError."""
    file = "<stdin>" if path == "-" else str(path)
    try:
        with sys.stdin.buffer if path == "-" else open(path, "rb") as source:
            data = source.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise OntickError(f"{file}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise OntickError(f"{file}: a file is limited to {MAX_FILE_BYTES >> 20} MiB")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise OntickError(f"{file}:{line}: this is not UTF-8; save the file as UTF-8") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    parse = parse_json if file.lower().endswith(".json") else parse_yaml
    try:
        return [Document(file, value, lines) for value, lines in parse(text) if value is not None]
    except BadSyntax as error:
        lines = (f"{file}:{line}: {reason}" for line, reason in error.problems[:50])
        raise OntickError("\n".join(lines)) from None
