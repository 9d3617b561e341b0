"""The Faust app: its group decides who owns which partition, and its agent feeds the owners."""

import asyncio
from typing import Any

import faust
import mode

from ...infra.kafka import client_options
from ...infra.settings import Settings
from ...infra.topics import Topics
from .owners import PartitionOwners
from .transport import App, Tables


class _RawBytes(faust.Schema):  # type: ignore[type-arg]
    """The owner reads each record itself, so that one that is garbage can be answered."""

    def loads_key(self, app: Any, message: Any, **_: Any) -> Any:
        return None

    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


def make_app(settings: Settings, topics: Topics, owners: PartitionOwners) -> App:
    app = App(
        f"{settings.prefix}.scheduler",
        loop=asyncio.get_running_loop(),
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        stream_recovery_delay=0,
        stream_wait_empty=False,
        stream_buffer_maxsize=16,
        broker_commit_interval=3600,
        # The default supervisor would skip the message that raised.
        agent_supervisor=mode.CrashingSupervisor,
        TableManager=Tables,
        # Without one, Faust takes settings from variables such as BROKER_URL.
        env={},
    )
    app.client_options = client_options(settings)
    app.cursors, app.declined = owners.cursors, owners.declined

    async def schedule(stream: Any) -> None:
        async for event in stream.noack().events():
            owners.deliver(event.message.partition, event.value)

    async def on_assigned(*arguments: Any, **_: Any) -> None:
        owners.assign({each.partition for each in arguments[1]})

    async def on_revoked(*arguments: Any, **_: Any) -> None:
        owners.suspend()

    app.agent(app.topic(topics.name("commands"), acks=False, schema=_RawBytes()))(schedule)
    app.on_partitions_assigned.connect(on_assigned)
    app.on_partitions_revoked.connect(on_revoked)
    return app
