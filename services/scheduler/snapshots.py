"""Snapshots on their topic: chunks, then a manifest. Any doubt about one means a full replay."""

import asyncio
import logging
import secrets
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any
from zlib import crc32

from aiokafka import TopicPartition
from msgspec import DecodeError, Struct, json

from ...infra.kafka import producer, read_range
from ...infra.settings import Settings
from .core.state import Org
from .snapshot_format import VERSION, Thaw

log = logging.getLogger(__name__)

CHUNK_BYTES = 512 * 1024
_MANIFEST_KEY = b"manifest"
# How many unfinished snapshots and stray records may lie after the newest manifest.
_MAX_STEPS_BACK = 20


class Anchor(Struct, frozen=True):
    """The last event record that the state includes. Its checksum ties it to this very log."""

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
    settings: Settings, place: TopicPartition, lines: Iterator[bytes], anchor: Anchor, at: datetime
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


async def load(
    client: Any, place: TopicPartition, only_org: str | None = None
) -> tuple[SnapshotManifest, dict[str, Org]] | None:
    """The newest snapshot, if there is one and it is sound."""
    start = (await client.beginning_offsets([place]))[place]
    end = (await client.end_offsets([place]))[place]
    try:
        found = await _newest_manifest(client, place, start, end)
        if found is None:
            return None
        manifest, offset = found
        if manifest.v != VERSION or not start <= manifest.first_offset < offset:
            raise ValueError("it is of another version, or its first chunks are gone")
        thaw, checksum, prefix = Thaw(only_org), 0, f"{manifest.id}/".encode()
        async for record in read_range(client, place, manifest.first_offset, offset):
            if (record.key or b"").startswith(prefix) and record.value:
                checksum = crc32(record.value, checksum)
                thaw.feed(record.value)
        if checksum != manifest.checksum:
            raise ValueError("its checksum is wrong")
    except (DecodeError, ValueError, KeyError) as error:
        details = {"partition": place.partition, "reason": str(error)}
        log.warning("passing over a snapshot", extra=details)
        return None
    return manifest, thaw.orgs


async def _newest_manifest(
    client: Any, place: TopicPartition, start: int, end: int
) -> tuple[SnapshotManifest, int] | None:
    offset = end - 1
    for _ in range(_MAX_STEPS_BACK):
        if offset < start:
            break
        for record in [each async for each in read_range(client, place, offset, offset + 1)]:
            if record.key == _MANIFEST_KEY:
                return json.decode(record.value or b"", type=SnapshotManifest), offset
            # A chunk's key says how many more of its snapshot lie before it.
            with suppress(ValueError):
                offset -= max(0, int((record.key or b"").partition(b"/")[2]))
        offset -= 1
    return None
