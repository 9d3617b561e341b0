"""The faults. Each does its harm, waits, undoes it, and returns what it did, or None if nothing."""

import asyncio
import signal
from contextlib import asynccontextmanager, suppress
from functools import partial

from confluent_kafka import KafkaException
from fault_rounds import snapshots
from fault_rounds.kafka_faults import KafkaFaults
from fault_rounds.proxy import Trap
from fault_rounds.world import ROLES, family, freeze_server, signal_all

from support.stack import until

# Past the scheduler's 6 s session and 10 s transaction, the projector's lease, and a worker's 30 s.
FREEZE_SECONDS = {"scheduler": (12, 36), "projector": (20, 36), "worker": (36, 45)}
EXIT_SECONDS = 240


class Injections:
    def __init__(self, world):
        self._world = world
        self._kafka, self._postgres = KafkaFaults(world), asyncio.Lock()

    def deck(self):
        """Each kind of fault, and how many of it a shuffled deck holds."""
        kinds = {}
        for role in ROLES:
            kinds[f"kill {role}"] = (partial(self._kill, role), 2 if role == "projector" else 4)
            kinds[f"freeze {role}"] = (partial(self._freeze, role), 2)
            kinds[f"add {role}"] = (partial(self._add, role), 2 if role == "scheduler" else 1)
            kinds[f"remove {role}"] = (partial(self._remove, role), 1)
            if role != "projector":
                kinds[f"cut off {role}"] = (partial(self._cut_off, role), 2)
        return (
            kinds
            | self._kafka.deck()
            | {
                "kill PostgreSQL": (self._kill_postgres, 2),
                "freeze PostgreSQL": (self._freeze_postgres, 1),
                "delay a commit": (partial(self._hold_commit, False), 5),
                "delay a commit's answer": (partial(self._hold_commit, True), 3),
                "corrupt snapshots": (self._corrupt_snapshots, 1),
                "delete snapshots": (self._delete_snapshots, 1),
            }
        )

    @asynccontextmanager
    async def _replica(self, role, random):
        """One that is at work and that no other fault has. It is started again if left dead."""

        def free():
            replicas = self._world.replicas
            roles = (role, "pool") if role == "worker" else (role,)
            return [r for r in replicas if r.role in roles and not r.taken and r.working]

        replica = random.choice(await until(free, timeout=600, interval=0.5))
        replica.taken = True
        try:
            yield replica
        finally:
            replica.taken = False

    async def _kill(self, role, random):
        async with self._replica(role, random) as replica:
            victim = replica.process
            victim.kill()
            await asyncio.sleep(seconds := random.uniform(0, 8))
            replica.process = self._world.start(replica.role)
        return f"{victim.name}, down {seconds:.0f} s"

    async def _freeze(self, role, random):
        async with self._replica(role, random) as replica:
            replica.process.send_signal(signal.SIGSTOP)
            await asyncio.sleep(seconds := random.uniform(*FREEZE_SECONDS[role]))
            replica.process.send_signal(signal.SIGCONT)
        return f"{replica.process.name}, {seconds:.0f} s"

    async def _cut_off(self, role, random):
        """It runs on, believing that it still has its partitions or its runs."""
        async with self._replica(role, random) as replica:
            with self._world.network.split(lambda link: link.comes_from(replica.process.pid)):
                await asyncio.sleep(seconds := random.uniform(*FREEZE_SECONDS[role]))
        return f"{replica.process.name}, {seconds:.0f} s"

    async def _add(self, role, random):
        added = self._world.add(role)
        await until(lambda: added.working, timeout=600, interval=0.5)
        await asyncio.sleep(seconds := random.uniform(4, 16))
        await until(lambda: added.working and not added.taken, timeout=600, interval=0.5)
        self._world.replicas.remove(added)
        await self._terminate(added.process)
        return f"{added.process.name}, for {seconds:.0f} s"

    async def _remove(self, role, random):
        async with self._replica(role, random) as replica:
            victim = replica.process
            await self._terminate(victim)
            await asyncio.sleep(seconds := random.uniform(2, 12))
            replica.process = self._world.start(replica.role)
        return f"{victim.name}, for {seconds:.0f} s"

    async def _terminate(self, process):
        process.send_signal(signal.SIGTERM)
        try:
            await until(lambda: not process.alive, timeout=EXIT_SECONDS)
        except AssertionError:
            self._world.violations.append(f"{process.name} outlived SIGTERM by {EXIT_SECONDS} s")
            process.kill()
            return
        if process.returncode:
            self._world.note_exit(process)

    async def _kill_postgres(self, random):
        postgres = self._world.postgres
        async with self._postgres:
            signal_all(family(postgres), signal.SIGKILL)
            postgres.kill()
            await asyncio.sleep(seconds := random.uniform(1, 12))
            await asyncio.to_thread(postgres.start)
        return f"down {seconds:.0f} s"

    async def _freeze_postgres(self, random):
        async with self._postgres:
            return await freeze_server(self._world.postgres, random)

    async def _hold_commit(self, answer, random):
        # On both sides of the transaction's time-out, and of the next owner's first commits.
        trap = Trap(random.uniform(*random.choice([(1, 9), (9, 13), (13, 22)])), answer)
        if not await self._world.spring(trap):
            return None
        await asyncio.sleep(trap.seconds)
        return f"{trap.seconds:.0f} s"

    async def _corrupt_snapshots(self, random):
        how = random.choice(["altered", "truncated", "misplaced", "garbled"])
        return await self._damage(snapshots.corrupt, how, random)

    async def _delete_snapshots(self, random):
        return await self._damage(snapshots.delete, random.choice(["all", "chunks"]), random)

    async def _damage(self, damage, how, random):
        """Then a scheduler is killed, so that someone has to restore from what is left."""
        world, damaged = self._world, 0
        async with self._kafka.lock, self._replica("scheduler", random) as replica:
            topic = f"{world.stack.prefix}.snapshots"
            with suppress(KafkaException, TimeoutError):
                damaged = await asyncio.to_thread(damage, world.cluster.address, topic, how)
            if damaged:
                replica.process.kill()
                replica.process = world.start("scheduler")
        return f"{how}, {damaged} partitions" if damaged else None
