"""Everyday work and the pool of workers against their targets, beside release 1 and the peers."""

import asyncio
import subprocess
import sys
from pathlib import Path

from . import all_orgs, everyday, peers, rig
from .everyday import SLOTS, WORKS
from .peers.environments import RELEASE_1, python_of, python_of_release, version
from .rig import Row

BURSTS = {
    "sync": "empty synchronous handlers",
    "duckdb": "`select 1` on DuckDB",
    "postgres": "`select 1` on PostgreSQL",
}
CHAINS = {"chain": "by `after_any`", "pipeline": "as a pipeline"}
DAGSTER = f"Dagster {version('dagster')} in one process"
HISTORIES = {"disk": f"{DAGSTER}, history on disk", "memory": f"{DAGSTER}, history in memory"}


async def everyday_rows(alone):
    """With `alone`, neither release 1 nor any peer is measured."""
    # The peers' bursts are of schedules that are due, so ours is too when it is set beside them.
    ours = await _measure_all(WORKS, sys.executable, by_cron=not alone)
    old = {}
    if not alone:
        # Release 1 has no pipelines, so both kinds of chain are held against its `after_any`.
        old = await _measure_all([*BURSTS, "sleep", "chain"], python_of_release(RELEASE_1))
    for name, title in BURSTS.items():
        title, rate = f"a burst of {ours[name].n:,}, {title}", ours[name].rate
        yield Row(title, f"{rate:,.0f} runs/s")
        if old:
            yield _rate_beside(f"{title}: release 1", rate, old[name].rate, 6)
        for peer in ("dbos", "pgqueuer") if old and name == "sync" else ():
            with rig.fresh_postgres() as url:
                seconds = await asyncio.to_thread(peers.measure, peer, url, ours[name].n, SLOTS)
            yield _rate_beside(
                f"{title}: {peers.PEERS[peer].title}", rate, ours[name].n / seconds, 2
            )
    busy = ours["sleep"].busy
    figure = f"{busy:.1%}" + (f"; release 1 {old['sleep'].busy:.1%}" if old else "")
    yield Row("handlers of 100 ms: slots busy", figure, "90%", busy >= 0.9)
    histories = {} if alone else HISTORIES
    dagster_hops = {each: _dagster("deep", WORKS["chain"].n, each)[1] for each in histories}
    for name, how in CHAINS.items():
        title, hop = f"a chain of {ours[name].n}, {how}", ours[name].hop
        yield Row(title, f"{hop * 1000:.1f} ms a hop")
        if old:
            yield _hop_beside(f"{title}: release 1", hop, old["chain"].hop, 2)
        for history, theirs in dagster_hops.items():
            yield _hop_beside(f"{title}: {HISTORIES[history]}", hop, theirs, 1)
    for shape in ("wide", "deep"):
        title = f"a pipeline of {ours[shape].n:,} steps, {shape}"
        yield Row(title, f"{ours[shape].burst.seconds:.1f} s")
        if not alone:
            seconds, _ = _dagster(shape, ours[shape].n, "memory")
            yield Row(f"{title}: {HISTORIES['memory']}", f"{seconds:.1f} s")


async def pool_rows():
    with rig.fresh_servers() as servers:
        # The larger goes first, so that it is not the one to gain from a warm broker.
        many, few = [await all_orgs.measure(servers, orgs) for orgs in (1000, 10)]
    yield Row("`--all-orgs`, idle, 10 orgs", all_orgs.describe_idle(few))
    flat = many.idle_records_a_second < 1.5 * few.idle_records_a_second and (
        sum(many.idle_cpu.values()) < 1.5 * sum(few.idle_cpu.values())
    )
    yield Row("`--all-orgs`, idle, 1,000 orgs", all_orgs.describe_idle(many), "as with 10", flat)
    with_many, with_few = (each.n / each.burst.seconds for each in (many, few))
    figure = f"{with_many:,.0f} runs/s, against {with_few:,.0f} with no others"
    yield Row(f"`--all-orgs`, a burst of {many.n:,} in 10 of 1,000 orgs", figure)


async def _measure_all(names, python, *, by_cron=False):
    found = {}
    with rig.fresh_servers() as servers:
        for name in names:
            options = {"python": python, "by_cron": by_cron and name == "sync"}
            found[name] = await everyday.measure(servers, name, **options)
            print(f"  {name}: {everyday.describe(name, found[name])}", flush=True)
    return found


def _dagster(shape, n, history):
    """Seconds for the whole job, and for a hop."""
    program = Path(__file__).parent / "peers" / "programs" / "run_dagster.py"
    command = [python_of("dagster"), program, shape, str(n), history]
    printed = subprocess.check_output(command, text=True)
    return [float(word) for word in printed.split()[-2:]]


def _rate_beside(title, ours, theirs, target):
    return _ratio(title, f"{theirs:,.0f} runs/s", ours / theirs, target)


def _hop_beside(title, ours, theirs, target):
    return _ratio(title, f"{theirs * 1000:.1f} ms a hop", theirs / ours, target)


def _ratio(title, figure, ratio, target):
    return Row(title, f"{figure}; ontick is {ratio:.1f}× as fast", f"{target}×", ratio >= target)
