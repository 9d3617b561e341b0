"""A worker that has only confluent-kafka and the manual's page on the protocol."""

import json

from confluent_kafka import Consumer, Producer, TopicPartition

from ontick.infra.topics import open_topics
from support.stack import until
from support.worker import task


class ForeignWorker:
    def __init__(self, stack, org, partition):
        self._prefix, self._org, self._partition = stack.prefix, org, partition
        servers = {"bootstrap.servers": stack.env["ONTICK_KAFKA"]}
        self._producer = Producer(servers)
        self.orders = Consumer(servers | {"group.id": "unused", "enable.auto.commit": False})
        place = TopicPartition(f"{stack.prefix}.work", partition)
        place.offset = self.orders.get_watermark_offsets(place, timeout=60)[1]
        self.orders.assign([place])

    def write(self, topic, **fields):
        value = json.dumps({"org": self._org} | fields)
        self._producer.produce(f"{self._prefix}.{topic}", value, partition=self._partition)
        assert self._producer.flush(60) == 0

    def say(self, kind, **fields):
        self.write("commands", type=f"worker.{kind}", worker="foreign", **fields)

    async def start(self):
        """Waits for an assignment, claims it, and waits for its grant."""

        def ordered(part):
            record = self.orders.poll(0.05)
            return record and json.loads(record.value())[part]

        (run,) = await until(lambda: ordered("assign"))
        self.say("report", claims=[[run["run_id"], run["attempt"]]])
        await until(lambda: ordered("grant"))
        return run


async def test_it_gets_parameters_and_inputs_and_gives_outputs_and_logs(org):
    partition = (await open_topics(org.stack.settings)).partition_of(org.name)
    await org.put("first", task("theirs"))
    await org.put("second", {"kind": "command", "command": "export"}, needs=["first"])
    await org.put("both", {"kind": "pipeline", "steps": ["first", "second"]})
    worker = ForeignWorker(org.stack, org.name, partition)
    worker.say("join", agent="default", slots=1, protocol=2)
    await org.row("agents", workers=1)
    (run_id,) = (await org.send("job.run", job_id="both", params={"region": "eu"})).run_ids

    first = {"run_id": (await worker.start())["run_id"], "attempt": 1}
    worker.say("report", updates=[first | {"status": "succeeded", "output": {"path": "a.csv"}}])
    run = await worker.start()
    assert (run["params"], run["inputs"]) == ({"region": "eu"}, {"first": {"path": "a.csv"}})

    second = {"run_id": run["run_id"], "attempt": 1}
    for _ in range(2):
        worker.write("logs", **second, position=0, text="é \x1b[1m\n")
    worker.write("logs", **second, position="unreadable")
    worker.write("logs", **second, position=108, text="end\n", last=True)
    worker.say("report", updates=[second | {"status": "succeeded", "output": {"a": "x" * 4096}}])
    worker.orders.close()

    assert "4 KiB" in (await org.ended(run_id))["error"]
    await org.row("run_logs", is_last=True)
    assert org.stack.cli("logs", "both", "--org", org.name).stdout.splitlines() == [
        "[second] é \\x1b[1m",
        "[second] [100 bytes were cut here]",
        "[second] end",
    ]
