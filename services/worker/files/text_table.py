"""What the readers of CSV and JSON Lines have in common."""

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
    """Each with its line break. A path that ends in .gz is unpacked."""
    name = "utf-8-sig" if encoding in (None, "utf-8") else encoding
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding=name, errors="surrogateescape", newline="") as file:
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
    except (OSError, EOFError, zlib.error) as error:
        raise BadFile(getattr(error, "strerror", None) or str(error)) from None
