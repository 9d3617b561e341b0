"""The cost of a completion while 50 runs are held for admission, and while 50,000 are.

It drives the core directly, since nothing else in a completion depends on the length of the line.
"""

import time
from datetime import UTC, datetime

from msgspec import json

from ontick.events.intake import Tick, read
from ontick.events.times import SECOND
from ontick.events.work import Join, Report, Update
from ontick.services.scheduler.core.output import Output
from ontick.services.scheduler.core.partition import Partition

COMPLETIONS = 3000


def measure(held, *, one_job):
    """CPU seconds for each completion. A new run joins after each, so the line keeps its length."""
    core, now = Partition(), datetime(2026, 11, 2, tzinfo=UTC)
    worker = {"org": "default", "worker": "w"}

    def handle(item):
        out = Output()
        core.handle(read(json.encode(item)) if isinstance(item, dict) else item, now, out)
        return [(each.run_id, each.attempt) for orders in out.orders for each in orders.assign]

    def add_run(number):
        job = {"id": "job" if one_job else f"job-{number}", "kind": "task", "handler": "noop"}
        if number == 0 or not one_job:
            handle({"type": "job.put", "job": job | {"metered": True}})
        return handle({"type": "job.run", "job_id": job["id"]})

    handle(Join(**worker, agent="default", slots=10))
    handle({"type": "org.put", "settings": {"max_parallel": 1}})
    (attempt,) = [each for number in range(held + 1) for each in add_run(number)]
    spent = 0
    for number in range(held + 1, held + 1 + COMPLETIONS):
        handle(Report(**worker, claims=[attempt]))
        now += SECOND
        began = time.process_time()
        handle(Tick())
        (attempt,) = handle(Report(**worker, updates=[Update(*attempt, "succeeded")]))
        spent += time.process_time() - began
        add_run(number)
    return spent / COMPLETIONS


if __name__ == "__main__":
    for one_job in (False, True):
        for held in (50, 50_000):
            cost = measure(held, one_job=one_job) * 1e6
            print(f"{held:>6,} held, {'one job' if one_job else 'a job each'}: {cost:.0f} µs")
