"""APScheduler, with its schedules in PostgreSQL. It keeps no history, so runs are counted in memory
and each process writes its total once, at the end.

Tuning:
- Processes cannot share a job store, so each has its own table and a part of the schedules. There
  are four for two cores, because each waits for a commit after every job that it fires.
- Autocommit, which is as durable and saves two round trips on each of those commits.
- One executor thread: the task does nothing, so more would only fight over the interpreter's lock.
- No limit on lateness. By default, a job that is more than a second late is dropped.

This is the stable series; version 4 is an alpha.
"""

import threading
import time

import psycopg
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.cron import CronTrigger
from order import Order, obey, say_ready

ran: list[tuple[int, float]] = []


def noop(job: int) -> None:
    ran.append((job, time.time()))


def store(order: Order) -> None:
    with psycopg.connect(order.url) as connection:
        connection.execute("CREATE TABLE tally (runs integer, jobs integer, at double precision)")


def serve(order: Order) -> None:
    jobs = SQLAlchemyJobStore(
        "postgresql+psycopg://" + order.url.partition("://")[2],
        tablename=f"jobs_{order.index}",
        engine_options={"isolation_level": "AUTOCOMMIT"},
    )
    scheduler = BackgroundScheduler(
        jobstores={"default": jobs},
        executors={"default": ThreadPoolExecutor(1)},
        job_defaults={"misfire_grace_time": None},
        timezone="UTC",
    )
    scheduler.start(paused=True)
    trigger = CronTrigger.from_crontab(order.cron, timezone="UTC")
    for each in order.share:
        scheduler.add_job(noop, trigger, args=[each], id=f"job-{each}")
    scheduler.resume()
    say_ready()
    while len(ran) < len(order.share):
        time.sleep(0.25)
    with psycopg.connect(order.url) as connection:
        tally = len(ran), len(dict(ran)), max((at for _, at in ran), default=None)
        connection.execute("INSERT INTO tally VALUES (%s, %s, %s)", tally)
    threading.Event().wait()


if __name__ == "__main__":
    obey(store, serve)
