"""Lays a log's records out over any number of partitions. There is no I/O here.

An org's decisions are copied as they are, and in their order. The other records speak of a whole
partition, so each is written to every new partition that takes orgs from the old one.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from math import gcd
from operator import itemgetter

from msgspec import Struct, json, structs

from ...events.log import AnyEntry, ClockReset, Decision, Outage, Position, read_entry
from ...events.times import EPOCH, FOREVER
from ...infra.topics import Topics
from ..scheduler.core.partition import OUTAGE

_ORGS_PER_OUTAGE = 2000

# The partition, key and value of a record.
PlacedRecord = tuple[int, bytes | None, bytes]


@dataclass
class PartitionSummary:
    """What must be known of an old partition before the first of its records can be placed."""

    orgs: set[str] = field(default_factory=set)
    # For each clock reset: how many records come before it, and the time that it set.
    resets: list[tuple[int, datetime]] = field(default_factory=list)
    records: int = 0
    version: int = 1
    time: datetime = EPOCH
    last_tick_at: datetime | None = None

    def add(self, entry: AnyEntry) -> None:
        if isinstance(entry, Decision):
            self.orgs.add(entry.org)
        elif isinstance(entry, Position):
            self.last_tick_at = entry.last_tick_at
        elif isinstance(entry, ClockReset):
            self.resets.append((self.records, entry.at))
        self.records += 1
        self.version, self.time = max(self.version, entry.v), entry.at


class _EntryHead(Struct):
    """Decoding to this skips a decision's events."""

    type: str
    at: datetime
    org: str = ""


_HEAD = json.Decoder(_EntryHead)


class Repartitioner:
    def __init__(self, old: list[PartitionSummary], topics: Topics) -> None:
        self._old, self._topics = old, topics
        self._same_number = len(old) == topics.partitions
        # For each old partition: the new ones that its orgs go to, with those orgs.
        self._moves: list[dict[int, list[str]]] = []
        for number, summary in enumerate(old):
            moves = defaultdict[int, list[str]](list)
            if self._same_number and summary.records:
                moves[number] = []
            for org in sorted(summary.orgs):
                moves[topics.partition_of(org)].append(org)
            self._moves.append(moves)

    def records(self, read: Callable[[int], Iterable[bytes]]) -> Iterator[PlacedRecord]:
        """`read` gives the records of an old partition, in order."""
        # Two old partitions can share a new one only if they are equal modulo this.
        groups = gcd(len(self._old), self._topics.partitions)
        for group in range(groups):
            numbers = range(group, len(self._old), groups)
            streams = [self._with_merge_times(number, read(number)) for number in numbers]
            for _, number, head, value in heapq.merge(*streams, key=itemgetter(0)):
                if head.type == "decision":
                    yield self._topics.partition_of(head.org), head.org.encode(), value
                elif head.type == "outage" and not self._same_number:
                    outage = read_entry(value)
                    assert isinstance(outage, Outage)
                    for new, orgs in self._moves[number].items():
                        yield from _outage_of(orgs, outage, new)
                # A position is an offset in the old commands topic, and means nothing here.
                elif head.type != "position":
                    yield from ((new, None, value) for new in self._moves[number])
        yield from self._endings()

    def _with_merge_times(
        self, number: int, values: Iterable[bytes]
    ) -> Iterator[tuple[datetime, int, _EntryHead, bytes]]:
        """A record from while the clock ran ahead is merged at the time that it was reset to.

        So in a new partition, as in an old one, time goes back only at a clock reset.
        """
        resets, limit = list(self._old[number].resets), None
        for index, value in enumerate(values):
            if limit is None or (resets and resets[0][0] < index):
                resets = [reset for reset in resets if reset[0] >= index]
                limit = min((at for _, at in resets), default=FOREVER)
            head = _HEAD.decode(value)
            yield min(head.at, limit), number, head, value

    def _endings(self) -> Iterator[PlacedRecord]:
        """Each new partition ends with a position at the start of its own commands topic."""
        sources = defaultdict[int, list[tuple[PartitionSummary, list[str]]]](list)
        for summary, moves in zip(self._old, self._moves, strict=True):
            for new, orgs in moves.items():
                sources[new].append((summary, orgs))
        for new, parts in sources.items():
            version = max(summary.version for summary, _ in parts)
            time = max(summary.time for summary, _ in parts)
            ticks = [(summary.last_tick_at, orgs) for summary, orgs in parts]
            last_tick_at = max((at for at, _ in ticks if at), default=None)
            # The scheduler will record an outage from `last_tick_at`, but some orgs' began sooner.
            for since, orgs in ticks:
                if since and last_tick_at and last_tick_at - since >= OUTAGE:
                    yield from _outage_of(orgs, Outage(v=version, at=time, since=since), new)
            position = Position(v=version, at=time, next_offset=0, last_tick_at=last_tick_at)
            yield new, None, json.encode(position)


def _outage_of(orgs: list[str], outage: Outage, partition: int) -> Iterator[PlacedRecord]:
    """The outage, limited to these orgs, so that it explains no other org's missed runs."""
    if outage.orgs is not None:
        orgs = sorted(set(orgs).intersection(outage.orgs))
    for start in range(0, len(orgs), _ORGS_PER_OUTAGE):
        some = tuple(orgs[start : start + _ORGS_PER_OUTAGE])
        yield partition, None, json.encode(structs.replace(outage, orgs=some))
