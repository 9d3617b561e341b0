"""Lets a member of a consumer group hand a partition over to the other members.

A replica does so when the partition holds records of a newer release than its own.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)
from msgspec import json


class HandoverAssignor:
    """Spreads one topic's partitions evenly, but gives none to a member that has declined it.

    Pass it to the consumer as `partition_assignment_strategy=[assignor]`. A partition that every
    member has declined has no owner until another member joins.
    """

    # A member must share a strategy's name with the rest to join, and the first release has this.
    name = "roundrobin"

    def __init__(self) -> None:
        self._declined: frozenset[int] = frozenset()

    def decline(self, consumer: AIOKafkaConsumer, partition: int) -> None:
        """Starts a rebalance, after which this member is never given the partition again."""
        if partition not in self._declined:
            self._declined |= {partition}
            consumer._coordinator.request_rejoin()

    def metadata(self, topics: Iterable[str]) -> ConsumerProtocolMemberMetadata:
        return ConsumerProtocolMemberMetadata(0, list(topics), json.encode(self._declined))

    def assign(
        self, cluster: Any, members: Mapping[str, ConsumerProtocolMemberMetadata]
    ) -> dict[str, ConsumerProtocolMemberAssignment]:
        """Runs on the group's leader, which may be of an older release than other members."""
        (topic,) = {topic for member in members.values() for topic in member.subscription}
        declined = {name: json.decode(each.user_data or b"[]") for name, each in members.items()}
        shares: dict[str, list[int]] = {name: [] for name in sorted(members)}
        for partition in sorted(cluster.partitions_for_topic(topic) or ()):
            if willing := [name for name in shares if partition not in declined[name]]:
                shares[min(willing, key=lambda name: len(shares[name]))].append(partition)
        return {
            name: ConsumerProtocolMemberAssignment(0, [(topic, share)] if share else [], b"")
            for name, share in shares.items()
        }

    def on_assignment(self, assignment: ConsumerProtocolMemberAssignment) -> None:
        """aiokafka calls it, for strategies that remember their last assignment."""
