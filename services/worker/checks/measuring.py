"""Many measurements of one result, in one statement.

The user's query runs once, so all of them see the same rows, and nothing is written, so a check
can run on a read-only replica.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ....events.quality import ColumnProfile
from ....events.work import clip
from ..databases import Column, Database
from ..databases.quoting import quote_all

RESULT = "ontick_result"
MAX_SHOWN_CHARACTERS = 100


class Measure(NamedTuple):
    """Aggregates over `rows`: two whole numbers and two values of any type."""

    number: str
    second_number: str = "NULL"
    value: str = "NULL"
    second_value: str = "NULL"
    rows: str = RESULT


class Reading(NamedTuple):
    number: int
    second_number: int | None
    value: str | None
    second_value: str | None


class Subject:
    """A query's result, about to be measured."""

    def __init__(self, database: Database, query: str) -> None:
        self._database = database
        self.columns = _named_apart(database.columns(query))
        names = quote_all(column.name for column in self.columns)
        self._head = f"WITH {RESULT}({names}) AS MATERIALIZED (SELECT * FROM {query} AS q)"

    def try_out(self, measure: Measure) -> None:
        """Raises what the database has against the measure's SQL, without running it."""
        self._database.columns(f"({self._head} {_select(0, measure)})")

    def read(self, measures: Sequence[Measure]) -> list[Reading]:
        selects = " UNION ALL ".join(_select(*numbered) for numbered in enumerate(measures))
        rows = sorted(self._database.rows(f"{self._head} {selects}"))
        return [
            Reading(number, second, value and clip(value), other and clip(other))
            for _, number, second, value, other in rows
        ]


def comparable(column: Column) -> str:
    """The column, or its text if its type may have no order or no equality."""
    ordered = column.family in ("number", "time", "text") or column.type.lower() == "interval"
    return column.sql if ordered else f"CAST({column.sql} AS TEXT)"


def profile_measure(column: Column) -> Measure:
    value = comparable(column)
    return Measure(
        f"count(*) - count({value})", f"count(DISTINCT {value})", f"min({value})", f"max({value})"
    )


def profile(column: Column, reading: Reading) -> ColumnProfile:
    return ColumnProfile(clip(column.name, 256), clip(column.type, 256), *reading)


def _select(index: int, measure: Measure) -> str:
    numbers = (f"CAST({part} AS BIGINT)" for part in measure[:2])
    values = (f"left(CAST({part} AS TEXT), {MAX_SHOWN_CHARACTERS})" for part in measure[2:4])
    return f"SELECT {index}, {', '.join([*numbers, *values])} FROM {measure.rows}"


def _named_apart(columns: list[Column]) -> list[Column]:
    """PostgreSQL lets a result repeat a name, as `count` or `?column?`."""
    named: dict[str, Column] = {}
    for column in columns:
        name, repeat = column.name, 0
        while name in named:
            repeat += 1
            name = f"{column.name[:55]}_{repeat}"
        named[name] = column._replace(name=name)
    return list(named.values())
