"""Keeps a list of each schedule's coming occurrences, from which the jobs view takes the next.

Only `events/cron.py` knows when a schedule fires. The view stays right as time passes because the
list reaches ahead, and is made again when half of the time that it covers has gone. Jobs with the
same expression share one list.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from ..events.schedule import Schedule, schedule_of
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
_SQL = statements("schedules.sql")


async def add(connection: Connection, crons: Iterable[str]) -> None:
    """Makes a list for each valid expression that has none."""
    if valid := [cron for cron in set(crons) if schedule_of(cron)]:
        now, missing = (await connection.fetch(_SQL["missing"], valid))[0]
        for first in range(0, len(missing), _ADDED_AT_ONCE):
            await _write(connection, missing[first : first + _ADDED_AT_ONCE], now)


async def refresh(connection: Connection) -> bool:
    """Makes again some of the lists that are half used. Returns whether more may be waiting."""
    if taken := await connection.fetch(_SQL["take_due"], _REFRESHED_AT_ONCE):
        await _write(connection, [row["cron"] for row in taken], taken[0]["now"])
    return len(taken) == _REFRESHED_AT_ONCE


async def match_jobs(connection: Connection) -> None:
    """Makes the lists that the stored jobs lack, and deletes those that no job uses."""
    in_use = await connection.fetchval(_SQL["in_use"])
    await connection.execute(_SQL["delete_others"], in_use)
    await add(connection, in_use)


async def _write(connection: Connection, crons: Sequence[str], now: datetime) -> None:
    length = min(_LONGEST_LIST, _OCCURRENCES_AT_ONCE // len(crons))
    rows = [
        (cron, upcoming, now + (upcoming[-1] - now) / 2)
        for cron in crons
        if (schedule := schedule_of(cron)) and (upcoming := _upcoming(schedule, now, length))
    ]
    await connection.copy_records_to_table("schedules", records=rows)


def _upcoming(schedule: Schedule, now: datetime, length: int) -> list[datetime]:
    found = []
    for at in schedule.upcoming(now):
        found.append(at)
        if len(found) == length or at - now > _LOOK_AHEAD:
            break
    return found
