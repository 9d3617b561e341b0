"""A load from a CSV file beside DuckDB's bare read_csv, and the load's memory.

    python -m benchmarks.files [--size 0.1] [--repeats 3]

At size 1, files of 500,000 and 5 million rows. Each side makes a table in a new DuckDB file, in a
new process that has imported what it needs. The sides take turns, and the best of each counts.
"""

import argparse
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import duckdb

import ontick.services.worker.databases.duck.copying  # noqa: F401
from ontick.events.jobs import JOB
from ontick.events.work import Assignment
from ontick.infra.settings import Settings
from ontick.services.worker.execution import Execution
from ontick.services.worker.kinds.load import execute

from .warehouse import measure, run_sql, verdict

ROWS = 5_000_000
ORDERS = """select i as id, hash(i) % 100000 as customer_id, 'SKU-' || hash(i + 1) % 5000 as sku,
    (hash(i + 2) % 100000 / 100)::decimal(12, 2) as amount,
    date '2027-01-01' + (i % 365)::int as day,
    timestamp '2027-01-01' + to_seconds(i * 3) as placed_at, i % 3 = 0 as paid,
    case when i % 10 > 0 then md5(i::text) end as note
    from range({rows}) t(i)"""


def load(folder: Path, key: list[str]) -> int | None:
    fields = {"files": "drops", "pattern": "*.csv", "settle_seconds": 0, "key": key}
    job, now = JOB.validate_python({"id": "orders", "kind": "load"} | fields), datetime.now(UTC)
    run = Assignment(run_id="r", attempt=1, job_id=job.id, job=b"", created_at=now, run_date=now)
    settings = Settings(
        connections={"default": {"url": f"duckdb:///{folder}/loaded.duckdb"}},
        files={"drops": {"url": f"file://{folder}"}},
    )
    return execute(Execution("default", job, run, settings)).row_count


def compare(folder: Path, rows: int, repeats: int) -> bool:
    file = folder / "orders_2027-01-01.csv"
    duckdb.execute(f"copy ({ORDERS.format(rows=rows)}) to '{file}'")
    create = f"create table orders as from read_csv('{file}')"

    def afresh(*work):
        for database in folder.glob("*.duckdb"):
            database.unlink()
        return measure(*work)

    pairs = [
        (afresh(run_sql, f"duckdb:///{folder}/bare.duckdb", create), afresh(load, folder, []))
        for _ in range(repeats)
    ]
    bare, ours = (min(side) for side in zip(*pairs, strict=True))
    again, keyed = measure(load, folder, []), afresh(load, folder, ["id"])
    assert (ours.result, again.result, keyed.result) == (rows, 0, rows)
    print(f"{rows:,} rows, {file.stat().st_size / 2**20:,.0f} MiB")
    cases = {"read_csv": bare, "load": ours, "load, nothing new": again, "load with a key": keyed}
    for name, each in cases.items():
        print(
            f"  {name:18}{each.seconds:6.2f} s ({each.seconds / bare.seconds:.0%})"
            f"{each.cpu_seconds:7.2f} CPU-s ({each.cpu_seconds / bare.cpu_seconds:.0%})"
            f"{each.peak_mib:6.0f} MiB"
        )
    peak, share = max(ours.peak_mib, keyed.peak_mib), ours.seconds / bare.seconds
    is_small = verdict(f"{peak:.0f} MiB at the peak", "under 500", peak < 500)
    is_quick = rows < ROWS or verdict(f"{share:.0%} of read_csv's time", "125%", share <= 1.25)
    return is_small and is_quick


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.files", description=__doc__)
    parser.add_argument("--size", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sizes = (int(ROWS * args.size * share) for share in (0.1, 1))
        met = [compare(Path(folder), rows, args.repeats) for rows in sizes]
    raise SystemExit(0 if all(met) else "A target was missed")


if __name__ == "__main__":
    main()
