"""What the readers of files have in common."""

import gzip
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..execution import StopSignal

MAX_COLUMNS = 1600
MAX_ROW_BYTES = 2_000_000


class BadFile(Exception):
    """Why a file cannot be loaded, and on which line if that is known."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(frozen=True)
class TextTable:
    """A file's values before they are given types."""

    names: list[str]
    # An item of FROM, whose text columns are c0, c1 and so on.
    relation: str
    # The first line on which the column of this index holds this value.
    line_of: Callable[[int, str], int | None]
    # Whether commas separate the values, so that a comma in a number is unlikely to be its point.
    has_commas: bool = True
    # For JSON, which says what each column holds.
    json_types: Mapping[int, Literal["literal", "string", "nested", "mixed"]] = field(
        default_factory=dict
    )


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def text_columns(names: Sequence[str]) -> str:
    """The `columns` argument of DuckDB's readers."""
    return "{" + ", ".join(f"{quoted(name)}: 'VARCHAR'" for name in names) + "}"


def check_names(names: Sequence[str], line: int | None) -> None:
    if len(names) > MAX_COLUMNS:
        raise BadFile(f"it has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}", line)
    seen = set()
    for position, name in enumerate(names, 1):
        if "\0" in name:
            raise BadFile("it is not text in this encoding; set encoding, as to utf-16-le", line)
        if not name:
            raise BadFile(f"column {position} has no name", line)
        if name.lower() in seen:
            raise BadFile(f"two columns are named {name!r}", line)
        seen.add(name.lower())


def lines(path: Path, encoding: str | None, stop: StopSignal) -> Iterator[str]:
    """Each with its line break."""
    name = "utf-8-sig" if encoding in (None, "utf-8") else encoding
    try:
        with path.open(encoding=name, errors="surrogateescape", newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_BYTES), ""), 1):
                if not number % 10_000:
                    stop.check()
                if len(line) == MAX_ROW_BYTES:
                    raise BadFile(f"it is longer than {MAX_ROW_BYTES:,} characters", number)
                if not line.isascii():
                    # The bytes that were not in the encoding are surrogates, which this refuses.
                    line.encode()
                yield line
    except UnicodeError as error:
        raise BadFile(
            f"it is not {encoding or 'utf-8'} text; set encoding, as to cp1252 or utf-16",
            number if isinstance(error, UnicodeEncodeError) else None,
        ) from None
    except OSError as error:
        raise BadFile(str(error.strerror)) from None


def unpacked(path: Path, stop: StopSignal) -> Path:
    """A gzipped file's contents. DuckDB could read it as it is, but would not test its checksum."""
    plain = path.with_name("unpacked")
    try:
        with gzip.open(path) as packed, plain.open("wb") as copy:
            while chunk := packed.read(1 << 20):
                stop.check()
                copy.write(chunk)
    except (OSError, EOFError, zlib.error) as error:
        raise BadFile(f"it cannot be unpacked: {error}") from None
    return plain
