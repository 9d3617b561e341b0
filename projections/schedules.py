"""Keeps a list of each schedule's coming occurrences, from which the jobs view takes the next.

Only `events/schedule.py` knows when a schedule fires. The view stays right as time passes because
the list reaches ahead, and is made again when half of the time that it covers has gone. Jobs with
the same expression and calendar share one list.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from asyncpg import Record

from ..events.calendars import calendar_from
from ..events.schedule import schedule_of
from ..events.schedule_words import cron_words
from ..infra.postgres import Connection
from .sql import statements

# A list ends with the first occurrence beyond this, unless it reaches its greatest length first.
_LOOK_AHEAD = timedelta(days=7)
_LONGEST_LIST = 1440
# Schedules that are written together share this many occurrences, so that a save of many jobs is
# not slowed down. Their shorter lists are made again sooner.
_OCCURRENCES_AT_ONCE = 10_000
_ADDED_AT_ONCE = 2000
_REFRESHED_AT_ONCE = 200
_COLUMNS = ("cron", "calendar", "words", "upcoming", "ends", "refresh_at")
_SQL = statements("schedules.sql")

# An expression, and its calendar as text.
Saved = tuple[str, str]


async def add(connection: Connection, saved: Iterable[Saved]) -> None:
    """Makes a list for each valid schedule that has none."""
    valid = [each for each in set(saved) if schedule_of(each[0], calendar_from(each[1]))]
    for first in range(0, len(valid), _ADDED_AT_ONCE):
        columns = zip(*valid[first : first + _ADDED_AT_ONCE], strict=True)
        await _write(connection, await connection.fetch(_SQL["missing"], *columns))


async def refresh(connection: Connection) -> bool:
    """Makes again some of the lists that are half used. Returns whether more may be waiting."""
    taken = await connection.fetch(_SQL["take_due"], _REFRESHED_AT_ONCE)
    await _write(connection, taken)
    return len(taken) == _REFRESHED_AT_ONCE


async def match_jobs(connection: Connection) -> None:
    """Makes the lists that the stored jobs lack, and deletes those that no job uses."""
    await connection.execute(_SQL["delete_unused"])
    await add(connection, map(tuple, await connection.fetch(_SQL["unlisted"])))


async def _write(connection: Connection, wanted: Sequence[Record]) -> None:
    if wanted:
        length = min(_LONGEST_LIST, _OCCURRENCES_AT_ONCE // len(wanted))
        rows = [row for cron, text, now in wanted if (row := _row(cron, text, now, length))]
        await connection.copy_records_to_table("schedules", records=rows, columns=_COLUMNS)


def _row(cron: str, text: str, now: datetime, length: int) -> tuple[object, ...] | None:
    calendar = calendar_from(text)
    if (schedule := schedule_of(cron, calendar)) is None:
        return None
    described = (cron, text, cron_words(cron, calendar))
    upcoming = []
    for at in schedule.upcoming(now):
        upcoming.append(at)
        if len(upcoming) == length or at - now > _LOOK_AHEAD:
            return *described, upcoming, False, now + (at - now) / 2
    return *described, upcoming, True, None
