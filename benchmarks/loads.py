"""A load from PostgreSQL to DuckDB, beside dlt: its speed, its memory, and a run with nothing new.

    python -m benchmarks.loads [--size 0.1] [--dlt connectorx ...]

At size 1, 5 million rows, and a tenth of that for the memory. It starts its own PostgreSQL, and
calls the job kind as a worker's thread does, in a new process. dlt is installed on first use.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from ontick.infra.local.database import Postgres

from .peers.environments import python_of, version
from .warehouse import ORDERS, Measured, connect, measure, run_job, run_sql, verdict

ROWS = 5_000_000
BACKENDS = ("connectorx", "connectorx-stream", "pyarrow")
COPY = {"kind": "load", "source": "shop", "source_table": "orders"}
FOLLOW = COPY | {"key": "id", "cursor": "placed_at"}
CHECKSUM = "select count(*), sum(id), sum(amount), count(note), max(customer::text) from {}"


def loads(source: str, folder: Path, rows: int) -> dict[str, Measured]:
    run_sql(source, ORDERS.format(rows=rows), "create index on orders (placed_at)")
    run_sql(source, "vacuum analyze orders", "checkpoint")
    found = {}
    for case, file, job in [
        # This is the work that dlt is given: a new table, with no key to check.
        ("copied", "plain", COPY),
        ("first load with a key and a cursor", "keyed", FOLLOW),
        ("nothing new", "keyed", FOLLOW),
        ("every row merged", "keyed", COPY | {"key": "id"}),
        ("replaced", "keyed", COPY),
    ]:
        urls = {"shop": source, "default": f"duckdb:///{folder}/{file}-{rows}.duckdb"}
        found[case] = run = measure(run_job, urls, job)
        with connect(source) as shop, connect(urls["default"]) as warehouse:
            expected = shop.execute(CHECKSUM.format("orders")).fetchone()
            assert warehouse.execute(CHECKSUM.format("built")).fetchone() == expected
        print(
            f"ontick, {rows:,} rows, {case}: {run.result:,} read in {run.seconds:.1f} s; "
            f"{run.cpu_seconds:.1f} s of CPU, {run.peak_mib:.0f} MiB",
            flush=True,
        )
    return found


def dlt_seconds(backend: str, source: str, rows: int) -> float:
    program = Path(__file__).parent / "peers" / "programs" / "run_dlt.py"
    with tempfile.TemporaryDirectory(prefix="ontick-benchmark-") as folder:
        command = [python_of("dlt"), program, backend, source, folder]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds, cpu, count = map(float, printed.split()[-3:])
    assert count == rows
    print(f"dlt {version('dlt')}, {backend}: {seconds:.1f} s; {cpu:.1f} s of CPU", flush=True)
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=float, default=1, help="a factor on the numbers of rows")
    # pyarrow takes several times as long as the other two.
    parser.add_argument("--dlt", nargs="*", choices=BACKENDS, default=BACKENDS[:2], help="backends")
    args = parser.parse_args()
    rows = round(ROWS * args.size)
    with tempfile.TemporaryDirectory(prefix="ontick-benchmark-") as name:
        postgres = Postgres(Path(name) / "postgres")
        try:
            postgres.start()
            small, large = (loads(postgres.url, Path(name), each) for each in (rows // 10, rows))
            peers = [dlt_seconds(backend, postgres.url, rows) for backend in args.dlt]
        finally:
            postgres.stop(60)
    peak = max(run.peak_mib for runs in (small, large) for run in runs.values())
    again = large["nothing new"].result
    met = [
        verdict(f"{peak:.0f} MiB at the peak", "under 500", peak < 500),
        # The table has a row for each second.
        verdict(f"{again:,} rows read again", "only the look-back's hour", again <= 3601),
    ]
    if peers:
        ratio = min(peers) / large["copied"].seconds
        met.append(verdict(f"{ratio:.1f} times as fast as dlt at its best", "2", ratio >= 2))
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
