"""Snapshots on their topic: chunks, then a manifest. One that is in doubt is passed over."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any
from zlib import crc32

from aiokafka import TopicPartition
from msgspec import Struct, json

from ...events.log import VERSION
from ...infra.kafka import producer, read_range
from ...infra.settings import Settings
from .core.state import Org
from .snapshot_format import SnapshotReader

log = logging.getLogger(__name__)

CHUNK_BYTES = 512 * 1024
_MANIFEST_KEY = b"manifest"
# How far back a sound snapshot is looked for. A manifest, a snapshot's chunks and a stray record
# are one step each.
_MAX_STEPS_BACK = 40


class Anchor(Struct, frozen=True):
    """The last event record that a snapshot includes. The checksum tells it from another log's."""

    offset: int
    checksum: int


class SnapshotManifest(Struct, kw_only=True):
    v: int = VERSION
    id: str
    at: datetime
    anchor: Anchor
    first_offset: int
    checksum: int


async def write(
    settings: Settings,
    place: TopicPartition,
    lines: Iterator[bytes],
    anchor: Anchor,
    at: datetime,
) -> None:
    """Waits for each chunk, which lets the scheduler's own work go on between them."""
    name, checksum, first_offset = secrets.token_hex(8), 0, None
    async with producer(settings) as client:

        async def send(key: bytes, value: bytes) -> int:
            async with asyncio.timeout(30):
                sent = await client.send_and_wait(place.topic, value, key, place.partition)
            return int(sent.offset)

        for index, chunk in enumerate(_chunks(lines)):
            checksum = crc32(chunk, checksum)
            offset = await send(f"{name}/{index}".encode(), chunk)
            first_offset = offset if first_offset is None else first_offset
        manifest = SnapshotManifest(
            id=name, at=at, anchor=anchor, first_offset=first_offset or 0, checksum=checksum
        )
        await send(_MANIFEST_KEY, json.encode(manifest))


def _chunks(lines: Iterator[bytes]) -> Iterator[bytes]:
    buffer = bytearray()
    for line in lines:
        buffer += line
        while len(buffer) >= CHUNK_BYTES:
            yield bytes(buffer[:CHUNK_BYTES])
            del buffer[:CHUNK_BYTES]
    yield bytes(buffer)


async def manifests(
    client: Any, place: TopicPartition
) -> AsyncIterator[tuple[SnapshotManifest, int]]:
    """The latest manifests, newest first, each with its offset."""
    start = (await client.beginning_offsets([place]))[place]
    offset = (await client.end_offsets([place]))[place] - 1
    for _ in range(_MAX_STEPS_BACK):
        if offset < start:
            break
        for record in [each async for each in read_range(client, place, offset, offset + 1)]:
            if record.key != _MANIFEST_KEY:
                # A chunk's key says how many more chunks of its snapshot lie before it.
                with suppress(ValueError):
                    offset -= max(0, int((record.key or b"").partition(b"/")[2]))
                continue
            try:
                manifest = json.decode(record.value or b"", type=SnapshotManifest)
            except ValueError as error:
                pass_over(place, f"its manifest is unreadable: {error}")
                continue
            if start <= manifest.first_offset < offset:
                yield manifest, offset
            else:
                pass_over(place, "its first chunks are gone")
        offset -= 1


async def load(
    client: Any, place: TopicPartition, manifest: SnapshotManifest, end: int, only_org: str | None
) -> dict[str, Org] | None:
    """The orgs in the snapshot whose manifest is at offset `end`, if it is sound."""
    if manifest.v > VERSION:
        pass_over(place, f"it is in format {manifest.v}, which is newer than {VERSION}")
        return None
    reader, checksum, prefix = SnapshotReader(only_org, manifest.v), 0, f"{manifest.id}/".encode()
    async for record in read_range(client, place, manifest.first_offset, end):
        if (record.key or b"").startswith(prefix) and record.value:
            checksum = crc32(record.value, checksum)
            try:
                reader.feed(record.value)
            # The checksum is known only at the end, and damaged state can raise anything.
            except Exception as error:
                pass_over(place, f"it is damaged: {error!r}")
                return None
    if checksum != manifest.checksum:
        pass_over(place, "its checksum is wrong")
        return None
    return reader.orgs


def pass_over(place: TopicPartition, reason: str) -> None:
    log.warning("passing over a snapshot", extra={"partition": place.partition, "reason": reason})
