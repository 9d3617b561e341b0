"""The scheduler role."""

import asyncio
import gc
import signal
from contextlib import suppress

from prometheus_client import REGISTRY

from ...infra.errors import OntickError
from ...infra.kafka import with_answering_broker
from ...infra.runtime import Lifecycle
from ...infra.settings import Settings
from ...infra.topic_checks import check_topics
from ...infra.topics import open_topics
from .app import make_app
from .gauges import PartitionGauges
from .owners import PartitionOwners
from .ticker import Ticker
from .watchdog import watchdog

STALL_SECONDS = 60


async def run_scheduler(settings: Settings, life: Lifecycle) -> None:
    # The state is large, long-lived and free of cycles: collecting it often would only stall.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    topics = await open_topics(settings)
    await check_topics(settings, topics)
    ticker = Ticker(settings, topics)
    owners = PartitionOwners(settings, topics, life, ticker)
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, owners.excuse_workers)
    app = make_app(await with_answering_broker(settings), topics, owners)
    gauges = PartitionGauges(owners.by_partition)
    REGISTRY.register(gauges)
    ticking, starting = asyncio.create_task(ticker.run()), asyncio.create_task(app.start())
    try:
        with watchdog(life.health):
            while not life.stopping.is_set():
                if not owners.consumer_stuck:
                    life.health.beat("scheduler", STALL_SECONDS)
                for task in (ticking, starting):
                    if task.done():
                        task.result()
                if app.crashed:
                    raise OntickError(f"the scheduler's consumer failed: {app.crash_reason!r}")
                if owners.without_owner:
                    raise OntickError(f"the owners of partitions {owners.without_owner} have ended")
                await life.pause(1)
    finally:
        await owners.stop(seconds=5)
        ticking.cancel()
        # Leaving the group hands the partitions on at once, but it cannot with the broker down.
        with suppress(TimeoutError):
            await asyncio.wait_for(app.stop(), 5)
        starting.cancel()
        await asyncio.gather(ticking, starting, return_exceptions=True)
        REGISTRY.unregister(gauges)
