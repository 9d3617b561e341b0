"""What a real worker sends to the logs topic, and what it gives to handlers."""

import re
import shutil
from pathlib import Path

import pytest
from aiokafka import TopicPartition
from msgspec import json

from ontick.events.run_logs import KEPT_BYTES, LogChunk
from ontick.infra.kafka import consumer
from ontick.infra.topics import open_topics
from ontick.services.worker.last_update import HOLDS_A_SECRET
from support import worker
from support.stack import until
from support.worker import assignment, task

KEY = "s3cr3t/k+y é"
SETTINGS = """
[secrets]
key.env = "API_KEY"
pem.file = "key.pem"
theirs = {{file = "key.pem", orgs = ["acme"]}}

[connections.pg]
url = "{url}"
"""


class Logs:
    def __init__(self, reader):
        self._reader, self.chunks = reader, []

    async def read(self):
        for records in (await self._reader.getmany(timeout_ms=50)).values():
            self.chunks += [json.decode(each.value, type=LogChunk) for each in records]

    async def of(self, run_id):
        """Its chunks, once the last has come."""

        async def complete():
            await self.read()
            found = [chunk for chunk in self.chunks if chunk.run_id == run_id]
            return found and found[-1].last and found

        return await until(complete)

    async def text(self, run_id):
        return "".join(chunk.text for chunk in await self.of(run_id))


@pytest.fixture
async def logs(stack):
    shutil.copy(Path(worker.__file__).with_name("log_handlers.py"), stack.dir)
    (stack.dir / "ontick.toml").write_text(SETTINGS.format(url=stack.database_url))
    (stack.dir / "key.pem").write_text("first-line-of-it\nsecond-line-of-it\n")
    stack.worker("--import", "log_handlers", "--slots", "100", env={"API_KEY": KEY})
    topics = await open_topics(stack.settings)
    async with consumer(stack.settings) as reader:
        reader.assign([TopicPartition(topics.name("logs"), topics.partition_of("default"))])
        yield Logs(reader)


async def test_all_that_a_run_writes_is_in_its_own_log(stack, scheduler, logs):
    await scheduler.start(rewraps=task("rewraps"))
    assert await logs.text("rewraps") == "first\nbuffered\n"
    # The next run has the same process, whose streams are as they were.
    await scheduler.start(chatty=task("chatty"))
    await scheduler.outcome("chatty")
    await scheduler.start(flood=task("floods"), silent=task("returns"), dies=task("dies"))
    lines = (await logs.text("chatty")).splitlines()
    assert lines[:9] == [
        *("out", "err", "INFO:etl:info", "once", "from C", "from a program", "\ufffd\0 bytes"),
        *("unfinished", "Traceback (most recent call last):"),
    ]
    assert "log_handlers.py" in lines[9] and lines[-1] == "KeyError: 'id'"
    assert (await scheduler.outcome("chatty")).log_tail == "\n".join(lines).replace("\0", "\\x00")
    assert await logs.text("dies") == "last words\n"

    # So many at once are put in processes together.
    names = [f"a{number}" for number in range(70)]
    await scheduler.start(unmarked=task("unmarked"), **dict.fromkeys(names, task("shares")))
    await until(lambda: all((stack.dir / name).exists() for name in names))
    (stack.dir / "release").touch()
    for name in names:
        assert (
            await logs.text(name) == f"{name} began\nINFO:etl:{name}\n{name} pool\n{name} thread\n"
        )
    assert "output: whose? ***" in stack.logs()

    await until((stack.dir / "flooded").exists)
    await scheduler.order(stop=[("flood", 1)])
    chunks = await logs.of("flood")
    stopped = await scheduler.outcome("flood")
    assert stopped.status == "stopped" and stopped.log_tail[-99:] == chunks[-1].text[-100:-1]
    assert chunks[-1].position + len(chunks[-1].text) > 2_400_000
    assert sum(len(chunk.text) for chunk in chunks) < 4 * KEPT_BYTES
    assert {"silent", "unmarked"}.isdisjoint(chunk.run_id for chunk in logs.chunks)


async def test_handlers_get_parameters_secrets_and_connections_and_leak_none(
    stack, scheduler, logs
):
    given = {"params": {"b": 3}, "inputs": {"before": {"path": "x"}}}
    await scheduler.order(
        assign=[assignment("out", task("returns", a=1, b=2), **given)], grant=[("out", 1)]
    )
    assert (await scheduler.outcome("out")).output == given | {"params": {"a": 1, "b": 3}}

    refused = {
        "secret": (task("returns", secret="key"), HOLDS_A_SECRET),
        "theirs": (task("returns", secret="theirs"), "no secret 'theirs' for the org 'default'"),
        "large": (task("returns", text="x" * 4096), "over the 4 KiB limit"),
        "nan": (task("returns", bad="nan"), "The output['a'][0] is nan"),
        "date": (task("returns", bad="date"), "The output['a'] has the type date"),
        "key": (task("returns", bad="key"), "has a key of the type int"),
        "nowhere": (task("connects", name="gp"), "no connection 'gp' for the org 'default'"),
    }
    await scheduler.start(**{name: job for name, (job, _) in refused.items()})
    for name, (_, reason) in refused.items():
        outcome = await scheduler.outcome(name)
        assert (outcome.status, outcome.output) == ("failed", None) and reason in outcome.error

    await scheduler.start(leaks=task("leaks"), pg=task("connects", name="pg"))
    assert (await logs.text("leaks")).startswith("*** *** ***\n***\nTraceback")
    leaks = await scheduler.outcome("leaks")
    assert leaks.error.endswith("x***") and leaks.log_tail.endswith("x***")
    assert (await scheduler.outcome("pg")).row_count == 7
    assert await stack.sql("select n from made") == [(7,)]

    # The handler's process has let go of the file, although it did not close it.
    await scheduler.start(duck=task("connects", name="default"))
    assert (await scheduler.outcome("duck")).row_count == 7
    sql = f"select error('{KEY}') from made"
    await scheduler.start(sql={"kind": "query", "sql": sql})
    assert re.fullmatch(
        r"-- on default:\nselect error\('\*\*\*'\) from made\n-- failed after \d+\.\d{3} s\n",
        await logs.text("sql"),
    )
    assert (await scheduler.outcome("sql")).error == "Invalid Input Error: ***"
    assert "s3cr3t" not in stack.logs(1000) + repr(scheduler.heard) + repr(logs.chunks)
