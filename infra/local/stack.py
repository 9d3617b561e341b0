"""The local stack: starts its processes, keeps them running, and stops them in order."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import psutil
from aiokafka import TopicPartition

from .. import kafka
from ..settings import Settings, load_settings
from ..topics import RETENTION_DAYS, open_topics
from .broker import Kafka
from .child import POLL_SECONDS, Child
from .database import Postgres
from .folder import MARK, end_leftovers, keep_port, kept_port
from .ports import HOST, claim_port
from .services import OrgWatch, Service
from .supervisor import Supervised, Supervisor

DRAIN_SECONDS = 10
TOPICS_SECONDS = 180


@dataclass(frozen=True)
class Plan:
    """What to run, and where. With no `orgs` the worker serves every org, as each appears."""

    folder: Path
    cwd: Path = field(default_factory=Path.cwd)
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    orgs: Sequence[str] = ()
    worker_arguments: Sequence[str] = ()

    @property
    def has_pool(self) -> bool:
        return "--all-orgs" in self.worker_arguments


class LocalStack:
    """The caller holds the folder's lock, and calls `stop` whatever happens."""

    def __init__(self, plan: Plan, say: Callable[[str], None]) -> None:
        self.plan, self._say = plan, say
        self.kafka = Kafka(plan.folder / "kafka", port=kept_port(plan.folder, "kafka", 9092))
        self.postgres = Postgres(
            plan.folder / "postgres", port=kept_port(plan.folder, "postgres", 5432)
        )
        self.url = ""
        self._services: list[Service] = []
        # A new org needs a new worker. The last is current, and the others finish their runs.
        self._workers: list[Service] = []
        self._draining: set[Service] = set()
        self._served: set[str] = set()
        self._watch: OrgWatch | None = None
        self._supervisor = Supervisor(say)

    def processes(self) -> list[Child]:
        return [self.kafka, self.postgres, *self._services, *self._workers]

    @property
    def addresses(self) -> dict[str, str]:
        """These win over the user's settings, which may describe another cluster."""
        return {
            "ONTICK_KAFKA": self.kafka.address,
            "ONTICK_DATABASE_URL": self.postgres.url,
            "ONTICK_KAFKA_SECURITY_PROTOCOL": "PLAINTEXT",
            "ONTICK_REPLICATION": "1",
        }

    @property
    def settings(self) -> Settings:
        return load_settings({**self.plan.environ, **self.addresses})

    def start_servers(self) -> None:
        self.kafka.launch()
        self.postgres.start()
        self.kafka.wait_ready()
        keep_port(self.plan.folder, "kafka", self.kafka.port)
        keep_port(self.plan.folder, "postgres", self.postgres.port)

    def start_services(self) -> None:
        asyncio.run(_await_topics(self.settings))
        port = claim_port(kept_port(self.plan.folder, "console", 8420))
        keep_port(self.plan.folder, "console", port)
        self.url = f"http://{HOST}:{port}"
        self._services = [
            self._launch("scheduler", "serve", "scheduler"),
            self._launch("projector", "serve", "projector"),
            self._launch("web", "serve", "web", "--port", str(port)),
            self._launch("helpers", "serve", "notifier", "provisioner"),
        ]
        if not (self.plan.orgs or self.plan.has_pool):
            self._watch = OrgWatch(self.postgres.url)
        known = self._watch.orgs() if self._watch else set()
        self._start_worker(set(self.plan.orgs) or _named_orgs(self.settings) | known)
        self._workers[-1].wait_until(self._is_worker_ready)
        for service in self._services:
            service.wait_ready()

    def _is_worker_ready(self) -> bool:
        """However long the worker's imports take, the runs that are due wait for it."""
        self._excuse_workers()
        return self._workers[-1].ready()

    def _excuse_workers(self) -> None:
        """Has the scheduler fail no run for want of a worker, for the next 30 s."""
        for scheduler in self._services[:1]:
            # The signal would end a process that has yet to handle it.
            if scheduler.ready():
                scheduler.send_signal(signal.SIGUSR1)

    def supervise(self) -> None:
        """Restarts what has ended, and serves new orgs. Call it a few times a second."""
        supervised: list[Supervised] = [self.kafka, self.postgres, *self._services]
        for process in supervised + self._workers[-1:]:
            self._supervisor.check(process)
        if self._watch and (new := self._watch.orgs() - self._served):
            self._say(f"The worker now also serves {', '.join(sorted(new))}.")
            self._start_worker(self._served | new)
        for worker in self._workers[:-1]:
            if not worker.alive:
                worker.discard()
                self._workers.remove(worker)
                self._draining.discard(worker)
            elif worker not in self._draining and self._workers[-1].ready():
                worker.ask_to_stop()
                self._draining.add(worker)

    def new_lines(self) -> list[str]:
        services = [*self._services, *self._workers]
        return [f"{each.name:<9} | {line}" for each in services for line in each.new_lines()]

    def stop(self, hurried: Callable[[], bool]) -> None:
        """Stops the workers first, so that the scheduler can still record how their runs ended."""
        if self._watch:
            self._watch.close()
        self._excuse_workers()
        self._drain(hurried)
        for group in (self._services[2:], self._services[:1], self._services[1:2]):
            _stop_together(group, 5)
        _stop_together([self.kafka, self.postgres], 30)
        # An interrupt can come just after a process was started, before it is in our lists.
        for orphan in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                orphan.kill()
        end_leftovers(self.plan.folder)

    def _launch(self, name: str, *arguments: str) -> Service:
        folder = str(self.plan.folder)
        env = {**self.plan.environ, **self.addresses, MARK: folder, "ONTICK_DATA": folder}
        if not self.settings.console_url:
            env["ONTICK_CONSOLE_URL"] = self.url
        service = Service(name, self.plan.folder / "logs", arguments, env, self.plan.cwd)
        service.launch()
        return service

    def _start_worker(self, orgs: set[str]) -> None:
        taken = {worker.name for worker in self._workers}
        names = (f"worker-{number}" if number > 1 else "worker" for number in count(1))
        name = next(name for name in names if name not in taken)
        listed = [] if self.plan.has_pool else [f"--org={org}" for org in sorted(orgs)]
        self._workers.append(self._launch(name, "worker", *listed, *self.plan.worker_arguments))
        self._served = orgs

    def _drain(self, hurried: Callable[[], bool]) -> None:
        for worker in set(self._workers) - self._draining:
            worker.ask_to_stop()
        if not self._workers_end(2, hurried):
            self._say(f"Waiting up to {DRAIN_SECONDS} s for runs to end; Ctrl-C stops them now.")
            self._workers_end(DRAIN_SECONDS, hurried)
        # To a worker, a second signal means: stop the runs, and report that.
        _stop_together(self._workers, 8)

    def _workers_end(self, seconds: float, hurried: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + seconds
        while any(worker.alive for worker in self._workers) and not hurried():
            if time.monotonic() > deadline:
                return False
            time.sleep(POLL_SECONDS)
        return True


async def _await_topics(settings: Settings) -> None:
    """Kafka lists new topics before it has made their files, which on a busy machine takes longer
    than a service waits at its start.
    """
    topics = await open_topics(settings)
    partitions = [
        TopicPartition(topics.name(topic), number)
        for topic in RETENTION_DAYS
        for number in range(topics.partitions)
    ]
    async with (
        kafka.consumer(settings, request_timeout_ms=TOPICS_SECONDS * 1000) as consumer,
        kafka.time_limit(settings, TOPICS_SECONDS),
    ):
        consumer.assign(partitions)
        await consumer.beginning_offsets(partitions)


def _stop_together(processes: Sequence[Child], seconds: float) -> None:
    for process in processes:
        process.ask_to_stop()
    for process in processes:
        process.reap(seconds)


def _named_orgs(settings: Settings) -> set[str]:
    orgs = {"default", settings.org, *settings.orgs}
    for section in (settings.connections, settings.destinations, settings.agents):
        orgs.update(org for entry in section.values() for org in entry.orgs)
    return orgs
