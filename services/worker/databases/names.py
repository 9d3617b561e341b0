"""Columns and tables, and how users name them."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from ..execution import RunFailed

_PART = r'"(?:[^"]|"")+"|[^.]+'
_TABLE = re.compile(rf"(?:({_PART})\.)??({_PART})")

# "number" is an integer or a decimal, and "time" is a date or a timestamp.
Family = Literal["number", "float", "time", "text", "enum", "boolean", "json", "other"]


class Column(NamedTuple):
    name: str
    # As the database writes it in a table's definition.
    type: str
    family: Family
    # The name, quoted for its database.
    sql: str


class Table(NamedTuple):
    schema: str
    name: str
    # The whole name, quoted for its database.
    sql: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"


def listed(columns: Iterable[Column]) -> str:
    return ", ".join(column.sql for column in columns)


def find_column(columns: Sequence[Column], name: str) -> Column | None:
    """By its exact name, or else whatever the case, as unquoted SQL would find it."""
    found = [column for column in columns if column.name == name] or [
        column for column in columns if column.name.lower() == unquoted(name).lower()
    ]
    return found[0] if found else None


def split_name(text: str) -> tuple[str | None, str]:
    """The schema, if any, and the name. Double quotes are needed only around a part with a dot."""
    match = _TABLE.fullmatch(text)
    if match is None:
        raise RunFailed(f"{text!r} is not a table's name: write table or schema.table")
    return match[1] and unquoted(match[1]), unquoted(match[2])


def unquoted(name: str) -> str:
    if len(name) > 2 and name[0] == name[-1] == '"':
        return name[1:-1].replace('""', '"')
    return name
