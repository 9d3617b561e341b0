"""Keeps one org's burst of commands from delaying the rest of its partition.

Input is decided in the order of the topic, until commands have used up their share of a batch. An
org's further commands are then set aside, and the orgs that have some take turns. Ticks, workers'
messages and other orgs' commands go ahead of them. One org's commands never change their order.

What is set aside is only in memory. So each position says from which offset an org's commands are
still waiting, and the next owner reads them again.
"""

import time
from collections import deque
from collections.abc import Mapping

from aiokafka import ConsumerRecord

from ...events.intake import command_org, type_of
from .batch import CommandBatch
from .command_buffer import weight

# A share ends at either limit. Events are what makes a commit slow, but a command can also take
# much CPU time and write next to nothing, as a backfill that is refused does.
SHARE_SECONDS = 0.06
SHARE_EVENTS = 2000
# With this much set aside, reading waits. Each org that has commands waiting is in the position.
MAX_WAITING_BYTES = 64 * 1024 * 1024
MAX_WAITING_ORGS = 1000


class Turns:
    """`read_before` and `waiting` are the `next_offset` and `waiting` of the last position."""

    def __init__(self, read_before: int, waiting: Mapping[str, int]) -> None:
        self.read_before = read_before
        # Until that offset is reached again: where each org's undecided commands begin.
        self._to_read_again = dict(waiting)
        # The next org to have a turn is first.
        self._queues: dict[str, deque[ConsumerRecord]] = {}
        self._bytes = 0
        self._seconds_used, self._events_used = 0.0, 0

    def __len__(self) -> int:
        return sum(map(len, list(self._queues.values())))

    def waiting(self) -> dict[str, int]:
        """For the position: the offset from which each org's commands are still to be decided."""
        return self._to_read_again | {org: queue[0].offset for org, queue in self._queues.items()}

    def blocks(self, record: ConsumerRecord, batch: CommandBatch, *, in_outage: bool) -> bool:
        """Whether this record must wait for a later batch. A command can still be set aside."""
        if batch.full and command_org(record.value) is None:
            return True
        if not self._queues:
            return False
        if self._bytes >= MAX_WAITING_BYTES or len(self._queues) >= MAX_WAITING_ORGS:
            return True
        # A job that was paused during an outage must not catch up at the tick that ends it. And
        # a command from before a clock reset would bring the wrong time back.
        kind = type_of(record.value)
        return kind == "clock.reset" or (in_outage and kind == "clock.tick")

    def take(self, record: ConsumerRecord, batch: CommandBatch) -> None:
        """Gives the next record of the topic to the batch, or sets it aside."""
        org = command_org(record.value)
        if record.offset < self.read_before:
            if org is not None and record.offset >= self._to_read_again.get(org, self.read_before):
                self._set_aside(org, record)
        elif org is None:
            batch.take(record)
        elif org in self._queues or self._share_is_used or batch.full:
            self._set_aside(org, record)
        else:
            self._decide(record, batch)
        if record.offset + 1 >= self.read_before:
            self._to_read_again.clear()

    def finish(self, batch: CommandBatch) -> None:
        """Ends the batch with a share of what was set aside, one command of each org at a time."""
        self._seconds_used, self._events_used = 0, 0
        while self._queues:
            org = next(iter(self._queues))
            queue = self._queues.pop(org)
            record = queue.popleft()
            self._bytes -= weight(record)
            if queue:
                self._queues[org] = queue
            if org in self._to_read_again:
                self._to_read_again[org] = record.offset + 1
            self._decide(record, batch)
            if self._share_is_used or batch.large:
                break
        self._seconds_used, self._events_used = 0, 0

    @property
    def _share_is_used(self) -> bool:
        return self._seconds_used >= SHARE_SECONDS or self._events_used >= SHARE_EVENTS

    def _set_aside(self, org: str, record: ConsumerRecord) -> None:
        self._queues.setdefault(org, deque()).append(record)
        self._bytes += weight(record)

    def _decide(self, record: ConsumerRecord, batch: CommandBatch) -> None:
        began, events_before = time.thread_time(), batch.out.event_count
        batch.take(record)
        self._seconds_used += time.thread_time() - began
        self._events_used += batch.out.event_count - events_before
