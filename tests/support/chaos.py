"""A seeded, hostile world for the core.

Unlike the simulator's, its workers speak the whole protocol, and badly: messages are slow, come
twice, or come long after they made sense. The scheduler is cut off in mid-burst and restored.
"""

import random
from collections import deque
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from msgspec import json

from ontick.events import intake
from ontick.events.log import ENTRY
from ontick.events.work import (
    PROTOCOL,
    Heartbeat,
    Join,
    Leave,
    PoolHeartbeat,
    Provision,
    Report,
    Update,
)
from ontick.services.scheduler.core import reasons
from ontick.services.scheduler.core.output import Output
from ontick.services.scheduler.core.partition import Partition
from support import chaos_commands as commands
from support.chaos_checks import Auditor, through_a_snapshot

INFINITE = float("inf")
STEPS = 90


class Worker:
    def __init__(self, org, name, agent, slots, render_slots, protocol, reserve, pool):
        self.address = {"org": org, "worker": name}
        self.offer = {"agent": agent, "slots": slots, "render_slots": render_slots}
        self.orders = deque()
        self.outbox = deque([Join(**self.address, **self.offer, protocol=protocol, pool=pool)])
        # How many runs it asks for beyond its slots. With None it never says that it is ready.
        self.reserve, self.pool, self.waiting = reserve, pool, 0
        # The number of each reserved attempt, and the attempts that it has really started.
        self.reserved, self.started = {}, []
        # Each attempt's status.
        self.holding = {}
        # The attempts that may find no file.
        self.loads = set()
        self.gone = None

    def read(self, rng, *, healthy):
        while self.orders and not self.gone:
            orders = self.orders.popleft()
            self.gone = orders.dismissed
            if orders.waiting is not None:
                self.waiting = orders.waiting
            for attempt in orders.stop:
                if attempt in self.reserved:
                    self.hand_back(attempt)
                # Some work is slow to stop.
                if attempt in self.holding and (healthy or rng.random() < 0.7):
                    del self.holding[attempt]
                    self.say(Update(*attempt, "stopped"))
            given = {(each.run_id, each.attempt): each.reservation for each in orders.assign}
            self.loads |= {(one.run_id, one.attempt) for one in orders.assign if one.job_id == "l"}
            self.reserved |= {attempt: number for attempt, number in given.items() if number}
            claims = [attempt for attempt, number in given.items() if not number]
            if claims and (healthy or rng.random() < 0.95):
                self.holding |= dict.fromkeys(claims, "queued")
                self.outbox.append(Report(**self.address, claims=claims))
            for attempt in filter(self.holding.__contains__, orders.grant):
                self.start(attempt)

    def start(self, attempt):
        self.holding[attempt] = "running"
        self.started.append(attempt)

    def hand_back(self, attempt):
        self.say(Update(*attempt, "returned", reservation=self.reserved.pop(attempt)))

    def work(self, rng, *, healthy):
        for attempt in list(self.reserved):
            if healthy or rng.random() < 0.5:
                del self.reserved[attempt]
                self.start(attempt)
                self.say(Update(*attempt, "running", waited_ms=rng.choice((0, 300, 10**6))))
            elif rng.random() < 0.6:
                self.hand_back(attempt)
        for attempt, status in list(self.holding.items()):
            if status == "queued" or not (healthy or rng.random() < 0.4):
                continue
            outcomes = ("succeeded",) * 5 + ("failed",) * 2 + ("delivery_queued", "delivering", "")
            outcome = "succeeded" if healthy else rng.choice(outcomes)
            if attempt in self.loads and not healthy and rng.random() < 0.6:
                outcome = "no_file"
            if not outcome.startswith("deliver"):
                del self.holding[attempt]
            # With no outcome, the worker has simply forgotten the attempt.
            if outcome:
                output = rng.choice((None, {"n": rng.randrange(3)}))
                self.say(
                    Update(*attempt, outcome, error="boom", value=rng.choice("ab"), output=output)
                )

    def beat(self):
        claims = [attempt for attempt, status in self.holding.items() if status == "queued"]
        holding = [*self.holding, *self.reserved]
        self.outbox.append(Heartbeat(**self.address, **self.offer, holding=holding, claims=claims))
        if self.pool:
            self.outbox.append(PoolHeartbeat(pool=self.pool, **self.offer))
        if self.waiting:
            self.say()

    def say(self, *updates):
        ready = 0 if self.reserve is None else self.offer["slots"] + self.reserve
        self.outbox.append(Report(**self.address, updates=list(updates), ready=ready))


class Chaos:
    def __init__(self, seed, steps=STEPS):
        self.steps = steps
        self.rng = rng = random.Random(seed)
        self.round_size = rng.choice((INFINITE, INFINITE, 1, 2, 5))
        self.budgets = rng.choice(((INFINITE,), (INFINITE, 0, 1, 4), (1, 3, 10)))
        # A short front, too, so that few runs are enough to be behind it.
        self.front = rng.choice((reasons.FRONT, 2))
        self.orgs = rng.choice((["one"], ["one"], ["one", "two"]))
        self.job_ids = rng.sample(sorted(commands.KINDS), rng.randint(2, 6))
        if "p1" not in self.job_ids and rng.random() < 0.3:
            self.job_ids.append("p1")
        self.now = datetime(2026, 11, 2, rng.choice((9, 23)), 56, rng.randrange(60), tzinfo=UTC)
        self.core = Partition(self.round_size)
        self.auditor = Auditor(self.front)
        self.log, self.workers, self.said, self.sent = [], [], [], []
        self.started_workers, self.all_workers = 0, []
        self.healthy = False

    def play(self):
        rng = self.rng
        with patch.object(reasons, "FRONT", self.front):
            for org in self.orgs:
                for agent in commands.AGENTS[: rng.choice((1, 2, 2))]:
                    self.start_worker(org, agent)
                self.exchange()
                self.send(commands.agent(rng, "east"), org)
                self.send(commands.settings(rng, self.now), org)
                for job_id in self.job_ids:
                    self.send(commands.job(rng, job_id, self.job_ids) | {"actor": "ana"}, org)
            actions = {
                self.pass_time: 40,
                self.command: 34,
                self.exchange: 8,
                self.echo: 4,
                self.trouble_a_worker: 4,
                self.add_worker: 4,
                self.restart: 3,
                self.outage: 2,
                self.reset_clock: 0.4,
            }
            for action in rng.choices(list(actions), list(actions.values()), k=self.steps):
                action()
            self.heal()
        return self.auditor

    # The scheduler

    def feed(self, item):
        """One transaction. With no item, it only goes on settling."""
        rng = self.rng
        if item and not self.healthy and rng.random() < 0.01:
            # It was decided but never committed, so the next owner decides it again.
            self.core.handle(item, self.now, Output())
            self.restart(from_snapshot=False)
        out = Output(INFINITE if self.healthy else rng.choice(self.budgets))
        if item is None:
            self.core.settle(out)
        else:
            stepped_back = not self.healthy and rng.random() < 0.03
            is_reset = isinstance(item, intake.ResetClock)
            at = self.now - timedelta(seconds=40 * (stepped_back and not is_reset))
            self.core.handle(item, at, out)
        records = [json.encode(entry) for entry in (*out.entries, self.core.position(0))]
        self.log += records
        self.auditor.check(self.core, item, out, records)
        self.deliver(out)

    def deliver(self, out):
        for orders in out.orders:
            for worker in self.workers:
                if worker.address == {"org": orders.org, "worker": orders.worker}:
                    worker.orders.append(orders)
        for news in out.announcements():
            starts = isinstance(news, Provision) and news.action == "start"
            if starts and (self.healthy or self.rng.random() < 0.6):
                self.start_worker(news.org, news.agent)

    def restart(self, from_snapshot=None):
        if from_snapshot is None:
            from_snapshot = self.rng.random() < 0.5
        core = Partition(self.round_size)
        if from_snapshot:
            core.orgs = through_a_snapshot(self.core)
        for record in self.log[-1:] if from_snapshot else self.log:
            core.replay(ENTRY.decode(record))
        core.restart()
        self.core = core
        self.auditor.restarted()

    def outage(self):
        if self.rng.random() < 0.5:
            self.restart()
        self.now += timedelta(seconds=self.rng.choice((35, 200, 200, 700)))
        if self.rng.random() < 0.2 and not self.catches_up_on_all():
            self.now += timedelta(hours=24, minutes=-5)

    def catches_up_on_all(self):
        jobs = (job for org in self.core.orgs.values() for job in org.jobs.values())
        return any(job.policy.missed == "all" for job in jobs)

    def reset_clock(self):
        self.now -= timedelta(seconds=self.rng.choice((-5, 10, 300)))
        self.feed(intake.ResetClock())

    def pass_time(self):
        self.now += timedelta(milliseconds=self.rng.choice((1000, 1000, 4250, 12_000, 20_000)))
        for worker in self.workers:
            worker.work(self.rng, healthy=self.healthy)
            if self.healthy or self.rng.random() < 0.85:
                worker.beat()
        self.exchange()
        self.feed(intake.Tick())
        while self.core.unsettled and self.rng.random() < 0.9:
            self.feed(None)
        self.exchange()

    # Users

    def send(self, body, org):
        self.sent.append(json.encode(body | {"org": org}))
        self.feed(intake.read(self.sent[-1]))

    def command(self):
        org = self.rng.choice(self.orgs)
        run_ids = list(self.core.orgs[org].runs)
        self.send(commands.command(self.rng, self.now, self.job_ids, run_ids), org)

    def echo(self):
        """An old command or report comes again."""
        if self.said and self.rng.random() < 0.7:
            self.feed(self.rng.choice(self.said[-30:]))
        else:
            self.feed(intake.read(self.rng.choice(self.sent[-10:])))

    # Workers

    def start_worker(self, org, agent):
        self.started_workers += 1
        size = (50, 50) if self.healthy else (self.rng.randint(1, 3), self.rng.randint(0, 1))
        protocol = 1 if not self.healthy and self.rng.random() < 0.2 else PROTOCOL
        name = f"w{self.started_workers}"
        reserve = None if protocol == 1 else self.rng.choice((None, 0, 3))
        is_pool = reserve is not None and not self.healthy and self.rng.random() < 0.25
        pool = f"pool-{name}" if is_pool else None
        self.workers.append(Worker(org, name, agent, *size, protocol, reserve, pool))
        self.all_workers.append(self.workers[-1])

    def add_worker(self):
        self.start_worker(self.rng.choice(self.orgs), self.rng.choice(commands.AGENTS))

    def trouble_a_worker(self):
        if self.workers:
            worker = self.rng.choice(self.workers)
            trouble = self.rng.choice(("crash", "leave", "drain"))
            if trouble == "drain":
                worker.offer |= {"slots": 0, "render_slots": 0}
                return
            self.workers.remove(worker)
            if trouble == "leave":
                for message in (*worker.outbox, Leave(**worker.address)):
                    self.feed(message)

    def exchange(self):
        for worker in list(self.workers):
            if self.healthy or self.rng.random() < 0.85:
                worker.read(self.rng, healthy=self.healthy)
                while worker.outbox:
                    message = worker.outbox.popleft()
                    self.said.append(message)
                    self.feed(message)
            if worker.gone:
                self.workers.remove(worker)
            if worker.gone == "lost":
                self.start_worker(worker.address["org"], worker.offer["agent"])

    # The end

    def heal(self):
        """Once nothing is in the way and nothing more fires, every run must end."""
        self.healthy = True
        lifted = ("license_expires_at", "max_parallel", "daily_capacity_seconds", "build_window")
        for org in self.orgs:
            self.send(
                {"type": "org.put", "settings": {"licensed": True, **dict.fromkeys(lifted)}}, org
            )
            for agent in commands.AGENTS:
                self.send({"type": "agent.put", "agent": {"id": agent}}, org)
                self.start_worker(org, agent)
            for job in list(self.core.orgs[org].jobs.values()):
                body = json.decode(job.definition) | {"cron": "", "active": True}
                body |= {"overlap": "allow"} if len(self.core.orgs[org].runs) > 20 else {}
                body |= {name: off for name, off in _QUIET.items() if name in body}
                self.send({"type": "job.put", "job": body}, org)
        for _ in range(300):
            self.pass_time()
            if not any(org.runs for org in self.core.orgs.values()):
                break
        self.auditor.check_all_ended(self.core)
        self.auditor.check_starts([each for worker in self.all_workers for each in worker.started])


_QUIET = {"full_cron": "", "published": True}
