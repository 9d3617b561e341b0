"""Which rows of its source a load with a cursor has yet to read.

A transaction can commit a row after others with greater values have been read. So a value only
*settles* when a read has begun a whole look-back after it was first seen. Until then, the rows
before it are read again: as far back as the look-back for a time, and for a number whenever
their tally has changed. Rows whose cursor is NULL are in no order, and are read every time.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from msgspec import structs

from ....events.times import parse_time
from ....events.zones import UNZONED, midnight_before
from ..databases import Column, Database
from ..execution import RunFailed
from .record import CursorPosition

# Even with no look-back, more rows may be written in the second of the newest one.
_SECOND = timedelta(seconds=1)
_LONGEST_CLOCK_CHANGE = timedelta(hours=2)


def clock() -> datetime:
    return datetime.now(UTC)


class SourceCursor:
    def __init__(
        self, source: Database, relation: str, column: Column, look_back: float, zone: str | None
    ) -> None:
        if column.family not in ("time", "number"):
            raise RunFailed(
                f"cursor: {column.name} is {column.type}, not a timestamp, a date or a whole or"
                " decimal number. Cast it in the job's sql"
            )
        self._source, self._relation, self._column = source, relation, column
        self._look_back = timedelta(seconds=look_back)
        if source.runs_backwards(column):
            self._look_back += _LONGEST_CLOCK_CHANGE
        self._zone = zone
        self._is_time = column.family == "time"
        # Before the source takes its snapshot.
        self._began = clock()

    def advance(self, position: CursorPosition) -> tuple[str, CursorPosition]:
        """A condition for the rows to read, and the position after them.

        Call it in the snapshot that then reads them.
        """
        look_back = self._look_back.total_seconds()
        if look_back > position.look_back_seconds:
            position = structs.replace(position, settled=None)
        start = self._time_start(position) if self._is_time else self._number_start(position)
        newest = self._newest(start) or position.newest
        settled, settling = position.settled, position.settling
        if settling and self._began - settling[1] >= max(self._look_back, _SECOND):
            settled, settling = settling[0], None
        if newest and newest != settled and not settling:
            settling = newest, clock()
        moved = CursorPosition(position.scope, newest, look_back, settled, settling)
        if not self._is_time:
            moved = structs.replace(moved, tally=self._tally(moved))
        return f"({start} OR {self._column.sql} IS NULL)", moved

    def _time_start(self, position: CursorPosition) -> str:
        cursor, bounds = self._column.sql, ["TRUE"]
        # A value that Python cannot hold, such as -infinity, sets no bound.
        with suppress(ValueError, OverflowError):
            newest = parse_time(position.newest, UNZONED)
            # A column with no zone is followed in its own terms, whatever clocks they are of.
            is_zoned = newest.tzinfo is not UNZONED
            zone = self._zone if is_zoned else None
            start = newest - self._look_back
            # A date stands for its whole day.
            if newest == midnight_before(newest, zone):
                start = midnight_before(start, zone)
            bounds.append(f"{cursor} >= {self._time(start, is_zoned)}")
            settled = parse_time(position.settled)
            # A round time may stand for an hour or a day that is still gaining rows.
            is_round = not (settled.second or settled.microsecond)
            bounds.append(f"{cursor} {'>=' if is_round else '>'} {self._time(settled, is_zoned)}")
        return " AND ".join(bounds)

    def _time(self, at: datetime, is_zoned: bool) -> str:
        if is_zoned:
            return self._source.constant(at.isoformat(" "), self._column)
        return f"TIMESTAMP '{at.replace(tzinfo=None)}'"

    def _number_start(self, position: CursorPosition) -> str:
        none_came_late = position.newest is not None and self._tally(position) == position.tally
        return self._compared(">=", position.newest if none_came_late else position.settled)

    def _newest(self, start: str) -> str | None:
        source, cursor = self._source, self._column.sql
        # One row dated in the future must not carry the position past the rows still to come.
        sound = f"NOT ({source.is_nan(self._column)})"
        if self._is_time:
            sound = f"{cursor} <= CURRENT_TIMESTAMP"
        newest: str | None = source.value(
            f"SELECT {source.as_text(f'max({cursor})')} FROM {self._relation}"
            f" WHERE {start} AND {sound}"
        )
        return newest

    def _tally(self, position: CursorPosition) -> str:
        source, cursor = self._source, self._column.sql
        [(count, total)] = source.rows(
            f"SELECT count({cursor}), {source.as_text(f'sum({cursor})')} FROM {self._relation}"
            f" WHERE {self._compared('>=', position.settled)}"
            f" AND {self._compared('<=', position.newest)}"
        )
        return f"{count} {total}"

    def _compared(self, operator: str, value: str | None) -> str:
        if value is None:
            return "TRUE"
        return f"{self._column.sql} {operator} {self._source.constant(value, self._column)}"
