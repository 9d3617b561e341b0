"""Finds the tables that a piece of SQL reads."""

import logging
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

# sqlglot is slow to import, so it is imported where it is used. A project of tasks never needs it.
if TYPE_CHECKING:
    from sqlglot import exp

# sqlglot logs a warning for each statement that it keeps as plain text, such as VACUUM.
logging.getLogger("sqlglot").setLevel(logging.ERROR)

_PLACEHOLDER = re.compile(r"\$\{ *[\w.-]+ *\}")
# The type of a constant such as `date ${rd}`. Before the word that stands in, it would not parse.
_CONSTANT_TYPE = re.compile(
    r"(?<![:.\w])(?:date|timestamp(?:tz)?)(?: with(?:out)? time zone)? +(?=\$\{)", re.IGNORECASE
)
_DEFAULT_SCHEMAS = ("main", "public")
# Statements that sqlglot mistakes for the name of a column.
_BARE_STATEMENTS = ("ANALYZE", "CHECKPOINT", "CLUSTER", "DISCARD", "NOTIFY", "REINDEX")


class TableName(NamedTuple):
    """In lower case. The schema is blank if it is the database's default one."""

    schema: str
    name: str

    @classmethod
    def of(cls, schema: str, name: str) -> "TableName":
        return cls("" if schema.lower() in _DEFAULT_SCHEMAS else schema.lower(), name.lower())


class Unparsable(NamedTuple):
    reason: str
    line: int = 1


@lru_cache(maxsize=65_536)
def tables_read(sql: str) -> tuple[TableName, ...] | Unparsable:
    """Any database's dialect will do, because only the worker knows which one it is for."""
    sql = _CONSTANT_TYPE.sub("", sql.removeprefix("\ufeff"))
    # A word of the same length stands in for `${rd}`, whose `$` would open a dollar quote.
    sql = _PLACEHOLDER.sub(lambda match: "_" * len(match[0]), sql)
    found = _read_as("duckdb", sql)
    for dialect in ("postgres", "mysql") if isinstance(found, Unparsable) else ():
        if not isinstance(other := _read_as(dialect, sql), Unparsable):
            return other
    return found


def table_named(text: str) -> TableName:
    """A job's `table`: `name` or `schema.name`, with double quotes around a part with a dot."""
    parts = [part.strip('"') for part in re.findall(r'"(?:[^"]|"")+"|[^.]+', text)] or [text]
    return TableName.of(parts[-2] if len(parts) > 1 else "", parts[-1].replace('""', '"'))


def _read_as(dialect: str, sql: str) -> tuple[TableName, ...] | Unparsable:
    import sqlglot
    from sqlglot import exp
    from sqlglot.errors import ParseError, SqlglotError

    try:
        statements = [each for each in sqlglot.parse(sql, read=dialect) if each]
    except ParseError as error:
        if not error.errors:
            return Unparsable("cannot be parsed")
        first = error.errors[0]
        return Unparsable(f"cannot be parsed near {first['highlight'][:40]!r}", first["line"])
    except SqlglotError:
        return Unparsable("has a quote or a comment that is not closed")
    except RecursionError:
        return Unparsable("is nested too deeply to be parsed")
    for statement in statements:
        # sqlglot reads `selct * frm x` as a product with an alias.
        if isinstance(statement, exp.Condition | exp.Alias):
            word = statement.sql(comments=False).split()[0]
            if word.upper() not in _BARE_STATEMENTS:
                return Unparsable(f"cannot be parsed: no statement begins with {word[:40]!r}")
    tables = (table for each in statements for table in each.find_all(exp.Table))
    names = {TableName.of(table.db, table.name) for table in tables if _is_stored(table)}
    return tuple(sorted(names))


def _is_stored(table: "exp.Table") -> bool:
    """False for a function, and for a name that a WITH around it defines."""
    from sqlglot import exp

    if not isinstance(table.this, exp.Identifier):
        return False
    if table.db:
        return True
    node: Any = table
    while (parent := node.parent) is not None:
        if isinstance(parent, exp.With):
            # A CTE sees those before it, and all of them if they are recursive. So in
            # `WITH orders AS (SELECT * FROM orders)` the inner name is the table.
            visible = parent.expressions[: None if parent.recursive else node.index]
        else:
            clauses = (each for each in parent.iter_expressions() if isinstance(each, exp.With))
            visible = [cte for each in clauses if each is not node for cte in each.expressions]
        if any(cte.alias.lower() == table.name.lower() for cte in visible):
            return False
        node = parent
    return True
