"""One round: load and faults together, then calm, then the evidence."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass
from random import Random

from fault_rounds import evidence
from fault_rounds.injections import Injections
from fault_rounds.load import EVERY_MINUTE, JOBS, MAX_PARALLEL, SCHEDULED, Load
from fault_rounds.world import ORGS, REPLICAS, SLOTS, open_world

from support.stack import new_database, until

SETTLE_SECONDS = 300
# Faults wait for their victims, so on a slow machine they would pile up without a limit.
MAX_AT_ONCE = 8


@dataclass
class Round:
    evidence: evidence.Evidence
    # The faults that took effect, by kind.
    faults: Counter
    # What the harness itself saw go wrong: a crash, a hang, a leaked slot.
    violations: list[str]
    # How often the logs show that a way of recovering was needed.
    recoveries: dict[str, int]


async def play(
    folder, *, seed, faults=None, only=(), brokers=3, replicas=REPLICAS, gap_seconds=5.0, say=print
):
    """With no number of `faults`, it injects one of each kind, or of the kinds in `only`."""
    began = time.monotonic()

    def tell(text):
        say(f"{time.strftime('%H:%M:%S', time.gmtime())} {time.monotonic() - began:5.0f} s  {text}")

    async with open_world(folder, brokers, replicas) as world:
        load = Load(world.cluster.address, world.stack.prefix, Random(f"{seed} load"))
        load.define()
        await _answered(world, load)
        loading = asyncio.create_task(load.run())
        await until(lambda: "snapshot written" in _logs(world), SETTLE_SECONDS, 1)
        tell("under load")
        kinds = Injections(world).deck()
        kinds = {name: kinds[name] for name in only or kinds}
        done = await _inject(kinds, Random(f"{seed} faults"), faults, gap_seconds, tell)
        loading.cancel()
        tell("calm")
        cutoff = await _wind_down(world, load)
        tell("filling every slot")
        await _fill_every_slot(world, load, replicas["worker"], replicas["pool"])
        tell("reading the evidence")
        found = await asyncio.to_thread(_gather, world, load, cutoff)
        return Round(found, done, world.violations, _recoveries(world))


async def _inject(kinds, random, total, gap_seconds, tell):
    done = Counter()
    cards = [name for name, (_, copies) in kinds.items() for _ in range(copies if total else 1)]

    async def inject(number, name, own_random):
        tell(f"#{number} {name}")
        while not (what := await kinds[name][0](own_random)):
            tell(f"#{number} {name} found nothing to harm, and tries again")
            await asyncio.sleep(3)
        done[name] += 1
        tell(f"#{number} {name} is over: {what}")
        room.release()

    deck, room = [], asyncio.Semaphore(MAX_AT_ONCE)
    async with asyncio.TaskGroup() as group:
        for number in range(1, (total or len(cards)) + 1):
            await room.acquire()
            deck = deck or random.sample(cards, len(cards))
            work = inject(number, deck.pop(), Random(random.random()))
            group.create_task(asyncio.wait_for(work, 1500))
            await asyncio.sleep(random.uniform(0, 2 * gap_seconds))
    return done


async def _wind_down(world, load):
    """Returns the time up to which every occurrence must have been dealt with."""
    await _answered(world, load)
    for org in ORGS:
        for job in JOBS:
            load.send("job.resume", org, job_id=job["id"])
    await _answered(world, load)
    ((cutoff,),) = await world.stack.sql("select max(at) from ontick.command_results")
    # A new job fires on the next tick, so its run shows that the others have had that tick too.
    last = JOBS[0] | {"id": "last", "cron": EVERY_MINUTE}
    for org in ORGS:
        load.send("job.put", org, job=last)
    ticked = "select count(distinct org) from ontick.runs where job_id = 'last'"
    await _expect(world, "a tick in every org", ticked, len(ORGS))
    for org in ORGS:
        for job in [*SCHEDULED, last]:
            load.send("job.put", org, job=job | {"cron": ""})
    await _answered(world, load)
    await _expect(world, "an empty queue", "select count(*) from ontick.run_queue", 0)
    return cutoff


async def _fill_every_slot(world, load, workers, pools):
    """The orgs cover every partition, so this also shows that each partition still works."""
    slots = workers * SLOTS
    gate = {"kind": "task", "handler": "gate", "overlap": "allow"}
    for org in ORGS:
        load.send("job.put", org, job=gate | {"id": "gate"})
        load.send("job.put", org, job=gate | {"id": "metered-gate", "metered": True})
        for number in range(slots):
            load.send("job.run", org, job_id="metered-gate" if number < MAX_PARALLEL else "gate")
    await _answered(world, load)
    busy = "select count(*) from ontick.run_queue where status = 'running'"
    await _expect(world, "every slot in use at once", busy, slots * len(ORGS))
    (world.stack.dir / "open").touch()
    await _expect(world, "an empty queue", "select count(*) from ontick.run_queue", 0)
    listed = "select count(*) from ontick.workers"
    await _expect(world, "only the living workers", listed, (workers + pools) * len(ORGS))


async def _answered(world, load):
    await asyncio.wait_for(load.flush(), SETTLE_SECONDS + 60)
    taken = [name for name, count in load.acknowledged.items() if count and name != "garbage"]
    query = (
        "select count(distinct command_id) from ontick.command_results where command_id = any($1)"
    )
    await _expect(world, "an answer to every command", query, len(taken), taken)


async def _expect(world, what, query, wanted, *args):
    """Waits while the answer moves. If it sticks the round goes on: the checker may say why."""
    seen, answers, moved_at = None, set(), time.monotonic()
    while time.monotonic() - moved_at < (60 if world.violations else SETTLE_SECONDS):
        seen = tuple(row[0] for row in await world.stack.sql(query, *args))
        if seen == (wanted,):
            return
        if seen not in answers:
            answers.add(seen)
            moved_at = time.monotonic()
        await asyncio.sleep(0.5)
    world.violations.append(f"there was never {what}: {seen}, not {wanted}")


def _gather(world, load, cutoff):
    stack = world.stack
    with new_database(stack.database_url) as url:
        done = stack.cli("rebuild", env={"ONTICK_DATABASE_URL": url}, timeout=600)
        if done.returncode:
            world.violations.append(f"ontick rebuild failed: {done.stderr}")
        rebuilt = evidence.read_views(url)
    return evidence.Evidence(
        topics={
            name: evidence.read_records(world.cluster.address, f"{stack.prefix}.{name}")
            for name in evidence.TOPICS
        },
        live=evidence.read_views(stack.database_url),
        rebuilt=rebuilt,
        marks=evidence.read_marks(stack.dir / "marks"),
        sent=load.sent,
        acknowledged=load.acknowledged,
        cutoff=cutoff,
        blocked=evidence.blocked_partitions(world.cluster.address, stack.prefix),
    )


def _logs(world):
    return "".join(process.log for process in world.stack.processes)


def _recoveries(world):
    logs = _logs(world)
    signs = {
        "restores from a snapshot": "from_snapshot=True",
        "restores by a full replay": "from_snapshot=False",
        "snapshots passed over": "passing over a snapshot",
        "partitions reloaded after an error": "reloading the partition",
        "dismissals of a living worker": "declared lost",
        "hung transactions ended, by partition": "left hanging",
        "starts of a projector's lease": " projecting ",
    }
    counts = {name: logs.count(sign) for name, sign in signs.items()}
    return counts | {"starts given up with a server down": world.failed_starts}
