"""`ontick clock-reset`: brings every partition's time back to its broker's."""

import asyncio
from argparse import ArgumentParser, Namespace

from ..options import settings_of
from ..output import counted, say


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Correct the broker's clock first."


def run(args: Namespace) -> int:
    partitions = asyncio.run(_reset(args))
    say(f"Sent clock.reset to {counted(partitions, 'partition')}.")
    return 0


async def _reset(args: Namespace) -> int:
    from ....events.intake import RESET_RECORD
    from ....infra import kafka
    from ....infra.topics import open_topics

    settings = settings_of(args)
    topics = await open_topics(settings)
    async with kafka.producer(settings) as producer, kafka.time_limit(settings, 10):
        for partition in range(topics.partitions):
            await producer.send_and_wait(topics.name("commands"), RESET_RECORD, partition=partition)
    return topics.partitions
