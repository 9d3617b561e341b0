"""The jobs, and a steady stream of commands from a client that shares no code with ontick."""

import asyncio
import json
from collections import Counter
from itertools import count

from confluent_kafka import Producer
from fault_rounds.world import ORGS, POOL_AGENT

MAX_PARALLEL = 3
COMMANDS_A_SECOND = 8
MAX_UNACKNOWLEDGED = 100
EVERY_MINUTE = "* * * * *"


def _job(number):
    # The checker holds an `every` job to a run for each occurrence, with no excuse.
    name, missed, overlap = [
        ("every", "all", "allow"),
        ("each", "all", "queue"),
        ("once", "once", "queue"),
        ("skip", "skip", "skip"),
    ][number % 4]
    job = {"id": f"{name}-{number}", "kind": "task", "cron": EVERY_MINUTE}
    job |= {"missed": missed, "overlap": overlap, "handler": "sync" if number % 3 else "async"}
    job |= {"metered": number % 5 == 0, "retries": number % 3, "retry_delay_seconds": 1}
    params = {"seconds": (0, 0, 0.1, 0.5, 3)[number % 7 % 5], "fail_percent": 15}
    return job | {"params": params} | ({"timeout_seconds": 2} if number == 11 else {})


JOBS = [_job(number) for number in range(24)]
FOLLOWER = _job(2) | {"id": "follower", "cron": "", "after_any": [JOBS[0]["id"]]}
# A diamond, whose last step waits for `right` through a job that the pipeline leaves out.
NEEDS = {"top": [], "left": ["top"], "right": ["top"], "unlisted": ["right"]}
NEEDS["bottom"] = ["left", "unlisted"]
STEPS = [
    {"id": name, "kind": "task", "handler": "async", "needs": needs, "overlap": "allow"}
    | {"retries": number % 2, "retry_delay_seconds": 1}
    | {"params": {"seconds": 0.2 * number, "fail_percent": 10}}
    for number, (name, needs) in enumerate(NEEDS.items())
]
# The last step is listed first, so that an order that only follows the list is caught.
PIPELINE = {"id": "every-pipeline", "kind": "pipeline", "steps": ["bottom", "right", "left", "top"]}
PIPELINE |= {"cron": EVERY_MINUTE, "missed": "all", "overlap": "allow"}
SCHEDULED = [*JOBS, PIPELINE]
# Bursts of these fill the reserves of workers and of pools.
QUICK = [
    {"id": f"quick-{agent}", "kind": "task", "handler": "sync", "agent": agent}
    | {"overlap": "allow", "params": {"seconds": 0.03}}
    for agent in ("default", POOL_AGENT)
]
BURST_RUNS = 30


class Load:
    def __init__(self, bootstrap, prefix, random):
        # By command id; records that are no command go under "garbage".
        self.sent, self.acknowledged = Counter(), Counter()
        self._topic, self._random = f"{prefix}.commands", random
        self._numbers = count()
        self._recent = []
        self._producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "enable.idempotence": True,
                "compression.type": "zstd",
                "reconnect.backoff.max.ms": 1000,
                "log_level": 2,
            }
        )

    def send(self, kind, org, key="", **fields):
        """Returns the command's id. With no key, an org's commands keep their order."""
        command = {"type": kind, "org": org, "command_id": f"c{next(self._numbers)}", **fields}
        self._produce(command["command_id"], json.dumps(command), key or org)
        self._recent = [*self._recent[-200:], command]
        return command["command_id"]

    def _produce(self, name, value, key):
        def note(error, _):
            self.acknowledged[name] += error is None

        self.sent[name] += 1
        self._producer.produce(self._topic, value, key, on_delivery=note)

    async def flush(self):
        while self._producer.flush(0):
            await asyncio.sleep(0.1)

    def define(self):
        for org in ORGS:
            self.send("org.put", org, settings={"max_parallel": MAX_PARALLEL})
            for agent in ("default", POOL_AGENT):
                self.send("agent.put", org, agent={"id": agent, "offline_wait_seconds": 3600})
            for job in [*STEPS, *SCHEDULED, FOLLOWER, *QUICK]:
                self.send("job.put", org, job=job)

    async def run(self):
        while True:
            if len(self._producer) < MAX_UNACKNOWLEDGED:
                self._one_command()
            self._producer.poll(0)
            await asyncio.sleep(self._random.expovariate(COMMANDS_A_SECOND))

    def _one_command(self):
        random = self._random
        org, job, key = random.choice(ORGS), random.choice(JOBS), f"k{random.random()}"
        weights = {"job.run": 70, "job.cancel": 3, "job.pause": 2, "job.resume": 8}
        weights |= {"job.put": 4, "rejected": 4, "repeat": 8, "garbage": 1}
        weights |= {"run a pipeline": 8, "cancel a pipeline": 1, "burst": 5}
        (kind,) = random.choices(list(weights), list(weights.values()))
        if kind == "garbage":
            self._produce("garbage", random.randbytes(20), key)
        elif kind == "repeat":
            command = random.choice(self._recent)
            self._produce(command["command_id"], json.dumps(command), key)
        elif kind == "burst":
            job_id = random.choice(QUICK)["id"]
            for _ in range(BURST_RUNS):
                self.send("job.run", org, job_id=job_id)
            if random.random() < 0.3:
                self.send("job.cancel", org, key, job_id=job_id)
        elif kind == "rejected":
            self.send("job.run", org, key, job_id="absent")
        elif kind.endswith("a pipeline"):
            self.send(f"job.{kind.split()[0]}", org, key, job_id=PIPELINE["id"])
        elif kind == "job.put":
            self.send(kind, org, key, job=job)
        else:
            self.send(kind, org, key, job_id=job["id"])
