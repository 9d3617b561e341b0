"""Users' own SQL. It is scanned to find its ends, and never parsed or rewritten."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ....events.sql import STANDARD_QUOTING, Quoting, SqlStatement, UnclosedSql, split_statements
from ..execution import RunFailed

# The line of SQL that an error quotes, and the caret under it.
_EXCERPT = re.compile(r"\n+LINE (\d+):( .*\n *\^+)")


def as_written(sql: str) -> str:
    """The SQL, less the byte order mark of the file that it may have come from."""
    if "\0" in sql:
        raise RunFailed("The SQL contains a NUL character")
    return sql.removeprefix("\ufeff")


def statements(sql: str, quoting: Quoting = STANDARD_QUOTING) -> list[SqlStatement]:
    with scanning():
        return split_statements(as_written(sql), quoting)


def enclosed(sql: str, field: str = "sql", quoting: Quoting = STANDARD_QUOTING) -> str:
    """One query or condition in parentheses, fit to stand inside a statement of ours.

    It gets lines of its own, so that an error can quote it without any of our words.
    """
    found = statements(sql, quoting)
    if len(found) != 1:
        raise RunFailed(f"{field} must be one statement, but it has {len(found)}")
    if not found[0].is_balanced:
        raise RunFailed(f"{field} has unbalanced parentheses")
    return f"(\n{found[0].text}\n)"


def without_our_sql(message: str) -> str:
    """An error in a statement of ours, quoting and counting only the lines that it encloses."""

    def rewritten(excerpt: re.Match[str]) -> str:
        line, quoted = excerpt.groups()
        if line == "1" or "ontick_" in quoted:
            return ""
        return f"\nLINE {int(line) - 1:>{len(line)}}:{quoted}"

    return _EXCERPT.sub(rewritten, message)


@contextmanager
def scanning() -> Iterator[None]:
    try:
        yield
    except UnclosedSql:
        raise RunFailed("The SQL has a quote or a comment that is never closed") from None
