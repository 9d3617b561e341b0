"""DBOS: each stored schedule starts a workflow, which `workflow_status` records.

Tuning:
- Two processes, one for each core. One fires the schedules, and both run workflows.
- The workflow is synchronous and has no step, the least that DBOS can record. Its database layer
  is synchronous, so an async workflow or uvloop would only add hops between threads.
- A queue of its own, polled every 0.1 s rather than every second. `worker_concurrency` keeps one
  process from claiming the whole burst, and is high enough that neither waits for the next poll.
- Few threads, each with a pooled connection. By default there is a thread for each workflow, and
  they fight over the interpreter's lock.
- No ping before each use of a connection, no re-reading of schedules during the run, no logging
  below warnings, and no tracing.
- A limit on concurrency is the number of threads, so that workflows are still claimed in batches.
"""

import threading
from datetime import datetime

from dbos import DBOS
from order import Order, obey, say_ready

QUEUE = "scheduled"
THREADS = 8
WORKER_CONCURRENCY = 200


@DBOS.workflow()
def noop(scheduled_at: datetime, context: object) -> None:
    pass


def launch(order: Order, executor_id: str) -> None:
    DBOS(
        config={
            "name": "peer",
            "system_database_url": order.url,
            "application_version": "1",
            "executor_id": executor_id,
            "max_executor_threads": order.threads or THREADS,
            "sys_db_pool_size": THREADS + 6,
            "db_engine_kwargs": {"pool_pre_ping": False},
            "scheduler_polling_interval_sec": 3600,
            "log_level": "WARNING",
            "enable_otlp": False,
        }
    )
    DBOS.launch()


def store(order: Order) -> None:
    launch(order, "store")
    DBOS.register_queue(QUEUE, worker_concurrency=WORKER_CONCURRENCY, polling_interval_sec=0.1)
    schedule = {"workflow_fn": noop, "schedule": order.cron, "queue_name": QUEUE}
    DBOS.apply_schedules([{"schedule_name": f"job-{each}", **schedule} for each in range(order.n)])
    DBOS.destroy()


def serve(order: Order) -> None:
    launch(order, f"process-{order.index}")
    say_ready()
    threading.Event().wait()


if __name__ == "__main__":
    obey(store, serve)
