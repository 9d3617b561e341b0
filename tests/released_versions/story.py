"""A short life of an org, played on the core, in which every type of event occurs."""

from datetime import UTC, datetime, timedelta
from zlib import crc32

from msgspec import json

from ontick.events import intake
from ontick.events.dbt import DbtResult
from ontick.events.log import CommandsLost, Position, Upgraded
from ontick.events.quality import ColumnProfile, QualityReport, RuleResult
from ontick.events.work import PROTOCOL, Heartbeat, Join, Leave, Report, Update
from ontick.services.scheduler.core.fault import Fault
from ontick.services.scheduler.core.output import Output
from ontick.services.scheduler.core.partition import Partition
from ontick.services.scheduler.snapshot_format import snapshot_lines
from ontick.services.scheduler.snapshots import Anchor, SnapshotManifest

WORKER = {"org": "default", "worker": "w1"}
TASK = {"kind": "task", "handler": "noop"}
QUALITY = QualityReport(
    3, (ColumnProfile("n", "INTEGER", 0, 3, "1", "3"),), (RuleResult("unique(n)", True, 0, "ok"),)
)


class Recorder:
    def __init__(self):
        self.core, self.now = Partition(), datetime(2026, 11, 2, 9, 0, 30, tzinfo=UTC)
        self.files = {"events": [], "run-status": [], "announcements": []}
        self.snapshot = self.manifest = None

    def feed(self, item, *extra_entries):
        out = Output()
        self.core.handle(item, self.now, out)
        position = Position(at=self.now, next_offset=0, last_tick_at=self.core.last_tick_at)
        if entries := [*out.entries, *extra_entries]:
            self.files["events"] += map(json.encode, [*entries, position])
        self.files["run-status"] += map(json.encode, out.statuses)
        self.files["announcements"] += map(json.encode, out.announcements())

    def send(self, command_type, **fields):
        body = {"type": command_type, "actor": "ana@example.com", **fields}
        self.feed(intake.read(json.encode(body)))

    def put(self, job_id, **fields):
        self.send("job.put", job={"id": job_id, **fields})

    def wait(self, seconds, slots=10):
        for _ in range(seconds // 10):
            self.now += timedelta(seconds=10)
            runs = self.org.loads["w1"].runs.values()
            holding = [(run.record.run_id, run.record.attempt) for run in runs]
            self.feed(Heartbeat(**WORKER, agent="default", slots=slots, holding=holding))
            self.feed(intake.Tick())

    def attempt(self, job_id):
        record = next(iter(self.org.backlogs[job_id].admitted.values())).record
        return record.run_id, record.attempt

    def work(self, job_id, *statuses, **findings):
        attempt = self.attempt(job_id)
        self.feed(Report(**WORKER, claims=[attempt]))
        self.now += timedelta(milliseconds=1250)
        for status in statuses:
            self.feed(Report(**WORKER, updates=[Update(*attempt, status, **findings)]))

    def run(self, job_id, *statuses, **findings):
        self.send("job.run", job_id=job_id)
        self.work(job_id, *statuses, **findings)

    def state(self):
        return b"".join(snapshot_lines(self.core))

    def take_snapshot(self):
        events, self.snapshot = self.files["events"], self.state()
        anchor = Anchor(len(events) - 1, crc32(events[-1]))
        self.manifest = SnapshotManifest(
            id="recorded", at=self.now, anchor=anchor, first_offset=0, checksum=crc32(self.snapshot)
        )

    @property
    def org(self):
        return self.core.orgs["default"]


def warehouse(r):
    r.send("org.put", settings={"timezone": "Asia/Kolkata", "daily_capacity_seconds": 3600})
    r.send("query.put", query={"id": "totals", "sql": "select 'नमस्ते'"}, command_id="once")
    r.send("query.put", query={"id": "totals", "sql": "select 'नमस्ते'"}, command_id="once")
    r.send("query.put", query={"id": "spare", "sql": "select 2"})
    r.send("query.delete", query_id="spare")
    r.put("daily", kind="dataset", sql="select 1", built_on="sales")
    r.put("sales", kind="model", sql="select 1", published=True)
    r.run("sales", "succeeded", row_count=12, note="no table yet")
    r.work("daily", "succeeded", row_count=0)
    r.put("loaded", kind="datagroup", sql="select 1")
    r.run("loaded", "succeeded", value="41")
    r.put("pack", kind="report", query="totals", destination="finance", after_any=["loaded"])
    r.run("pack", "delivery_queued", "delivering", "succeeded", row_count=1)
    r.put("old", kind="archive", source="shop", source_table="t", date_field="at", keep_days=9)
    r.run("old", "succeeded", row_count=5)
    r.send("job.run", job_id="old")
    r.put("checks", kind="quality", sql="select 1", time_slice={"days": 1}, back_runs=2)
    r.work("checks", "succeeded", row_count=3, quality=QUALITY)
    r.put("marts", kind="dbt", project="shop")
    r.run("marts", "succeeded", dbt_results=(DbtResult("model.shop.orders", "success", 0.5, 3),))
    r.put("drop", kind="load", files="drops", pattern="${rd}.csv", wait_seconds=60)
    r.run("drop", "no_file", note="2027-03-01.csv")
    r.send("job.cancel", job_id="drop")


def schedules(r):
    r.put("often", **TASK, cron="* * * * *", retries=1, retry_delay_seconds=10, overlap="skip")
    r.put("slow", **TASK, cron="* * * * *", late_after_seconds=20, overlap="skip")
    r.put("bad", **TASK, cron="0 0 30 2 *")
    r.send("job.put", job={"id": "imported", **TASK, "cron": "0 0 L * *"}, legacy=True)
    r.wait(10)
    r.work("often", "failed", error="boom")
    r.wait(20)
    r.work("often", "failed", error="boom")
    r.work("slow", "succeeded")
    r.wait(10)
    r.take_snapshot()
    r.wait(50)
    r.work("slow", "succeeded")
    r.work("often", "succeeded")
    r.wait(40)
    r.work("slow", "succeeded")
    r.send("notification.read", notification_id=_first_notification(r))
    r.send("job.pause", job_id="slow")
    r.send("job.transfer", job_id="slow", actor="bo@example.com")
    r.work("often")
    r.send("job.delete", job_id="often")


def mishaps(r):
    r.send("agent.put", agent={"id": "east", "kind": "elastic", "idle_timeout_seconds": 10})
    r.put("far", **TASK, agent="east")
    r.send("job.run", job_id="far")
    r.feed(Join(org="default", worker="w2", agent="east", slots=1))
    r.feed(Leave(org="default", worker="w2"))
    r.send("job.delete", job_id="far")
    r.wait(20, slots=4)
    r.send("agent.delete", agent_id="east")
    r.core.quarantine_later(Fault(ValueError("a bug"), "default", "slow"))
    r.wait(10)
    r.put("slow", **TASK, cron="0 3 1 1 *")
    r.send("job.resume", job_id="slow", catch_up=False)
    r.now += timedelta(minutes=5)
    r.feed(intake.Tick(), CommandsLost(at=r.now, first_offset=0, next_offset=0))
    r.now -= timedelta(seconds=5)
    r.feed(intake.ResetClock())
    r.wait(10)
    r.send("org.put", settings={"licensed": False})
    r.send("job.run", job_id="sales", full_refresh=True)
    r.feed(Leave(**WORKER))


def pipelines(r):
    r.put("extract", **TASK)
    r.put("load", **TASK, needs=["extract"])
    r.put("tell", **TASK, after_all=["extract", "load"])
    r.put("nightly", kind="pipeline", steps=["extract", "load"])
    r.send("job.run", job_id="nightly")
    for job_id in ("extract", "load", "tell"):
        r.work(job_id, "succeeded")


def another_org(r):
    """Its worker never reads its orders, and then it is deleted."""
    deaf = {"org": "gone", "worker": "w3", "agent": "default", "slots": 1}
    r.feed(Join(**deaf))
    r.send("job.put", org="gone", job={"id": "a", **TASK, "run_on_create": True})
    for _ in range(12):
        r.wait(10)
        r.feed(Heartbeat(**deaf))
    r.send("org.delete", org="gone")


def _first_notification(r):
    entries = map(json.decode, r.files["events"])
    events = (event for entry in entries for event in entry.get("events", ()))
    return next(e["notification"]["notification_id"] for e in events if "notification" in e)


def record():
    r = Recorder()
    r.files["events"].append(json.encode(Upgraded(at=r.now)))
    r.feed(Join(**WORKER, agent="default", slots=10, protocol=PROTOCOL))
    r.wait(10)
    for part in (warehouse, pipelines, another_org, schedules, mishaps):
        part(r)
    return r
