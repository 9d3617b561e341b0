"""The faults that strike Kafka itself: its processes, its disk and its network."""

import asyncio
import resource
import signal
import time
from contextlib import asynccontextmanager, suppress

from fault_rounds.proxy import Trap
from fault_rounds.world import freeze_server

from support.stack import until

EXECUTIONS_BETWEEN_OUTAGES = 50
# Just past the scheduler's transaction time-out, so that Kafka aborts while it is still starting.
FROZEN_SECONDS = 11


class KafkaFaults:
    def __init__(self, world):
        self._world, self._cluster = world, world.cluster
        self.lock = asyncio.Lock()
        self._executions_at_outage = 0

    def deck(self):
        kinds = {
            "kill Kafka": (self._kill_all, 1),
            "freeze a broker": (self._freeze, 1),
            "crash Kafka in a transaction": (self._crash_in_transaction, 2),
            "crash Kafka in a commit": (self._crash_in_commit, 2),
            "fill a broker's disk": (self._fill_disk, 1),
            "cut a broker off from ontick": (self._cut_from_clients, 1),
        }
        if len(self._cluster.nodes) > 1:
            kinds["kill one broker"] = (self._kill_one, 1)
            kinds["cut a broker off from the others"] = (self._cut_from_brokers, 1)
        return kinds

    @asynccontextmanager
    async def _at_work(self):
        """Runs must flow between two outages, or the second would interrupt nothing."""
        async with self.lock:
            wanted = self._executions_at_outage + EXECUTIONS_BETWEEN_OUTAGES
            await until(lambda: self._world.executions >= wanted, timeout=600, interval=0.5)
            yield
            self._executions_at_outage = self._world.executions

    async def _restart(self, nodes, seconds=0):
        for node in nodes:
            node.kill()
        await asyncio.sleep(seconds)
        await asyncio.to_thread(self._cluster.start)
        return f"nodes {sorted(node.node_id for node in nodes)}, down {seconds:.0f} s"

    async def _kill_all(self, random):
        async with self._at_work():
            return await self._restart(self._cluster.nodes, random.uniform(1, 15))

    async def _kill_one(self, random):
        async with self._at_work():
            return await self._restart([random.choice(self._cluster.nodes)], random.uniform(1, 15))

    async def _freeze(self, random):
        async with self._at_work():
            node = random.choice(self._cluster.nodes)
            return f"node {node.node_id}, {await freeze_server(node, random)}"

    async def _crash_in_transaction(self, random):
        """Its records are written, and the request to commit never arrives."""
        return await self._crash(random, commit=False)

    async def _crash_in_commit(self, random):
        """The coordinator has had a few milliseconds to decide, and to write some markers."""
        return await self._crash(random, commit=True)

    async def _crash(self, random, *, commit):
        victims, everyone, delay = [], random.random() < 0.5, random.uniform(0, 0.006)

        def freeze(coordinator):
            time.sleep(delay if commit else 0)
            victims.extend(self._cluster.nodes if everyone else [coordinator])
            for node in victims:
                node.send_signal(signal.SIGSTOP)

        async with self._at_work():
            if not await self._world.spring(Trap(FROZEN_SECONDS + 2, commit, freeze)):
                return None
            await asyncio.sleep(FROZEN_SECONDS)
            return await self._restart(victims)

    async def _fill_disk(self, random):
        """A limit on the size of the broker's files stands in for a full disk, and needs no root.

        It lies just past the end of a partition of the events, so a write there is torn.
        """
        async with self._at_work():
            node = random.choice(self._cluster.nodes)
            segment = random.choice(sorted(node.folder.glob("data/*.events-*/*.log")))
            limit = segment.stat().st_size + 100, resource.RLIM_INFINITY
            resource.prlimit(node.pid, resource.RLIMIT_FSIZE, limit)
            with suppress(AssertionError):
                await until(lambda: not node.alive, timeout=30, interval=0.5)
            ended = "stayed" if node.alive else "exited"
            node.kill()
            # A supervisor would start it again before anyone had made room.
            node.launch()
            resource.prlimit(node.pid, resource.RLIMIT_FSIZE, limit)
            with suppress(AssertionError):
                await until(lambda: not node.alive, timeout=random.uniform(3, 15), interval=0.5)
            return f"it {ended}; {await self._restart([node])}"

    async def _cut_from_clients(self, random):
        node = random.choice(self._cluster.nodes)
        return await self._split(
            node, lambda link: link.proxy.node is node and not link.proxy.internal, random
        )

    async def _cut_from_brokers(self, random):
        """ontick can still reach it, and it goes on believing that it leads its partitions."""
        node = random.choice(self._cluster.nodes)

        def cuts(link):
            return link.proxy.internal and (link.proxy.node is node) != link.comes_from(node.pid)

        return await self._split(node, cuts, random)

    async def _split(self, node, cuts, random):
        async with self._at_work():
            with self._world.network.split(cuts):
                await asyncio.sleep(seconds := random.uniform(8, 30))
        return f"node {node.node_id}, {seconds:.0f} s"
