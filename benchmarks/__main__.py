"""Measures ontick against its targets, with its peers beside it, and prints one table."""

import argparse
import asyncio
import os
import statistics

from rich.box import MARKDOWN
from rich.console import Console
from rich.table import Table

from . import (
    comparison,
    held,
    latency,
    neighbours,
    peers,
    reads,
    rig,
    scale,
    start,
    steps,
    top_of_hour,
)
from .rig import Row

N = 10_000


def _rates(rates):
    spread = f" ({min(rates):,.0f} to {max(rates):,.0f})" if len(rates) > 1 else ""
    return f"{statistics.median(rates):,.0f} runs/s{spread}"


async def everyday(args):
    async for row in comparison.everyday_rows(args.alone):
        yield row


async def pool(_):
    async for row in comparison.pool_rows():
        yield row


async def burst(args):
    best = 0
    for name, peer in () if args.alone else peers.PEERS.items():
        rates = []
        for _ in range(args.repeats):
            with rig.fresh_postgres() as url:
                rates.append(N / await asyncio.to_thread(peers.measure, name, url, N))
        history = "" if peer.keeps_history else ", which keeps no history"
        yield Row(f"top of the hour, {N:,}: {peer.title}{history}", _rates(rates))
        best = max(best, statistics.median(rates) if peer.keeps_history else 0)
    for orgs, where in ((1, "one org"), (100, "100 orgs")):
        # The sizes take turns, so that a machine whose speed drifts treats both alike.
        pairs = [(await _rate(N, orgs), await _rate(10 * N, orgs)) for _ in range(args.repeats)]
        rates, large_rates = zip(*pairs, strict=True)
        rate = statistics.median(rates)
        title = f"top of the hour, {N:,}: ontick, {where}"
        if best:
            figure = f"{_rates(rates)}, {rate / best:.1f}× the best peer"
            yield Row(title, figure, "4×", rate >= 4 * best)
        else:
            yield Row(title, _rates(rates))
        share = statistics.median(large_rates) / rate
        figure = f"{_rates(large_rates)}, {share:.0%} of that"
        yield Row(f"top of the hour, {10 * N:,}: ontick, {where}", figure, "80%", share >= 0.8)


async def _rate(n, orgs):
    found = await top_of_hour.measure(n, orgs)
    print(f"  {n:,} in {orgs}: {top_of_hour.describe(found, n)}", flush=True)
    return n / found.seconds


async def lone(_):
    seconds = await latency.measure()
    met = latency.p99(seconds) < 0.25
    yield Row("a lone occurrence to its task's start", latency.describe(seconds), "250 ms", met)


async def growth(_):
    async for row in scale.measure():
        yield row


async def line(_):
    for one_job, whose in ((False, "a job each"), (True, "all of one job")):
        few, many = (held.measure(count, one_job=one_job) * 1e6 for count in (50, 50_000))
        figure = f"{many:.0f} µs, against {few:.0f} µs with 50"
        yield Row(f"a completion with 50,000 held, {whose}", figure, "as with 50", many < 1.5 * few)


async def pipelines(_):
    for shape in steps.SHAPES:
        few, many = (steps.measure(size, shape) * 1e6 for size in (50, 5000))
        figure = f"{many:.0f} µs, against {few:.0f} µs in one of 50"
        yield Row(f"a step of 5,000, {shape}", figure, "as with 50", many < 1.5 * few)


async def views(_):
    async for row in reads.measure():
        yield row


async def starts(_):
    for row in start.measure():
        yield row


async def neighbour(_):
    async for row in neighbours.measure():
        yield row


PARTS = {
    part.__name__: part
    for part in (everyday, pool, burst, lone, neighbour, growth, line, pipelines, views, starts)
}


async def run(names, args):
    table = Table("measure", "figure", "target", "", box=MARKDOWN)
    for name in names:
        async for row in PARTS[name](args):
            print(f"{row.measure}: {row.figure}", flush=True)
            table.add_row(*row[:3], {None: "", True: "met", False: "MISSED"}[row.met])
    Console(width=180).print(table)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; or all")
    parser.add_argument("--repeats", type=int, default=1, help="of each burst; gives the median")
    parser.add_argument("--alone", action="store_true", help="skip release 1 and the peers")
    args = parser.parse_args()
    if unknown := set(args.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}", flush=True)
    asyncio.run(run(args.parts or PARTS, args))


main()
