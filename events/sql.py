"""What ontick needs to know of users' SQL: where statements end, and whether one only reads.

Only the database can say whether SQL is valid, so nothing here refuses SQL for its grammar. The
scanner follows a database's quotes and comments, by default those that PostgreSQL and DuckDB share.
sqlglot's is not used, because it rejects some that both accept, such as a nested comment that ends
in `*/*/`.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

# `${rd}` and `${rdEnd}`, which stand for the run's dates.
DATE_PLACEHOLDER = re.compile(r"\$\{(?P<date>rd|rdEnd)\}")
PARAMETER_PLACEHOLDER = re.compile(r"\$\{ *params\.(?P<param>[\w.-]+) *\}")
PLACEHOLDER = re.compile(f"{DATE_PLACEHOLDER.pattern}|{PARAMETER_PLACEHOLDER.pattern}")

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_TOKEN = re.compile(
    rf"""(?P<skipped> [\s\ufeff]+ | --[^\r\n]* )
    | (?P<comment> /\* )
    | [Ee]'(?: [^'\\] | \\. | '' )*+' | '(?: [^'] | '' )*+' | "(?: [^"] | "" )*+"
    | (?P<tag> \$(?: [{_LETTER}][0-9{_LETTER}]* )?\$ ) .*? (?P=tag)
    | (?P<unclosed> [Ee]?' | " | \$(?: [{_LETTER}][0-9{_LETTER}]* )?\$ )
    | [^\W\d][\w$]* | \d+ | .""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_QUERY_WORDS = {
    *("SELECT", "WITH", "FROM", "VALUES", "TABLE", "PIVOT", "UNPIVOT", "("),
    *("PIVOT_WIDER", "PIVOT_LONGER", "SUMMARIZE", "DESCRIBE"),
}
_WRITE_WORDS = {"INSERT", "UPDATE", "DELETE", "MERGE", "INTO"}
_NOT_A_QUERY = "is not a query: it must only read, as SELECT does"


class UnclosedSql(ValueError):
    """The text ends inside a quote or a comment."""


class Quoting(NamedTuple):
    """How a database quotes text and names, and writes comments."""

    # Matches any one token. Its groups are `skipped`, `unclosed`, and `comment` for the start of a
    # comment that can nest.
    token: re.Pattern[str]
    string_quotes: str = "'"
    # Whether a backslash is an escape in every string, and not only in E'…'.
    backslash_escapes: bool = False


STANDARD_QUOTING = Quoting(_TOKEN)


class SqlToken(NamedTuple):
    # In capitals. A quoted text or name keeps its quotes, so it never equals a keyword.
    text: str
    start: int
    end: int


class SqlStatement(NamedTuple):
    # As written, without its semicolon. It may end in a comment, so follow it with a line break.
    text: str
    # The text of each of its tokens. There is at least one.
    words: list[str]

    @property
    def is_balanced(self) -> bool:
        depth = 0
        for word in self.words:
            depth += (word == "(") - (word == ")")
            if depth < 0:
                return False
        return depth == 0


def scan(sql: str, quoting: Quoting = STANDARD_QUOTING) -> Iterator[SqlToken]:
    """Every token but comments. A placeholder reads as a word. Raises UnclosedSql."""
    sql = PLACEHOLDER.sub(lambda found: "_" * len(found[0]), sql)
    position = 0
    while found := quoting.token.match(sql, position):
        position = found.end()
        if found["unclosed"]:
            raise UnclosedSql
        if found["comment"]:
            position = _end_of_comment(sql, found.start())
        elif not found["skipped"]:
            yield SqlToken(found[0].upper(), *found.span())


def _end_of_comment(sql: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    raise UnclosedSql


def split_statements(sql: str, quoting: Quoting = STANDARD_QUOTING) -> list[SqlStatement]:
    """Empty statements are left out. Raises UnclosedSql."""
    found: list[SqlStatement] = []
    words: list[str] = []
    # A semicolon ends nothing in the parentheses of a rule, or in a function's BEGIN ATOMIC body.
    start = parentheses = blocks = 0
    for token in scan(sql, quoting):
        word = token.text
        if word == ";" and parentheses <= 0 and not blocks:
            if words:
                found.append(SqlStatement(sql[start : token.start], words))
            words, start, parentheses = [], token.end, 0
            continue
        parentheses += (word == "(") - (word == ")")
        if blocks:
            blocks += (word == "CASE") - (word == "END")
        elif word == "ATOMIC" and words[:1] == ["CREATE"] and words[-1] == "BEGIN":
            blocks = 1
        words.append(word)
    return [*found, SqlStatement(sql[start:], words)] if words else found


def _placeholders(sql: str, pattern: re.Pattern[str]) -> list[re.Match[str]]:
    """Those outside comments. If the SQL follows other rules of quoting, all of them."""
    everywhere = list(pattern.finditer(sql))
    try:
        tokens = scan(sql) if everywhere else ()
        return [each for token in tokens for each in pattern.finditer(sql, token.start, token.end)]
    except UnclosedSql:
        return everywhere


def uses_dates(sql: str) -> bool:
    """Whether the SQL's result can depend on `${rd}` or `${rdEnd}`."""
    return bool(_placeholders(sql, DATE_PLACEHOLDER))


def parameters_used(sql: str) -> list[str]:
    return [*dict.fromkeys(found["param"] for found in _placeholders(sql, PARAMETER_PLACEHOLDER))]


@lru_cache(maxsize=1024)
def query_error(sql: str) -> str | None:
    """Why `sql` is not exactly one query, worded to follow the field's name; None if it is."""
    try:
        statements = split_statements(sql)
    except UnclosedSql:
        return "cannot be read: a quote or a comment is not closed"
    if len(statements) != 1:
        return f"must be one query, not {len(statements)} statements" if statements else "is empty"
    [statement] = statements
    if statement.words[0] not in _QUERY_WORDS:
        return _NOT_A_QUERY
    if not statement.is_balanced:
        return "has unbalanced parentheses"
    if statement.words[:2] in (["SELECT"], ["SELECT", "FROM"]):
        return "selects nothing"
    if _WRITE_WORDS.intersection(statement.words) and _writes(statement.text):
        return _NOT_A_QUERY
    return None


def _writes(sql: str) -> bool:
    """A word such as DELETE may also name a column, and only a parser can tell which it does."""
    # sqlglot is slow to import, and few queries need it.
    import sqlglot
    from sqlglot import exp

    for dialect in ("postgres", "duckdb"):
        try:
            tree = sqlglot.parse_one(PLACEHOLDER.sub("NULL", sql), read=dialect)
        except (sqlglot.errors.SqlglotError, RecursionError):
            continue
        return tree.find(exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Into) is not None
    return False
