"""Many measurements of one result, in one statement.

The user's query runs once, or at least on one snapshot, so all of them see the same rows. Nothing
is written, so a check can run on a read-only replica.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ....events.quality import ColumnProfile
from ....events.work import clip
from ..databases import Column, Database

RESULT = "ontick_result"
MAX_SHOWN_CHARACTERS = 100
_WITH_MIN_AND_MAX = ("number", "float", "time", "text")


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


class CheckedResult:
    """A query's result, about to be measured."""

    def __init__(self, database: Database, query: str) -> None:
        self.database = database
        self.columns = database.columns(query)
        self._comparable = {column for column in self.columns if database.can_compare(column)}
        self._head = database.with_query(RESULT, self.columns, query)

    def can_compare(self, column: Column) -> bool:
        return column in self._comparable

    def comparable(self, column: Column) -> str:
        """The column, or its text if its type has no equality or no order."""
        database = self.database
        return database.exact(column) if self.can_compare(column) else database.as_text(column.sql)

    def profile_measure(self, column: Column) -> Measure:
        value = self.comparable(column)
        least, greatest = f"min({value})", f"max({value})"
        if self.can_compare(column) and column.family not in _WITH_MIN_AND_MAX:
            # Many types that can be sorted have no min or max, such as PostgreSQL's uuid.
            least, greatest = (
                f"(SELECT {value} FROM {RESULT} WHERE NOT ({value} IS NULL)"
                f" ORDER BY 1 {way} LIMIT 1)"
                for way in ("ASC", "DESC")
            )
        return Measure(f"count(*) - count({value})", f"count(DISTINCT {value})", least, greatest)

    def try_out(self, measure: Measure) -> None:
        """Raises the error that the database finds in the measure's SQL, without running it."""
        self.database.columns(f"({self._head} {self._select(0, measure)})")

    def read(self, measures: Sequence[Measure]) -> list[Reading]:
        selects = " UNION ALL ".join(self._select(*numbered) for numbered in enumerate(measures))
        rows = sorted(self.database.rows(f"{self._head} {selects}"))
        return [
            Reading(number, second, value and clip(value), other and clip(other))
            for _, number, second, value, other in rows
        ]

    def _select(self, index: int, measure: Measure) -> str:
        text = self.database.as_text
        numbers = map(self.database.as_integer, measure[:2])
        values = (f"left({text(part)}, {MAX_SHOWN_CHARACTERS})" for part in measure[2:4])
        parts = (f"{part} AS ontick_{n}" for n, part in enumerate([*numbers, *values]))
        return f"SELECT {index}, {', '.join(parts)} FROM {measure.rows}"


def profile(column: Column, reading: Reading) -> ColumnProfile:
    return ColumnProfile(clip(column.name, 256), clip(column.type, 256), *reading)
