"""The servers and processes under test, and a supervisor that starts again any that exits."""

import asyncio
import shutil
import signal
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from fault_rounds.proxy import Network, Proxy

from ontick.infra.local.broker import KafkaCluster
from ontick.infra.local.child import Child
from ontick.infra.local.database import Postgres
from ontick.infra.local.ports import HOST
from ontick.infra.topics import open_topics
from support.stack import Stack

# Between them, these hash to every partition.
ORGS = [f"org{number}" for number in (0, 1, 2, 3, 4, 9)]
PARTITIONS = 4
SLOTS = 4
REPLICAS = {"scheduler": 2, "projector": 2, "worker": 3, "pool": 2}
# A pool meets the same faults as a worker.
ROLES = ("scheduler", "projector", "worker")
POOL_AGENT = "shared"
_STARTED = ("partitions assigned", "standing by", "worker ready")
# Kafka loses markers when it aborts a transaction before the session of its crashed self has
# expired. A long session keeps that window open on a busy machine, where a start is slow.
_SLOW_EXPIRY = {"broker.session.timeout.ms": "12000"}
# With the defaults, nodes on a busy machine hold one election after another, or give up.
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
    def __init__(self, cluster, postgres, stack, network):
        self.cluster, self.postgres, self.stack, self.network = cluster, postgres, stack, network
        self.replicas = []
        self.violations = []
        self.failed_starts = 0

    @property
    def executions(self):
        marks = self.stack.dir / "marks"
        return marks.read_bytes().count(b"\n") if marks.exists() else 0

    def start(self, role):
        if role not in ("worker", "pool"):
            return self.stack.serve(role)
        orgs = [f"--org={org}" for org in ORGS]
        if role == "pool":
            orgs = ["--all-orgs", "--agent", POOL_AGENT]
        return self.stack.worker(*orgs, "--slots", SLOTS, "--import", "handlers")

    def add(self, role):
        self.replicas.append(Replica(role, self.start(role)))
        return self.replicas[-1]

    async def spring(self, trap):
        """Sets the trap, and returns whether a commit came in time to be caught in it."""
        self.network.traps.append(trap)
        with suppress(TimeoutError):
            await asyncio.wait_for(trap.sprung.wait(), 120)
        if not trap.sprung.is_set():
            self.network.traps.remove(trap)
        return trap.sprung.is_set()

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


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


async def freeze_server(server, random):
    # The parent is stopped first, so that it starts no child that we would miss.
    signal_all(family(server)[:1], signal.SIGSTOP)
    members = family(server)
    signal_all(members, signal.SIGSTOP)
    try:
        await asyncio.sleep(seconds := random.uniform(12, 20))
    finally:
        signal_all(members, signal.SIGCONT)
    return f"{seconds:.0f} s"


@asynccontextmanager
async def open_world(folder, brokers, replicas):
    network = Network()
    cluster, postgres = KafkaCluster(folder / "kafka", brokers), Postgres(folder / "postgres")
    proxies = _put_behind_proxies(cluster, network)
    for proxy in proxies:
        await proxy.start()
    proxied = ",".join(f"{HOST}:{proxy.port}" for proxy in proxies if not proxy.internal)
    stack = Stack(proxied, "", folder / "work")
    world = World(cluster, postgres, stack, network)
    supervisor = asyncio.create_task(world.supervise())
    try:
        # In threads, because the brokers reach each other through this loop's proxies.
        await asyncio.gather(asyncio.to_thread(cluster.start), asyncio.to_thread(postgres.start))
        stack.database_url = stack.env["ONTICK_DATABASE_URL"] = postgres.url
        stack.env |= {"ONTICK_PARTITIONS": str(PARTITIONS), "ONTICK_SNAPSHOT_EVENTS": "200"}
        stack.env["ONTICK_REPLICATION"] = str(brokers)
        shutil.copy(Path(__file__).with_name("handlers.py"), stack.dir)
        await open_topics(stack.settings)
        for role, count in replicas.items():
            for _ in range(count):
                world.add(role)
        yield world
    finally:
        supervisor.cancel()
        stack.close()
        cluster.stop(0)
        postgres.stop(10)
        for proxy in proxies:
            await proxy.close()


def _put_behind_proxies(cluster, network):
    """ontick and the other brokers go through proxies. The load and the checker do not."""
    proxies, voters, several = [], [], len(cluster.nodes) > 1
    for node in cluster.nodes:
        own = {"PROXIED": Proxy(network, node)}
        bound = {"CLIENT": node.port, "CONTROLLER": node.controller_port}
        if several:
            own |= {name: Proxy(network, node, internal=True) for name in ("BROKER", "CONTROLLER")}
            node.properties |= _PATIENCE | {"inter.broker.listener.name": "BROKER"}
        else:
            node.properties |= _SLOW_EXPIRY
        advertised = bound | {name: proxy.port for name, proxy in own.items()}
        bound |= {name: proxy.broker_port for name, proxy in own.items()}
        node.properties |= {
            "listeners": _listeners(bound),
            "advertised.listeners": _listeners(advertised),
            "listener.security.protocol.map": ",".join(f"{name}:PLAINTEXT" for name in bound),
        }
        voters.append(f"{node.node_id}@{HOST}:{advertised['CONTROLLER']}")
        proxies += own.values()
    for node in cluster.nodes:
        node.properties["controller.quorum.voters"] = ",".join(voters)
    return proxies


def _listeners(ports):
    return ",".join(f"{name}://{HOST}:{port}" for name, port in ports.items())
