"""The provisioner role: follows the provisioning topic, and starts and stops elastic agents.

Replicas share the partitions as a consumer group, but commit nothing: whoever gets a partition
reads it from its start, and acts on each agent's newest record.
"""

import asyncio
import logging
from dataclasses import dataclass, field
from typing import Any

from aiokafka import ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError
from msgspec import json

from ...events.versions import NewerFormat, RecordReader
from ...events.work import Provision
from ...infra.errors import Unreachable
from ...infra.handover import HandoverAssignor
from ...infra.kafka import consumer, time_limit
from ...infra.runtime import Lifecycle
from ...infra.settings import Settings
from ...infra.topics import open_topics
from .controller import AgentController
from .drivers import driver_for

log = logging.getLogger(__name__)

_DUTY = "provisioner"
_PROVISION = RecordReader(json.Decoder(Provision))


async def run_provisioner(settings: Settings, life: Lifecycle) -> None:
    topics = await open_topics(settings)
    provisioner = _Provisioner(settings, life)
    try:
        while not life.stopping.is_set():
            life.health.beat(_DUTY)
            try:
                await provisioner.follow(topics.name("provisioning"))
            except (Unreachable, KafkaError) as error:
                life.health.unready(_DUTY, str(error))
                log.warning("cannot follow the provisioning topic: %s", error)
                await life.pause(1)
    finally:
        life.health.forget(_DUTY)
        await provisioner.close()


@dataclass
class _Backlog:
    """The records that a partition held when it was assigned to this replica.

    They are all read before any is acted on, so that only each agent's newest record counts.
    """

    end: int | None = None
    newest: dict[tuple[str, str], Provision] = field(default_factory=dict)


class _Provisioner(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, settings: Settings, life: Lifecycle) -> None:
        self._settings = settings
        self._life = life
        self._controllers: dict[tuple[str, str], AgentController] = {}
        self._backlogs: dict[TopicPartition, _Backlog] = {}
        self._assigned = False
        self._assignor = HandoverAssignor()
        self._declined: set[TopicPartition] = set()

    def on_partitions_revoked(self, revoked: object) -> None:
        self._assigned = False
        self._backlogs = {}
        for controller in self._controllers.values():
            controller.release()

    def on_partitions_assigned(self, assigned: list[TopicPartition]) -> None:
        self._assigned = True
        self._backlogs = {partition: _Backlog() for partition in set(assigned) - self._declined}

    async def follow(self, topic: str) -> None:
        self._life.health.unready(_DUTY, "joining its group")
        group = f"{self._settings.prefix}.provisioner"
        async with consumer(
            self._settings,
            group_id=group,
            heartbeat_interval_ms=1000,
            partition_assignment_strategy=[self._assignor],
        ) as client:
            client.subscribe([topic], listener=self)
            while not self._life.stopping.is_set():
                self._life.health.beat(_DUTY)
                await self._catch_up(client)
                # While Kafka is down, getmany waits without limit for a rebalance to end. It runs
                # as a task so that the provisioner can still shut down.
                reading = asyncio.ensure_future(client.getmany(timeout_ms=200))
                while not (reading.done() or self._life.stopping.is_set()):
                    self._life.health.beat(_DUTY)
                    await asyncio.wait([reading], timeout=0.3)
                if not reading.cancel():
                    self._take(client, reading.result())

    async def close(self) -> None:
        hurry = self._life.hurrying
        await asyncio.gather(
            *(controller.close(hurry) for controller in self._controllers.values())
        )

    def _take(self, client: Any, batches: dict[TopicPartition, list[Any]]) -> None:
        for partition, records in batches.items():
            for record in records:
                if partition in self._declined:
                    break
                try:
                    order = _PROVISION.read(record.value or b"")
                except NewerFormat as error:
                    self._hand_over(client, partition, error)
                    break
                except ValueError as error:
                    log.error("unreadable provisioning record at %d: %s", record.offset, error)
                    continue
                if partition in self._backlogs:
                    self._backlogs[partition].newest[order.org, order.agent] = order
                elif self._assigned:
                    self._apply(order)

    def _hand_over(self, client: Any, partition: TopicPartition, error: NewerFormat) -> None:
        """Skipping the record would leave an older one in force, so none of them is acted on."""
        self._declined.add(partition)
        self._backlogs.pop(partition, None)
        self._assignor.decline(client, partition.partition)
        reason = f"left to a newer provisioner, since {error}"
        log.error("the partition is %s", reason, extra={"partition": partition.partition})
        self._life.health.unready(f"{_DUTY} partition {partition.partition}", reason)

    async def _catch_up(self, client: Any) -> None:
        backlogs = self._backlogs
        for partition, backlog in list(backlogs.items()):
            try:
                async with time_limit(self._settings, 15):
                    if backlog.end is None:
                        backlog.end = (await client.end_offsets([partition]))[partition]
                    position = await client.position(partition)
            except Unreachable as error:
                if not isinstance(error.__cause__, IllegalStateError):
                    raise
                return
            if backlogs is not self._backlogs:
                return
            if position >= backlog.end:
                for order in backlogs.pop(partition).newest.values():
                    self._apply(order)
        if self._assigned and not backlogs:
            self._life.health.ready(_DUTY)

    def _apply(self, order: Provision) -> None:
        key = (order.org, order.agent)
        if key not in self._controllers and (driver := driver_for(self._settings, *key)):
            self._controllers[key] = AgentController(*key, driver)
        if key in self._controllers:
            self._controllers[key].request(order.action)
        elif order.action == "start":
            details = {"org": order.org, "agent": order.agent}
            reason = f"the settings have no [agents.{order.agent}] that serves this org"
            log.error("cannot start the agent: %s", reason, extra=details)
