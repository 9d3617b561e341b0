"""What ontick adds to a model's build, and an archive's speed and memory.

    python -m benchmarks.warehouse [--size 0.1] [--only model|archive]

At size 1, a model of 10 million rows and archives of 500,000 and 5 million. It starts its own
PostgreSQL, and calls each job kind as a worker's thread does, in a new process. At a smaller
size the smaller archive is too few batches to reach its steady memory, which then seems to grow.
"""

import argparse
import importlib
import multiprocessing
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import psutil
import psycopg

from ontick.events.jobs import JOB
from ontick.events.work import Assignment
from ontick.infra.local.database import Postgres
from ontick.infra.settings import Settings
from ontick.services.worker.execution import Execution

MODEL_ROWS, ARCHIVE_ROWS = 10_000_000, 5_000_000
MODEL = """select s.id, s.placed_at, c.country, s.amount, s.amount * 0.2 as tax
    from sales s join customers c on c.id = s.customer_id"""
SALES = """
    create table customers as
        select i as id, 'country ' || i % 40 as country from generate_series(0, 9999) g(i);
    create table sales as
        select i as id, timestamp '2026-01-01' + i * interval '1 second' as placed_at,
            i % 10000 as customer_id, (i % 9973 / 7.0)::numeric(12, 2) as amount
        from generate_series(1, {rows}) g(i);
    analyze
"""
ORDERS = """
    drop table if exists orders;
    create table orders as
        select i::bigint as id, timestamptz '2020-01-01' + i * interval '1 second' as placed_at,
            md5(i::text)::uuid as customer, (i % 9973 / 7.0)::numeric(12, 2) as amount,
            case when i % 10 > 0 then 'order ' || i end as note,
            jsonb_build_object('items', i % 7) as details, null::timestamptz as deleted_at
        from generate_series(1, {rows}) g(i);
    alter table orders add primary key (id)
"""
ARCHIVE = {"kind": "archive", "source": "shop", "source_table": "orders", "keep_days": 30}


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float
    ended: float
    result: Any


def connect(url: str) -> Any:
    if url.startswith("duckdb:///"):
        connection = duckdb.connect(url.removeprefix("duckdb:///"))
        return closing(connection.execute("set enable_progress_bar = false"))
    return psycopg.connect(url, autocommit=True)


def run_sql(url: str, *statements: str) -> None:
    with connect(url) as connection:
        for statement in statements:
            connection.execute(statement)


def run_job(urls: dict[str, str], definition: dict[str, Any]) -> int:
    job, now = JOB.validate_python({"id": "built"} | definition), datetime.now(UTC)
    assignment = Assignment(
        run_id="r", attempt=1, job_id=job.id, job=b"", created_at=now, run_date=now
    )
    settings = Settings(connections={name: {"url": url} for name, url in urls.items()})
    kind = importlib.import_module(f"ontick.services.worker.kinds.{job.kind}")
    return kind.execute(Execution("default", job, assignment, settings)).row_count


def watched(work: Callable[..., Any], *arguments: Any) -> Measured:
    process, done, peak = psutil.Process(), threading.Event(), 0

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.05):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start, cpu = time.perf_counter(), time.process_time()
    result = work(*arguments)
    done.set()
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    return Measured(seconds, cpu, peak / 2**20, time.time(), result)


def measure(work: Callable[..., Any], *arguments: Any) -> Measured:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(watched, work, *arguments).result()


def model(name: str, url: str, rows: int) -> bool:
    run_sql(url, SALES.format(rows=rows), "vacuum", "checkpoint")

    def directly() -> float:
        seconds = measure(run_sql, url, f"create table direct as {MODEL}").seconds
        run_sql(url, "drop table direct", "checkpoint")
        return seconds

    # Once before and once after, so that neither side has the warmer caches.
    before, builds = directly(), {}
    for case in ("first build", "refresh under a view"):
        built = measure(run_job, {"default": url}, {"kind": "model", "sql": MODEL})
        assert built.result == rows
        builds[case] = built.seconds
        run_sql(url, "create or replace view seen as select * from built", "checkpoint")
    after = directly()
    run_sql(url, "drop view seen", "drop table built", "drop table sales")
    print(f"model, {name}, {rows:,} rows; the bare statement: {before:.1f} s and {after:.1f} s")
    allowed = (before + after) / 2 * 1.1 + 1
    target = f"{allowed:.1f} s, their mean plus 10% and a second"
    for case, seconds in builds.items():
        verdict(f"{case}: {seconds:.1f} s", target, seconds <= allowed)
    return max(builds.values()) <= allowed


def archive(source: str, folder: Path, rows: int) -> Measured:
    run_sql(source, ORDERS.format(rows=rows), "vacuum analyze orders", "checkpoint")
    urls = {"shop": source, "default": f"duckdb:///{folder}/archive-{rows}.duckdb"}
    moved = measure(run_job, urls, ARCHIVE | {"date_field": "placed_at"})
    with connect(source) as connection:
        # The mark is the time at which the marking began.
        [began] = connection.execute("select deleted_at from orders limit 1").fetchone()
    for url, count in (
        (source, "select count(deleted_at) from orders"),
        (urls["default"], "select count(distinct id) from built"),
    ):
        with connect(url) as connection:
            assert connection.execute(count).fetchone()[0] == moved.result == rows
    print(
        f"archive, PostgreSQL to DuckDB, {rows:,} rows: {moved.seconds:.1f} s, of which "
        f"{moved.ended - began.timestamp():.1f} s in PostgreSQL's update of the marks; "
        f"{moved.cpu_seconds:.1f} s of the worker's CPU, {moved.peak_mib:.0f} MiB",
        flush=True,
    )
    return moved


def archives(source: str, folder: Path, rows: int) -> bool:
    small, large = archive(source, folder, rows // 10), archive(source, folder, rows)
    rate, growth = rows / large.seconds, large.peak_mib / small.peak_mib
    return all(
        [
            verdict(f"{rate:,.0f} rows a second", "100,000 or more", rate >= 100_000),
            verdict(f"{large.peak_mib:.0f} MiB at the peak", "under 500", large.peak_mib < 500),
            verdict(
                f"{growth:.2f} times the memory for ten times the rows", "under 1.2", growth < 1.2
            ),
        ]
    )


def verdict(figure: str, target: str, met: bool) -> bool:
    print(f"  {figure} (target: {target}): {'met' if met else 'MISSED'}", flush=True)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=float, default=1, help="a factor on the numbers of rows")
    parser.add_argument("--only", choices=["model", "archive"])
    args = parser.parse_args()
    met = True
    with tempfile.TemporaryDirectory(prefix="ontick-benchmark-") as name:
        folder = Path(name)
        postgres = Postgres(folder / "postgres")
        try:
            postgres.start()
            if args.only != "archive":
                rows = round(MODEL_ROWS * args.size)
                met &= model("DuckDB", f"duckdb:///{folder}/model.duckdb", rows)
                met &= model("PostgreSQL", postgres.url, rows)
            if args.only != "model":
                met &= archives(postgres.url, folder, round(ARCHIVE_ROWS * args.size))
        finally:
            postgres.stop(60)
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
