"""Apache Kafka in KRaft mode: one node, or a small cluster on one machine."""

import base64
import errno
import shutil
import socket
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from .child import Child, run
from .ports import HOST, claim_port
from .programs import java, kafka_jars

# A broker that does not listen, and uses under this share of a core for this long, is stuck. One
# that is recovering a large log does not listen either, but it is busy.
STUCK_SECONDS = 30
_IDLE_SHARE = 0.04
_PROBE_SECONDS = 2

_JVM = (
    "-Xms256m",
    "-Xmx1g",
    "-Xmn128m",
    # The broker shares a few cores with everything else: no concurrent collector, and only the
    # quick compiler. Its hot paths (checksums, compression, I/O) are native anyway.
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.awt.headless=true",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
)

_PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "CLIENT",
    "listener.security.protocol.map": "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "auto.create.topics.enable": "false",
    "num.network.threads": "2",
    "num.io.threads": "4",
    "background.threads": "2",
    "socket.send.buffer.bytes": "-1",
    "socket.receive.buffer.bytes": "-1",
    "log.cleaner.dedupe.buffer.size": str(16 * 2**20),
    "offsets.topic.num.partitions": "2",
    "transaction.state.log.num.partitions": "2",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "6000",
    "group.coordinator.append.linger.ms": "0",
    # An open transaction holds back every reader of its partitions until it is aborted.
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
    # A start takes a few heartbeats, and a start after a crash waits out the old session.
    "broker.heartbeat.interval.ms": "300",
    "broker.session.timeout.ms": "4000",
    "metadata.max.idle.interval.ms": "0",
}


class Kafka(Child):
    """One node. It keeps its ports and its data through `stop`, `kill` and `start`."""

    def __init__(
        self,
        folder: Path,
        *,
        port: int | None = None,
        properties: Mapping[str, str] | None = None,
        node_id: int = 1,
    ) -> None:
        """`port` is used if free. `properties` override ours, and can be changed between starts."""
        super().__init__("kafka", folder)
        self.folder = folder
        self.node_id = node_id
        self.port = claim_port(port)
        self.controller_port = claim_port()
        self.properties = dict(properties or {})
        self.quorum = [self]
        self.cluster_id = base64.b32encode(uuid.uuid4().bytes).decode()[:21] + "A"
        self._probed_at = self._active_at = self._cpu_when_active = 0.0

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def start(self) -> None:
        self.launch()
        self.wait_ready()

    def launch(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (self.folder / "data").exists():
            self._format()
        self.spawn(self._java("kafka.Kafka", self._configure("data")), cwd=self.folder)
        self._active_at, self._cpu_when_active = time.monotonic(), 0.0

    def wait_ready(self) -> None:
        self.wait_until(lambda: "Kafka Server started" in self.log)

    def stuck(self) -> bool:
        """Whether it has failed and yet not exited, as it can when it starts on a full disk.

        Its log cannot be relied on to say so, because the log is on the same disk.
        """
        now = time.monotonic()
        if now - self._probed_at < _PROBE_SECONDS:
            return False
        self._probed_at = now
        with suppress(psutil.Error):
            cpu = sum(psutil.Process(self.pid).cpu_times()[:2])
            if self._listening() or cpu - self._cpu_when_active > _IDLE_SHARE * STUCK_SECONDS:
                self._active_at, self._cpu_when_active = now, cpu
        return now - self._active_at > STUCK_SECONDS

    def _listening(self) -> bool:
        with socket.socket() as probe:
            probe.settimeout(1)
            return probe.connect_ex((HOST, self.port)) != errno.ECONNREFUSED

    def _format(self) -> None:
        """Formats another folder and renames it, so that an interrupted start leaves no data."""
        shutil.rmtree(self.folder / "data.new", ignore_errors=True)
        arguments = ["--cluster-id", self.cluster_id, "--config", self._configure("data.new")]
        command = self._java("kafka.tools.StorageTool", "format", *arguments)
        run("format Kafka's storage", command, cwd=self.folder)
        (self.folder / "data.new").rename(self.folder / "data")

    def _configure(self, data: str) -> str:
        copies = min(3, len(self.quorum))
        voters = (f"{node.node_id}@{HOST}:{node.controller_port}" for node in self.quorum)
        properties = _PROPERTIES | {
            "node.id": str(self.node_id),
            # Relative, because a comma or a backslash in a path means something here.
            "log.dirs": data,
            "listeners": f"CLIENT://{self.address},CONTROLLER://{HOST}:{self.controller_port}",
            "controller.quorum.voters": ",".join(voters),
            "offsets.topic.replication.factor": str(copies),
            "transaction.state.log.replication.factor": str(copies),
            "transaction.state.log.min.isr": str(min(2, copies)),
            "min.insync.replicas": str(min(2, copies)),
        }
        if copies == 1:
            # With no second copy only the disk can keep what was acknowledged. This covers the
            # internal topics too, where a transaction's outcome is recorded.
            properties["log.flush.interval.messages"] = "1"
        lines = (f"{key}={value}\n" for key, value in (properties | self.properties).items())
        (self.folder / "server.properties").write_text("".join(lines))
        return "server.properties"

    @staticmethod
    def _java(*arguments: str) -> list[str]:
        return [str(java()), *_JVM, "-cp", f"{kafka_jars()}/*", *arguments]


class KafkaCluster:
    """Nodes that are all brokers and controllers. Each of `nodes` can be killed and started."""

    def __init__(
        self, folder: Path, brokers: int = 3, *, properties: Mapping[str, str] | None = None
    ) -> None:
        self.nodes = [
            Kafka(folder / f"node-{number}", properties=properties, node_id=number)
            for number in range(1, brokers + 1)
        ]
        for node in self.nodes:
            node.quorum, node.cluster_id = self.nodes, self.nodes[0].cluster_id

    @property
    def address(self) -> str:
        return ",".join(node.address for node in self.nodes)

    def start(self) -> None:
        """Starts the nodes that are down, together: none is ready without a majority."""
        down = [node for node in self.nodes if not node.alive]
        for node in down:
            node.launch()
        for node in down:
            node.wait_ready()

    def stop(self, seconds: float = 10) -> None:
        """The last nodes have no majority to hand over to, and are killed after that time."""
        for node in self.nodes:
            node.ask_to_stop()
        for node in self.nodes:
            node.reap(seconds)
