"""The real core on the simulator's clock, in few words.

Times are text: "03:00" or "03:00:10" on Monday 1 March 2027, and "+2 03:00" two days later.
"""

from datetime import UTC, datetime, timedelta

from ontick.events.times import FOREVER
from ontick.events.work import Join, Report, Update
from ontick.services.simulator.play import jobs_of
from ontick.services.simulator.workers import Behaviour, WorkerSpec
from ontick.services.simulator.world import World

MONDAY = datetime(2027, 3, 1, tzinfo=UTC)
_SQL = {"sql": "select 1"}
_REQUIRED = {
    "task": {"handler": "noop"},
    "query": _SQL,
    "dataset": _SQL,
    "model": _SQL | {"published": True},
    "graph": {"nodes_sql": "select 1", "edges_sql": "select 2"},
    "archive": {"source": "app", "source_table": "log", "date_field": "at", "keep_days": 30},
    "report": _SQL | {"destination": "out"},
    "quality": _SQL,
    "datagroup": {},
    "pipeline": {},
}


def time(text):
    days, _, clock = text.rpartition(" ")
    parts = dict(zip(("hours", "minutes", "seconds"), map(int, clock.split(":")), strict=False))
    return MONDAY + timedelta(days=int(days or 0), **parts)


def text(value):
    if not isinstance(value, datetime):
        return value
    days = (value - MONDAY).days
    return (f"{days:+} " if days else "") + f"{value:%H:%M:%S}".removesuffix(":00")


def job(job_id, kind="task", **fields):
    """A definition. A field given as None is left out."""
    whole = {"id": job_id, "kind": kind} | _REQUIRED[kind] | fields
    return {name: value for name, value in whole.items() if value is not None}


def pick(records, fields, job_id=None):
    """The named fields of each record: a value each for one name, else a tuple each."""
    rows = [
        tuple(text(getattr(record, name)) for name in fields.split())
        for record in records
        if job_id is None or record.job_id == job_id
    ]
    return rows if " " in fields else [value for (value,) in rows]


class Sim(World):
    def __init__(self, start="00:30", workers=({"id": "w1"},), boot_seconds=None):
        self.orders = []
        super().__init__(time(start), [WorkerSpec(**each) for each in workers], boot_seconds)

    def decide(self, item):
        out = super().decide(item)
        self.orders += out.orders
        return out

    # When

    def until(self, end):
        """That instant's tick has passed."""
        self.run_until(time(end))

    def outage(self, until):
        self.outage_until(time(until))

    def ask(self, type, job_id=None, **fields):
        return self.send({"type": type, **({"job_id": job_id} if job_id else {}), **fields})

    def do(self, type, job_id=None, **fields):
        result = self.ask(type, job_id, **fields)
        assert result.ok, result.message
        return result

    def try_put(self, job_id, kind="task", *, actor="admin", legacy=False, **fields):
        return self.ask("job.put", job=job(job_id, kind, **fields), actor=actor, legacy=legacy)

    def put(self, job_id, kind="task", *, takes=None, **fields):
        if takes is not None:
            self.takes(job_id, takes)
        result = self.try_put(job_id, kind, **fields)
        assert result.ok, result.message

    def run(self, job_id, **fields):
        (run_id,) = self.do("job.run", job_id, **fields).run_ids
        return run_id

    def settings(self, **settings):
        self.do("org.put", settings=settings)

    def agent(self, agent_id, **fields):
        self.do("agent.put", agent={"id": agent_id, **fields})

    def takes(self, job_id, seconds=10, **behaviour):
        self.behave(job_id, Behaviour(seconds, **behaviour))

    def fails(self, job_id, seconds=10):
        self.takes(job_id, seconds, error="boom")

    # Then

    def runs(self, fields, job_id=None):
        return pick(self.journal.runs, fields, job_id)

    def statuses(self, fields, job_id=None):
        return pick(self.journal.statuses, fields, job_id)

    def skips(self, fields, job_id=None):
        return pick(self.journal.skips, fields, job_id)

    def notes(self, fields, job_id=None):
        return pick(self.journal.notifications, fields, job_id)

    def job(self, job_id):
        return next(each for each in jobs_of(self) if each["job_id"] == job_id)


class Puppet:
    """A worker that keeps up its heartbeat, and otherwise says only what a test makes it say."""

    def __init__(self, sim, name="puppet", slots=1, protocol=1):
        self._sim, self._name = sim, name
        sim.send(Join(org="default", worker=name, agent="default", slots=slots, protocol=protocol))
        sim.core.set_last_heartbeat("default", name, FOREVER)

    def claim(self, run_id, attempt=1):
        self._sim.send(Report(org="default", worker=self._name, claims=[(run_id, attempt)]))

    def report(self, run_id, status, attempt=1, **fields):
        update = Update(run_id, attempt, status, **fields)
        self._sim.send(Report(org="default", worker=self._name, updates=[update]))

    def told(self, order):
        """All that it was told to `assign`, `grant` or `stop`."""
        ours = (orders for orders in self._sim.orders if orders.worker == self._name)
        return [each for orders in ours for each in getattr(orders, order)]
