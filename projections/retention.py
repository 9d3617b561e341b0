"""Deletes the history that is older than the `history_days` setting. The events keep all of it."""

import asyncio
import logging

import asyncpg

from ..infra import postgres
from ..infra.errors import OntickError
from ..infra.postgres import Connection
from ..infra.settings import Settings
from .migrate import LIVE_SCHEMA
from .sql import statements

logger = logging.getLogger(__name__)

_EVERY_SECONDS = 3600
_RETRY_SECONDS = 60
# Each transaction is short, so that it never holds up the projector or a rebuild for long.
_ROWS_AT_ONCE = 20_000
# The tables that only grow, each with the column that says when a row became history.
_JOURNALS = {
    "agent_uptime": "stopped_at",
    "charges": "at",
    "command_results": "at",
    "dbt_results": "at",
    "notifications": "at",
    "outages": "until",
    "passed_occurrences": "at",
    "quality_results": "at",
    "quarantines": "lifted_at",
    "skipped_occurrences": "at",
}
_SQL = statements("retention.sql")
_DELETIONS = [
    *(_SQL["runs"].format(table=table) for table in ("succeeded_runs", "unsuccessful_runs")),
    *(_SQL["journal"].format(table=table, time=time) for table, time in _JOURNALS.items()),
    _SQL["changes_of_deleted_jobs"],
    _SQL["repeated_changes"],
    _SQL["deleted_jobs"],
]


async def keep_expiring(settings: Settings) -> None:
    """Runs beside the active projector, on a connection of its own, until it is canceled."""
    while settings.history_days is not None:
        try:
            async with postgres.connect(settings, name="ontick-retention") as connection:
                await expire(connection, settings.history_days)
        except (OntickError, asyncpg.PostgresError) as error:
            logger.warning("could not delete old history, and will try again: %s", error)
            await asyncio.sleep(_RETRY_SECONDS)
        else:
            await asyncio.sleep(_EVERY_SECONDS)


async def expire(connection: Connection, days: int | None, schema: str = LIVE_SCHEMA) -> None:
    """Deletes what ended more than `days` ago. With None, it deletes nothing."""
    if days is None:
        return
    await connection.execute(f"SET search_path = {schema}")
    # The time is recorded first, so that `why` never takes a deleted run for one that never was.
    cutoff = await connection.fetchval(_SQL["record_cutoff"], days)
    for deletion in _DELETIONS:
        while await connection.fetchval(deletion, cutoff, _ROWS_AT_ONCE) == _ROWS_AT_ONCE:
            pass
