"""How long one job's history and the queue take to read, with millions of runs stored.

    python -m benchmarks.reads [--runs 5000000]

It starts its own PostgreSQL. One org has 10,000 jobs and 50,000 runs held in line, and about one
ended run in fifty has failed. Times are the client's, with the rows decoded, and each history is
that of a job not read before.
"""

import argparse
import asyncio
import statistics
import time

from ontick.infra.postgres import connect
from ontick.infra.settings import Settings
from ontick.projections import reads
from support import bulk
from support.projections import Projection

from .rig import Row, fresh_postgres

RUNS = 5_000_000
JOBS = 10_000
HELD = 50_000
SAMPLES = 200
TARGET_SECONDS = 0.02
# Coprime with JOBS, so that failures fall on every job.
_FAILING = 51


async def fill(settings, runs):
    async def succeed(chunks):
        async with connect(settings) as connection:
            for chunk in chunks:
                await bulk.add_runs(connection, "succeeded_runs", chunk, JOBS)

    failed = runs // _FAILING
    succeeded = range(runs - failed)
    chunks = (succeeded[first : first + 100_000] for first in succeeded[::100_000])
    async with connect(settings) as writer, connect(settings) as connection:
        projection = Projection(writer, connection)
        await projection.start()
        await bulk.seed(projection)
        await bulk.add_jobs(connection, JOBS)
        await asyncio.gather(succeed(chunks), succeed(chunks))
        failures = range(0, failed * _FAILING, _FAILING)
        await bulk.add_runs(connection, "unsuccessful_runs", failures, JOBS)
        await bulk.add_runs(connection, "open_runs", range(runs, runs + HELD), JOBS)
        # As autovacuum would have long since. The fill's writes are not to be timed as reads.
        await connection.execute("analyze")
        await connection.execute("checkpoint")


async def _time(read, least_rows):
    seconds = []
    for number in range(SAMPLES):
        began = time.perf_counter()
        rows = await read(f"job-{number * 37 % JOBS}")
        seconds.append(time.perf_counter() - began)
        if len(rows) < least_rows:
            raise RuntimeError(f"read {len(rows)} rows, not {least_rows}")
    return statistics.median(seconds), statistics.quantiles(seconds, n=100)[98]


async def measure(runs=RUNS):
    """Yields the rows of the benchmarks' table."""
    with fresh_postgres() as url:
        settings = Settings(database_url=url)
        await fill(settings, runs)
        async with connect(settings) as connection:
            cases = {
                "one job's history": (
                    lambda job_id: reads.history(connection, "default", job_id),
                    min(50, runs // JOBS),
                ),
                f"the first 100 of a queue of {HELD:,}": (
                    lambda _: reads.queue(connection, "default", limit=100),
                    100,
                ),
            }
            for name, case in cases.items():
                median, p99 = await _time(*case)
                figure = f"{median * 1000:.1f} ms, p99 {p99 * 1000:.1f} ms"
                yield Row(f"{name}, with {runs:,} runs", figure, "20 ms", p99 < TARGET_SECONDS)


async def _print(runs):
    async for row in measure(runs):
        print(f"{row.measure}: {row.figure} (target: {row.target})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=RUNS)
    asyncio.run(_print(parser.parse_args().runs))
