"""The servers and processes under test, and a supervisor that starts again any that exits."""

import asyncio
import shutil
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from fault_rounds.proxy import Proxy

from ontick.infra.local.broker import KafkaCluster
from ontick.infra.local.child import Child
from ontick.infra.local.database import Postgres
from ontick.infra.local.ports import HOST
from ontick.infra.topics import open_topics
from support.stack import Stack, running

ORGS = [f"org{number}" for number in range(6)]
PARTITIONS = 4
SLOTS = 4
REPLICAS = {"scheduler": 2, "projector": 2, "worker": 3}
_STARTED = ("partitions assigned", "standing by", "worker ready")
# On a busy machine the defaults have starved nodes hold one election after another, or give up.
_PATIENCE = {
    "initial.broker.registration.timeout.ms": "600000",
    "controller.quorum.fetch.timeout.ms": "5000",
    "controller.quorum.election.timeout.ms": "3000",
    "controller.quorum.request.timeout.ms": "5000",
    "broker.heartbeat.interval.ms": "1000",
    "broker.session.timeout.ms": "6000",
}


@dataclass(eq=False)
class Replica:
    role: str
    process: Child
    # A fault has it, so neither another fault nor the supervisor may touch it.
    taken: bool = False

    @property
    def working(self):
        return self.process.alive and _has_started(self.process)


def _has_started(process):
    log = process.log
    return any(words in log for words in _STARTED)


class World:
    def __init__(self, cluster, postgres, stack, traps):
        self.cluster, self.postgres, self.stack, self.traps = cluster, postgres, stack, traps
        self.replicas = []
        self.violations = []
        self.failed_starts = 0

    @property
    def executions(self):
        marks = self.stack.dir / "marks"
        return marks.read_bytes().count(b"\n") if marks.exists() else 0

    def start(self, role):
        if role != "worker":
            return self.stack.serve(role)
        orgs = [f"--org={org}" for org in ORGS]
        return self.stack.worker(*orgs, "--slots", SLOTS, "--import", "handlers")

    def add(self, role):
        self.replicas.append(Replica(role, self.start(role)))
        return self.replicas[-1]

    def note_exit(self, process):
        """Once a role has started it must ride out anything. Before that, it may give up."""
        log = process.log
        gave_up = process.returncode == 1 and "cannot reach" in log and "Traceback" not in log
        if gave_up and not _has_started(process):
            self.failed_starts += 1
            return
        last = log.strip().rpartition("\n")[2]
        self.violations.append(f"{process.name} exited with status {process.returncode}: {last}")

    async def supervise(self):
        while True:
            await asyncio.sleep(2)
            for replica in self.replicas:
                if not (replica.taken or replica.process.alive):
                    self.note_exit(replica.process)
                    replica.process = self.start(replica.role)


def family(process):
    """A server's processes. PostgreSQL's each lead a session of their own."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]
    return []


@asynccontextmanager
async def open_world(folder, brokers):
    traps = []
    cluster, postgres = KafkaCluster(folder / "kafka", brokers), Postgres(folder / "postgres")
    proxies = [Proxy(traps) for _ in cluster.nodes]
    for node, proxy in zip(cluster.nodes, proxies, strict=True):
        node.properties |= _PATIENCE | _listeners(node, proxy)
        await proxy.start()
    with running(*cluster.nodes, postgres):
        proxied = ",".join(f"{HOST}:{proxy.port}" for proxy in proxies)
        stack = Stack(proxied, postgres.url, folder / "work")
        stack.env |= {"ONTICK_PARTITIONS": str(PARTITIONS), "ONTICK_SNAPSHOT_EVENTS": "200"}
        stack.env["ONTICK_REPLICATION"] = str(brokers)
        shutil.copy(Path(__file__).with_name("handlers.py"), stack.dir)
        world = World(cluster, postgres, stack, traps)
        supervisor = asyncio.create_task(world.supervise())
        try:
            await open_topics(stack.settings)
            for role, count in REPLICAS.items():
                for _ in range(count):
                    world.add(role)
            yield world
        finally:
            supervisor.cancel()
            stack.close()
            for proxy in proxies:
                await proxy.close()


def _listeners(node, proxy):
    """ontick goes through the proxy. The other brokers, the load and the checker do not."""
    direct, controller = f"CLIENT://{node.address}", f"CONTROLLER://{HOST}:{node.controller_port}"
    names = ("CLIENT", "CONTROLLER", "PROXIED")
    return {
        "listeners": f"{direct},{controller},PROXIED://{HOST}:{proxy.broker_port}",
        "advertised.listeners": f"{direct},PROXIED://{HOST}:{proxy.port}",
        "listener.security.protocol.map": ",".join(f"{name}:PLAINTEXT" for name in names),
    }
