"""Users' own SQL. It is cut into tokens to find its ends, and never parsed or written anew."""

import re
from bisect import bisect_right

import sqlglot
from sqlglot import Token, TokenType
from sqlglot.errors import TokenError

from ....events.work import Assignment
from ..execution import RunFailed
from .quoting import time_text, timestamp

_PLACEHOLDER = re.compile(r"\$\{(rd|rdEnd)\}")
_QUOTES = ("'", '"')
# What precedes a typed constant: DATE '…', TIMESTAMP '…', TIMESTAMP WITH TIME ZONE '…'.
_TYPE_WORDS = ("DATE", "DATETIME", "TIMESTAMP", "TIMESTAMPTZ", "ZONE")


def as_written(sql: str) -> str:
    """The SQL, less the byte order mark of the file that it may have come from."""
    if "\0" in sql:
        raise RunFailed("The SQL contains a NUL character")
    return sql.removeprefix("\ufeff")


def statements(sql: str) -> list[str]:
    """Each statement with no semicolon. One may end in a comment, so follow it with a newline."""
    sql = as_written(sql)
    found, start, empty = [], 0, True
    for token in _tokens(sql):
        if token.token_type is not TokenType.SEMICOLON:
            empty = False
            continue
        if not empty:
            found.append(sql[start : token.start])
        start, empty = token.end + 1, True
    return found if empty else [*found, sql[start:]]


def enclosed(sql: str, field: str = "sql") -> str:
    """One query or condition in parentheses, fit to stand inside a statement of ours."""
    found = statements(sql)
    if len(found) != 1:
        raise RunFailed(f"{field} must be one statement, but it has {len(found)}")
    depth = 0
    for token in _tokens(found[0]):
        depth += (token.token_type is TokenType.L_PAREN) - (token.token_type is TokenType.R_PAREN)
        if depth < 0:
            break
    if depth:
        raise RunFailed(f"{field} has unbalanced parentheses")
    return f"({found[0]}\n)"


def bind_dates(sql: str, assignment: Assignment) -> str:
    """Puts the run's dates, as UTC timestamps, in place of `${rd}` and `${rdEnd}`."""
    if not _PLACEHOLDER.search(sql):
        return sql
    # A word of the same length keeps the offsets, where `$` would open a dollar quote.
    tokens = _tokens(_PLACEHOLDER.sub(lambda match: "_" * len(match[0]), sql))
    starts = [token.start for token in tokens]
    pieces, done = [], 0
    for match in _PLACEHOLDER.finditer(sql):
        start, end = match.span()
        index = bisect_right(starts, start) - 1
        if index < 0 or tokens[index].end < start:
            continue  # In a comment.
        at = assignment.run_date if match[1] == "rd" else assignment.run_date_end
        if at is None:
            raise RunFailed("The SQL uses ${rdEnd}, which only a job with a time_slice has")
        token = tokens[index]
        whole = sql[token.start : token.end + 1]
        if whole == match[0] or any(whole == mark + match[0] + mark for mark in _QUOTES):
            start, end = token.start, token.end + 1
            typed = index > 0 and tokens[index - 1].text.upper() in _TYPE_WORDS
            value = f"'{time_text(at)}'" if typed else timestamp(at)
        else:
            value = time_text(at)
        pieces += [sql[done:start], value]
        done = end
    return "".join([*pieces, sql[done:]])


def _tokens(sql: str) -> list[Token]:
    try:
        return sqlglot.tokenize(sql, "postgres")
    except TokenError:
        raise RunFailed("The SQL has a quote or a comment that is never closed") from None
