"""Reads the projections, once they show what the user has just done."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiokafka import TopicPartition

from ...events.mistakes import did_you_mean
from ...infra import kafka, postgres
from ...infra.errors import OntickError
from ...infra.postgres import Connection
from ...infra.settings import Settings
from ...infra.topics import Topics
from ...projections import reads
from .output import warn

# How long a projector may make no progress, and how long one that does is waited for.
STALL_SECONDS = 3
CATCH_UP_SECONDS = 15
_BEHIND = "the database is behind the scheduler; is `ontick serve projector` keeping up?"


@asynccontextmanager
async def fresh_database(settings: Settings) -> AsyncIterator[Connection]:
    """Old rows are better than none, so a projector that is behind is only a warning."""
    async with postgres.connect(settings) as connection:
        if doubt := await catch_up(connection, settings, [settings.org]):
            warn(f"warning: this may be out of date: {doubt}")
        yield connection


async def catch_up(connection: Connection, settings: Settings, orgs: Sequence[str]) -> str | None:
    """Waits until the views hold all that has been decided for the orgs, or says why not."""
    rows = await reads.projection_status(connection)
    if not rows:
        return _BEHIND
    try:
        ends = await _ends_of_events(settings, Topics(settings.prefix, len(rows)), orgs)
    except OntickError as error:
        return str(error)
    began = moved = time.monotonic()
    least, checks = None, set()
    while time.monotonic() < min(moved + STALL_SECONDS, began + CATCH_UP_SECONDS):
        rows = [
            row for row in await reads.projection_status(connection) if row["partition"] in ends
        ]
        # The last offset is a transaction's commit marker, which is not a record.
        behind = sum(max(0, ends[row["partition"]] - 1 - row["next_offset"]) for row in rows)
        # A crash can leave aborted records at the end, which the projector never counts as read.
        # So it has also caught up once it has reported, in fresh checks, that it has no lag.
        checks |= {row["checked_at"] for row in rows}
        if not behind or (len(checks) > 2 and not any(row["lag"] for row in rows)):
            return None
        if behind != least:
            least, moved = behind, time.monotonic()
        await asyncio.sleep(0.02)
    return _BEHIND


async def _ends_of_events(
    settings: Settings, topics: Topics, orgs: Sequence[str]
) -> dict[int, int]:
    name = topics.name("events")
    async with kafka.time_limit(settings, STALL_SECONDS), kafka.consumer(settings) as consumer:
        # The topics are listed, because asking for this one by name could make Kafka create it.
        if name not in await consumer.topics():
            raise OntickError(f"Kafka at {settings.kafka} shows no topic {name}")
        wanted = {TopicPartition(name, topics.partition_of(org)) for org in orgs}
        return {
            each.partition: end for each, end in (await consumer.end_offsets([*wanted])).items()
        }


async def no_such_job(connection: Connection, org: str, job_id: str) -> OntickError:
    hint = did_you_mean(job_id, await reads.job_ids(connection, org))
    return OntickError(f"there is no job {job_id!r} in org {org}{hint}")
