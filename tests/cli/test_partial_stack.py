"""The command line when one of the services is not running."""

import asyncio

from aiokafka import TopicPartition

from ontick.events.intake import RESET_RECORD
from ontick.infra import kafka
from support.cli import task
from support.stack import until


def test_with_no_scheduler_a_command_says_that_it_is_waiting(stack, terminal_on):
    done = terminal_on(stack)("pause", "job", "--timeout", "0.2", status=1)
    assert "Kafka took the command" in done.err
    assert "no scheduler answered" in done.err


def test_with_no_projector_saving_works_and_listings_say_so(stack, terminal_on):
    ontick = terminal_on(stack)
    stack.serve("scheduler")
    assert ontick.apply(task("a")).lines[-1] == "1 saved."
    assert "ontick serve projector" in ontick("jobs", status=1).err

    projector = stack.serve("projector")
    asyncio.run(until(lambda: stack.sql("select from ontick.jobs")))
    projector.stop()
    ontick("pause", "a")
    stale = ontick("jobs")
    assert len(stale.lines) == 2
    assert "may be out of date" in stale.err
    assert "Nothing was sent" in ontick.apply(flags=["--prune"], status=1).err


async def test_clock_reset_reaches_every_partition(stack):
    assert stack.cli("clock-reset").stdout == "Sent clock.reset to 2 partitions.\n"
    async with kafka.consumer(stack.settings) as consumer:
        consumer.assign([TopicPartition(f"{stack.prefix}.commands", each) for each in (0, 1)])
        records = [await consumer.getone() for _ in range(2)]
    assert {(each.partition, each.value) for each in records} == {
        (0, RESET_RECORD),
        (1, RESET_RECORD),
    }
