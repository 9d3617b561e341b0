"""The cost of a step's completion in a pipeline of 50 steps, and in one of 5,000.

It drives the core directly, since nothing else in a completion depends on the pipeline's size.
"""

import time
from collections import deque
from datetime import UTC, datetime

from msgspec import json

from ontick.events.intake import read
from ontick.events.work import PROTOCOL, Join, Report, Update
from ontick.services.scheduler.core.output import Output
from ontick.services.scheduler.core.partition import Partition

from .peers.programs.shapes import deep, wide

COMPLETIONS = 10_000
SHAPES = {"a chain": deep, "one step, the rest side by side, then one": wide}


def measure(size, shape):
    """CPU seconds for each step, from its claim until the steps that it frees are assigned."""
    core, now = Partition(), datetime(2026, 11, 2, tzinfo=UTC)
    worker = {"org": "default", "worker": "w"}
    assigned = deque()

    def handle(item):
        out = Output()
        core.handle(read(json.encode(item)) if isinstance(item, dict) else item, now, out)
        assigned.extend((each.run_id, 1) for orders in out.orders for each in orders.assign)

    handle(Join(**worker, agent="default", slots=10, protocol=PROTOCOL))
    names = [f"step-{number}" for number in range(size)]
    for name, needs in SHAPES[shape](names).items():
        job = {"id": name, "kind": "task", "handler": "noop", "needs": needs}
        handle({"type": "job.put", "job": job})
    handle({"type": "job.put", "job": {"id": "all", "kind": "pipeline", "steps": names}})
    spent = done = 0
    while done < COMPLETIONS:
        handle({"type": "job.run", "job_id": "all"})
        assert assigned
        began = time.process_time()
        while assigned:
            attempt = assigned.popleft()
            handle(Report(**worker, claims=[attempt]))
            handle(Report(**worker, updates=[Update(*attempt, "succeeded")]))
            done += 1
        spent += time.process_time() - began
    return spent / done
