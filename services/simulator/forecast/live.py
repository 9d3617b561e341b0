"""A forecast of a real org. It only reads: the org's events, and the history of its runs."""

import asyncio
import logging
from datetime import UTC, datetime
from importlib.resources import files

import asyncpg

from ....events.times import INSTANT, SECOND
from ....infra import postgres
from ....infra.errors import OntickError, Unreachable
from ....infra.settings import Settings
from ...scheduler.restore import read_org
from ..workers import Behaviour
from .future import Durations
from .predict import MAX_HOURS, Commands, predict
from .records import Forecast

log = logging.getLogger(__name__)
HISTORY_SECONDS = 10


async def forecast_org(
    settings: Settings, org: str, hours: float = 24, proposed: Commands | None = None
) -> Forecast:
    """An org that does not exist has an empty forecast. `proposed` is an apply file's commands."""
    if not 0 < hours <= MAX_HOURS:
        raise OntickError(f"hours must be above 0 and at most {MAX_HOURS}")
    present = await read_org(settings, org)
    job_ids = list(present.orgs[org].jobs) if org in present.orgs else []
    durations = await _recent_durations(settings, org, job_ids) if job_ids else {}
    start = (max(present.now, datetime.now(UTC)) + SECOND - INSTANT).replace(microsecond=0)
    if proposed is not None:
        proposed = [{"actor": settings.actor, **command} for command in proposed]
    return await asyncio.to_thread(
        predict, present, org, start, hours=hours, durations=durations, proposed=proposed
    )


async def _recent_durations(settings: Settings, org: str, job_ids: list[str]) -> Durations:
    query = files(__package__).joinpath("durations.sql").read_text("utf-8")
    try:
        async with postgres.connect(settings) as connection:
            rows = await connection.fetch(query, org, job_ids, timeout=HISTORY_SECONDS)
    except (Unreachable, asyncpg.PostgresError, TimeoutError) as error:
        # The scheduler's own state has each job's last duration, which will do.
        log.warning("no run history, so each job's last duration is used: %s", error)
        return {}
    return {
        (job_id, full): Behaviour(max(0, seconds), max(0, delivery_seconds))
        for job_id, full, seconds, delivery_seconds in rows
    }
