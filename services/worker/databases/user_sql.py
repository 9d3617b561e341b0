"""Users' own SQL. It is scanned to find its ends, and never parsed or rewritten."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from ....events.sql import (
    STANDARD_QUOTING,
    Quoting,
    SqlStatement,
    UnclosedSql,
    date_placeholders,
    split_statements,
)
from ....events.work import Assignment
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


def time_text(at: datetime) -> str:
    return at.astimezone(UTC).replace(tzinfo=None).isoformat(" ")


def timestamp(at: datetime) -> str:
    """A constant with no zone, which in a UTC session compares rightly with any date or time."""
    return f"TIMESTAMP '{time_text(at)}'"


@contextmanager
def scanning() -> Iterator[None]:
    try:
        yield
    except UnclosedSql:
        raise RunFailed("The SQL has a quote or a comment that is never closed") from None


_QUOTES = ("", "'", '"')
# What precedes a typed constant: DATE '…', TIMESTAMP '…', TIMESTAMP WITH TIME ZONE '…'.
_TYPE_WORDS = ("DATE", "DATETIME", "TIMESTAMP", "TIMESTAMPTZ", "ZONE")


def bind_dates(sql: str, assignment: Assignment) -> str:
    """Puts the run's dates, as UTC timestamps, in place of `${rd}` and `${rdEnd}`."""
    with scanning():
        placeholders = list(date_placeholders(sql))
    pieces, done = [], 0
    for found, token, previous in placeholders:
        at = assignment.run_date if found[1] == "rd" else assignment.run_date_end
        if at is None:
            raise RunFailed("The SQL uses ${rdEnd}, which only a job with a time_slice has")
        if any(sql[token.start : token.end] == mark + found[0] + mark for mark in _QUOTES):
            start, end = token.start, token.end
            typed = previous is not None and previous.text in _TYPE_WORDS
            value = f"'{time_text(at)}'" if typed else timestamp(at)
        else:
            (start, end), value = found.span(), time_text(at)
        pieces += [sql[done:start], value]
        done = end
    return "".join([*pieces, sql[done:]])
