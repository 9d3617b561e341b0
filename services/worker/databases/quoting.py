"""Names and values as SQL. Both databases quote alike."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from sqlglot import exp

from ..execution import RunFailed

_PART = r'"(?:[^"]|"")+"|[^.]+'
_TABLE = re.compile(rf"(?:({_PART})\.)??({_PART})")


def quote(name: str) -> str:
    return exp.to_identifier(_whole(name), quoted=True).sql("postgres")


def quote_all(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def literal(text: str) -> str:
    return exp.Literal.string(_whole(text)).sql("postgres")


def time_text(at: datetime) -> str:
    return at.astimezone(UTC).replace(tzinfo=None).isoformat(" ")


def timestamp(at: datetime) -> str:
    """With no zone: in a UTC session that compares rightly with every type of date and time."""
    return f"TIMESTAMP '{time_text(at)}'"


class Table(NamedTuple):
    schema: str
    name: str
    catalog: str | None = None

    @property
    def sql(self) -> str:
        return ".".join(quote(part) for part in (self.catalog, self.schema, self.name) if part)

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"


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


def _whole(text: str) -> str:
    # Both drivers would end the statement at a NUL.
    if "\0" in text:
        raise RunFailed(f"{text[:80]!r} contains a NUL character, which SQL cannot hold")
    return text
