"""Loads the SQL that lives in this package's .sql files."""

import re
from pathlib import Path

HERE = Path(__file__).parent


def statements(path: str) -> dict[str, str]:
    """The statements of a file, each under a `-- name: …` line, by name."""
    _, *parts = re.split(r"^-- name: (\w+)\n", (HERE / path).read_text("utf-8"), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def scripts(folder: str) -> list[str]:
    """The files of a folder, in order of name."""
    return [path.read_text("utf-8") for path in sorted((HERE / folder).glob("*.sql"))]
