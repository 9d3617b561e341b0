"""Writes a batch's records in one fenced transaction."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka.producer import sender

from ...infra.hung_transactions import HungTransactions, guard, transaction_headers
from ...infra.kafka import producer
from ...infra.settings import Settings
from ...infra.topics import Topics

TRANSACTION_SECONDS = 10
Record = tuple[bytes | None, bytes]
# By the topic's short name and the partition.
Records = dict[tuple[str, int], list[Record]]

# A transaction that starts right after another finds the broker still finishing that one.
# aiokafka then waits 20 ms, which is several times as long as the broker takes.
sender.BACKOFF_OVERRIDE = 0.004


class TransactionWriter:
    """Discard it after any error, because a delayed commit could land on its next transaction."""

    def __init__(self, client: Any, topics: Topics, hung: HungTransactions) -> None:
        self._client, self._topics, self.hung = client, topics, hung

    async def commit(self, records: Records) -> dict[tuple[str, int], int]:
        """Returns the offset of the last record in each place."""
        headers = transaction_headers()
        async with asyncio.timeout(TRANSACTION_SECONDS):
            await self._client.begin_transaction()
            # aiokafka commits even if a send has failed, so every one is awaited first.
            ends = await asyncio.gather(
                *(self._send(*to, each, headers) for to, each in records.items())
            )
            await self._client.commit_transaction()
        return dict(zip(records, ends, strict=True))

    async def _send(
        self, topic: str, partition: int, records: list[Record], headers: list[tuple[str, bytes]]
    ) -> int:
        name, receipts = self._topics.name(topic), []
        batch = self._client.create_batch()
        (key, value), *rest = records
        batch.append(timestamp=None, key=key, value=value, headers=headers)
        for key, value in rest:
            if batch.append(timestamp=None, key=key, value=value) is None:
                receipts.append(await self._client.send_batch(batch, name, partition=partition))
                batch = self._client.create_batch()
                batch.append(timestamp=None, key=key, value=value, headers=headers)
        count = batch.record_count()
        receipts.append(await self._client.send_batch(batch, name, partition=partition))
        return int((await asyncio.gather(*receipts))[-1].offset + count - 1)


@asynccontextmanager
async def fencing_writer(
    settings: Settings, topics: Topics, partition: int
) -> AsyncIterator[TransactionWriter]:
    """From here on, no earlier owner of the partition can commit, and none has left a
    transaction hanging.
    """
    async with (
        producer(
            settings,
            transactional_id=f"{settings.prefix}.scheduler.{partition}",
            transaction_timeout_ms=TRANSACTION_SECONDS * 1000,
        ) as client,
        guard(client, topics, partition) as hung,
    ):
        yield TransactionWriter(client, topics, hung)
