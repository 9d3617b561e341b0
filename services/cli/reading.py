"""Reads the projections, once they show what the user has just done."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from difflib import get_close_matches

from aiokafka import TopicPartition

from ...infra import kafka, postgres
from ...infra.errors import OntickError
from ...infra.postgres import Connection
from ...infra.settings import Settings
from ...infra.topics import Topics, admin_client
from ...projections import reads
from .output import warn

# How long a projector may make no progress, and how long one that does is waited for.
STALL_SECONDS = 3
CATCH_UP_SECONDS = 15


@asynccontextmanager
async def fresh_database(settings: Settings) -> AsyncIterator[Connection]:
    """Old rows are better than none, so a projector that is behind is only a warning."""
    async with postgres.connect(settings) as connection:
        if doubt := await catch_up(connection, settings, [settings.org]):
            warn(f"warning: this may be out of date: {doubt}")
        yield connection


async def catch_up(connection: Connection, settings: Settings, orgs: Sequence[str]) -> str | None:
    """Waits until the views hold all that has been decided for the orgs, or says why not."""
    try:
        ends = await _ends_of_events(settings, orgs)
    except OntickError as error:
        await reads.projection_status(connection)
        return str(error)
    began = moved = time.monotonic()
    least = None
    while True:
        rows = await reads.projection_status(connection)
        done = {row["partition"]: row["next_offset"] for row in rows}
        # The last offset is a transaction's commit marker, which is not a record.
        behind = sum(max(0, end - 1 - done.get(partition, 0)) for partition, end in ends.items())
        if not behind:
            return None
        now = time.monotonic()
        if behind != least:
            least, moved = behind, now
        if now - moved > STALL_SECONDS or now - began > CATCH_UP_SECONDS:
            return "the database is behind the scheduler; is `ontick serve projector` keeping up?"
        await asyncio.sleep(0.02)


async def _ends_of_events(settings: Settings, orgs: Sequence[str]) -> dict[int, int]:
    name = f"{settings.prefix}.events"
    async with kafka.reaching(settings, STALL_SECONDS):
        async with admin_client(settings) as admin:
            # Asking for it by name could create it.
            found = [each for each in await admin.describe_topics() if each["topic"] == name]
        if not found:
            raise OntickError(f"Kafka at {settings.kafka} shows no topic {name}")
        topics = Topics(settings.prefix, len(found[0]["partitions"]))
        wanted = {TopicPartition(name, topics.partition_of(org)) for org in orgs}
        async with kafka.consumer(settings) as consumer:
            ends = await consumer.end_offsets(list(wanted))
    return {place.partition: end for place, end in ends.items()}


async def no_such_job(connection: Connection, org: str, job_id: str) -> OntickError:
    close = get_close_matches(job_id, await reads.job_ids(connection, org), n=1)
    hint = f"; did you mean {close[0]!r}?" if close else ""
    return OntickError(f"there is no job {job_id!r} in org {org}{hint}")
