"""A worker's peak memory while it streams an unlimited report from PostgreSQL to SFTP.

    python -m benchmarks.streaming [--rows 1000000] [--format json]

Each size gets a new worker. The SFTP server runs in this process, and is not counted.
"""

import argparse
import asyncio
import logging
import sys
from functools import partial

import psutil

from support.receivers import sftp_server

from .rig import cpu_seconds, fresh_stack, send_all, stopwatch

TARGET_MIB = 300
ORDERS = """
create table public.bench_orders as
select n as id, 'Customer ' || n % 50000 as customer, (n % 100000 / 7.0)::numeric(12, 2) as amount,
       timestamptz '2026-01-01 00:00+00' + n * interval '1 second' as placed_at,
       case when n % 10 = 0 then 'gift, "wrapped"' end as remark
from generate_series(1, {rows}) as n
"""


async def run_once(client, job_id):
    async with client.statuses(job_id=job_id) as stream:
        await send_all(client, [{"type": "job.run", "job_id": job_id}])
        async for status in stream:
            if status.finished_at:
                if status.status != "succeeded":
                    raise RuntimeError(status.error)
                return status


async def measure(stack, client, folder, rows, format):
    job = {"id": "export", "kind": "report", "destination": "drop", "format": format, "limit": None}
    sql = f"select * from public.bench_orders limit {rows}"
    await send_all(client, [{"type": "job.put", "job": job | {"sql": sql}}])
    worker = stack.worker()
    process, peak = psutil.Process(worker.pid), 0
    running = asyncio.create_task(run_once(client, "export"))
    while not running.done():
        peak = max(peak, process.memory_info().rss)
        await asyncio.sleep(0.05)
    status, cpu = running.result(), cpu_seconds(worker.pid)
    # Lasting helpers count too. They are not sampled: a child is its parent's size until exec.
    peak += sum(child.memory_info().rss for child in process.children(recursive=True))
    worker.stop()

    [path] = folder.iterdir()
    with path.open("rb") as file:
        lines = sum(chunk.count(b"\n") for chunk in iter(partial(file.read, 1 << 20), b""))
    if (status.row_count, lines) != (rows, rows + (1 if format == "csv" else 2)):
        raise RuntimeError(f"{status.row_count} rows were counted and {lines} lines arrived")
    print(
        f"{rows:>12,} rows, {path.stat().st_size / 2**20:,.0f} MiB of {format}: "
        f"peak {peak / 2**20:.0f} MiB, {status.duration_seconds:.1f} s "
        f"({rows / status.duration_seconds:,.0f} rows/s), {cpu:.1f} CPU s in the worker",
        flush=True,
    )
    path.unlink()
    return peak / 2**20


async def benchmark(stack, sftp, sizes, format):
    (stack.dir / "ontick.toml").write_text(
        f'[connections.default]\nurl = "{stack.database_url}"\n[destinations.drop]\n'
        + "".join(f'{name} = "{value}"\n' for name, value in sftp.settings.items())
    )
    stack.serve("scheduler")
    with stopwatch() as elapsed:
        await stack.sql(ORDERS.format(rows=max(sizes)))
    print(f"loaded {max(sizes):,} rows in {elapsed():.0f} s", flush=True)
    try:
        async with stack.client() as client:
            agent = {"id": "default", "offline_wait_seconds": 120}
            await send_all(client, [{"type": "agent.put", "agent": agent}])
            return [await measure(stack, client, sftp.folder, rows, format) for rows in sizes]
    finally:
        await stack.sql("drop table public.bench_orders")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="also runs a tenth of this")
    parser.add_argument("--format", choices=["csv", "json"], default="csv")
    args = parser.parse_args()
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    sizes = [max(1, args.rows // 10), args.rows]
    with fresh_stack() as stack, sftp_server(stack.dir / "sftp") as sftp:
        small, large = asyncio.run(benchmark(stack, sftp, sizes, args.format))
    verdicts = {
        f"{large:.0f} MiB at the peak (target: under {TARGET_MIB})": large < TARGET_MIB,
        f"{large / small:.2f} times the memory for ten times the rows (target: under 1.1)": (
            large < small * 1.1
        ),
    }
    for figure, met in verdicts.items():
        print(f"  {figure}: {'met' if met else 'MISSED'}")
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
