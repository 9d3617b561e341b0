"""Whether a text is exactly one query, in either database's dialect."""

from functools import lru_cache

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

_QUERY_WORDS = {"SELECT", "WITH", "FROM", "VALUES", "TABLE", "PIVOT", "UNPIVOT", "("}
_WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Into)
_NOT_A_QUERY = "is not a query: it must only read, as SELECT does"


@lru_cache(maxsize=1024)
def query_error(sql: str) -> str | None:
    """What is wrong with `sql`, worded to follow the field's name; None if nothing is."""
    errors = []
    for dialect in ("duckdb", "postgres"):
        errors.append(_error_in(sql, dialect))
        if errors[-1] is None:
            return None
    return errors[0]


def _error_in(sql: str, dialect: str) -> str | None:
    try:
        tokens = sqlglot.tokenize(sql, read=dialect)
    except SqlglotError:
        return "cannot be read: a quote or a comment is not closed"
    starts = [
        token
        for previous, token in zip([None, *tokens], tokens, strict=False)
        if token.token_type != TokenType.SEMICOLON
        and (previous is None or previous.token_type == TokenType.SEMICOLON)
    ]
    if len(starts) != 1:
        return f"must be one query, not {len(starts)} statements" if starts else "is empty"
    if starts[0].text.upper() not in _QUERY_WORDS:
        return _NOT_A_QUERY
    try:
        trees = [tree for tree in sqlglot.parse(sql, read=dialect) if tree]
    except (SqlglotError, RecursionError) as error:
        return None if _duckdb_reads(sql) else f"cannot be parsed{_place(error)}"
    if any(tree.find(*_WRITES) for tree in trees):
        return _NOT_A_QUERY
    if any(isinstance(tree, exp.Select) and not tree.expressions for tree in trees):
        return "selects nothing"
    return None


def _duckdb_reads(sql: str) -> bool:
    """sqlglot lags behind DuckDB's grammar, so DuckDB's own parser has the last word."""
    import duckdb

    try:
        with duckdb.connect(config={"enable_external_access": False, "threads": 1}) as database:
            return database.extract_statements(sql)[-1].type == duckdb.StatementType.SELECT
    except duckdb.Error:
        return False


def _place(error: Exception) -> str:
    if not (isinstance(error, ParseError) and error.errors):
        return ""
    first = error.errors[0]
    return f" near {first['highlight'][:40]!r}, on line {first['line']}"
