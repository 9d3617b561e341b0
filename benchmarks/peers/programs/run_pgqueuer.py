"""PgQueuer: each stored schedule enqueues a job, because only jobs are written to its log.

Tuning:
- Two processes, one for each core, on uvloop and asyncpg. Each has half of the schedules, and both
  take jobs.
- A pool for the schedules, so that their commits overlap and share flushes. The queue has a
  connection of its own, so that it never waits behind them.
- Jobs are fetched and logged in batches of 200 rather than 10.
- A SchedulerManager for every 250 schedules. The query that picks those due takes time in the
  square of one manager's count, which would otherwise be most of the result.
- It takes only async handlers, so a synchronous one goes to a thread. A limit on concurrency is the
  number of threads, because its own limit would shrink the batches to a few jobs.
- No statistics are aggregated during the run.
- The tables are `durable`, its default. The other levels lose the log in a crash.

Its scheduler wakes one second after the due time, and that cannot be set.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import asyncpg
import uvloop
from order import Order, obey, say_ready
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Queries, QueueManager, SchedulerManager
from pgqueuer.models import Job, Schedule

BATCH_SIZE = 200
POOL_SIZE = 8
SCHEDULES_PER_MANAGER = 250


async def install(order: Order) -> None:
    """The schedules themselves are stored by the managers that own them, as they start."""
    connection = await asyncpg.connect(order.url)
    await Queries(AsyncpgDriver(connection)).install()
    await connection.close()


async def work(order: Order) -> None:
    pool = await asyncpg.create_pool(order.url, min_size=POOL_SIZE, max_size=POOL_SIZE, reset=_keep)
    queries = Queries(AsyncpgPoolDriver(pool))
    queue = QueueManager(Queries(AsyncpgDriver(await asyncpg.connect(order.url))))

    threads = ThreadPoolExecutor(order.threads) if order.threads else None

    @queue.entrypoint("noop")
    async def noop(job: Job) -> None:
        if threads:
            await asyncio.get_running_loop().run_in_executor(threads, lambda: None)

    async def enqueue(schedule: Schedule) -> None:
        await queries.enqueue("noop", None)

    async with asyncio.TaskGroup() as group:
        group.create_task(queue.run(batch_size=BATCH_SIZE, log_aggregation_interval=timedelta(0)))
        for start in range(0, len(order.share), SCHEDULES_PER_MANAGER):
            names = [f"job-{each}" for each in order.share[start : start + SCHEDULES_PER_MANAGER]]
            manager = SchedulerManager(queries)
            for name in names:
                manager.schedule(name, order.cron)(enqueue)
            group.create_task(manager.run())
            # One at a time: a manager stores "now plus a delay", so a busy loop makes it late.
            stored = "SELECT true FROM pgqueuer_schedules WHERE entrypoint = $1"
            while not await pool.fetchval(stored, names[-1]):
                await asyncio.sleep(0.01)
        say_ready()


async def _keep(connection: asyncpg.Connection) -> None:
    """By default asyncpg resets a connection after every use, which doubles the round trips."""


if __name__ == "__main__":
    obey(lambda order: uvloop.run(install(order)), lambda order: uvloop.run(work(order)))
