"""The promises, checked after every transaction.

The auditor keeps its own copy of the state, made only from the events as JSON, and judges each
event against the state before it. It works the rules out the slow and obvious way.
"""

from collections import Counter, defaultdict
from copy import deepcopy
from datetime import timedelta

from ontick.events import events as e
from ontick.events.intake import Request, ResetClock, Tick
from ontick.events.log import ENTRY, Decision
from ontick.events.records import ENDED
from ontick.events.schedule import schedule_of
from ontick.events.times import DAY, EPOCH, FOREVER
from ontick.events.work import PoolHeartbeat, Report
from ontick.services.scheduler.core.evolve import evolve
from ontick.services.scheduler.core.floors import due_at
from ontick.services.scheduler.core.output import Output
from ontick.services.scheduler.core.partition import Partition
from ontick.services.scheduler.core.state import Facts, Org
from ontick.services.scheduler.snapshot_format import SnapshotReader, snapshot_lines
from support.chaos_pipelines import PipelineAuditor

HALF_MINUTE = timedelta(seconds=30)
NEXT_STATUS = {
    "pending": {"pending", "queued"},
    "queued": {"queued", "running", "pending"},
    "running": {"delivery_queued", "delivering", "pending"},
    "delivery_queued": {"delivering", "pending"},
    "delivering": {"pending"},
}
BLAMES = ("agent_offline", "agent_start_timeout")


def through_a_snapshot(core):
    reader = SnapshotReader()
    for line in snapshot_lines(core):
        reader.feed(line)
    return reader.orgs


def first_after(job, full, at):
    schedule = schedule_of(job.policy.full_cron if full else job.policy.cron, job.policy.calendar)
    return (schedule and schedule.after(at)) or FOREVER


def in_line(org, status):
    waiting = (run for run in org.runs.values() if run.record.status == status)
    return sorted((run for run in waiting if not run.awaits_turn), key=lambda run: run.rank)


class Auditor:
    def __init__(self, front):
        self.front = front
        self.orgs = {}
        self.seen = Counter()
        self.records = {}
        self.granted = set()
        self.recorded_starts = set()
        # By org and worker: how many runs it last said that it was ready to hold.
        self.ready = {}
        self.answered = {}
        self.charges = defaultdict(list)
        # By org, job and schedule: every occurrence up to here is accounted for.
        self.accounted = {}
        self.health = {}
        self.pipelines = PipelineAuditor()
        self.wrong_since = {}
        self.last_input = None
        self.now, self.last_tick, self.heartbeats_unknown, self.grace_until = (
            EPOCH,
            None,
            False,
            EPOCH,
        )

    def restarted(self):
        self.heartbeats_unknown = True
        self.wrong_since.clear()

    def check(self, core, item, out, records):
        self._follow_clock(core, item)
        if isinstance(item, Report) and item.ready:
            self.ready[item.org, item.worker] = item.ready
        events = []
        for entry in map(ENTRY.decode, records[:-1]):
            if isinstance(entry, Decision):
                org = self.orgs.get(entry.org) or Org(Facts(entry.org))
                self.orgs[entry.org] = org
                for event in entry.events:
                    self.seen[type(event).__name__] += 1
                    self._judge(org, event, entry.at)
                    evolve(org, event, entry.at)
                events += entry.events
        self._check_command(item, events)
        self._check_statuses(out.statuses)
        for orders in out.orders:
            for attempt in orders.grant:
                assert attempt not in self.granted, f"{attempt} started twice"
                self.granted.add(attempt)
        if events:
            self._check_replay(core)
        self.last_input = item or self.last_input
        if core.unsettled or core.heartbeats_unknown:
            return
        if isinstance(self.last_input, Tick):
            self._check_settled(core)
        elif events and not isinstance(self.last_input, ResetClock | PoolHeartbeat):
            self._check_reasons(core.orgs[self.last_input.org])

    def _follow_clock(self, core, item):
        if isinstance(item, ResetClock):
            if core.now < self.now:
                self.restarted()
                self._rewind(core.now)
                self.last_tick = self.last_tick and min(self.last_tick, core.now)
        else:
            assert core.now >= self.now, "time went back"
        self.now = core.now
        if self.last_tick and self.now - self.last_tick >= HALF_MINUTE:
            self.restarted()
        if isinstance(item, Tick):
            if self.heartbeats_unknown:
                self.heartbeats_unknown, self.grace_until = False, self.now + HALF_MINUTE
            self.last_tick = self.now

    def _rewind(self, to):
        """What was a day old by the wrong clock may have been dropped, and does not come back."""
        expired = self.now - DAY
        for org in self.orgs.values():
            oldest_kept = min(org.facts.ledger.times, default=FOREVER)
            self.charges[org.id] = [
                (min(at, to), spent)
                for at, spent in self.charges[org.id]
                if at > expired or at >= oldest_kept
            ]
        self.answered = {
            (org_id, command_id): (digest, result, min(at, to))
            for (org_id, command_id), (digest, result, at) in self.answered.items()
            if at > expired or command_id in self.orgs[org_id].remembered
        }

    # Each event, against the state before it

    def _judge(self, org, event, at):
        run = org.runs.get(getattr(event, "run_id", None))
        self._account(org, event, run, at)
        self.pipelines.judge(org, event, run)
        match event:
            case e.RunAdmitted() if run.record.status == "pending":
                assert not self.heartbeats_unknown, "admitted before the first tick after an outage"
                assert self.reason(org, run, at) is None, f"admitted against a check: {run}"
                ahead = [other for other in in_line(org, "pending") if other.rank < run.rank]
                assert all(self.reason(org, other, at) for other in ahead), "jumped the line"
                assert org.job_of(run).validation_error is None
                assert org.facts.agents[event.agent].spec.allows(event.run_as)
            case e.RunAssigned():
                self._judge_assignment(org, event, run)
            case e.RunStarted():
                self.recorded_starts.add((event.run_id, run.record.attempt))
                assert (run.assigned_at or at) <= (event.started_at or at) <= at
            case e.WorkerGone(cause="lost"):
                assert not self.heartbeats_unknown and at >= self.grace_until, (
                    "blamed a worker for an outage"
                )
            case e.RunEnded() | e.RunRetried() if event.error_code in BLAMES:
                assert not self.heartbeats_unknown and at >= self.grace_until, (
                    "blamed an agent for an outage"
                )
            case e.Notified(notification=note) if note.kind != "late":
                key = org.id, note.job_id
                assert note.kind != self.health.get(key, "recovery"), f"two of {note.kind}"
                self.health[key] = note.kind
            case e.JobDeleted():
                self.health.pop((org.id, event.job_id), None)
        leaves = isinstance(event, e.RunEnded | e.RunRetried | e.RunStaged)
        if leaves and run.record.status == "running":
            job, cascade = org.job_of(run), run.record.trigger == "cascade"
            if run.metered or (cascade and (job is None or job.policy.metered)):
                self.charges[org.id].append((at, at - run.record.started_at))

    def _judge_assignment(self, org, event, run):
        worker, policy = org.facts.workers[event.worker], org.job_of(run).policy
        assert not self.heartbeats_unknown, "assigned before the first tick after an outage"
        assert worker.agent == run.record.agent == policy.agent, "on another agent"
        assert run.record.status == "queued" and run.worker is None
        slots = 0 if worker.pool else worker.slots
        if event.reservation:
            slots = max(slots, self.ready[org.id, worker.id])
        assert has_room(org, worker, run, slots), "no slot was free, or the worker is too old"
        for other in in_line(org, "queued"):
            if other.rank < run.rank and not other.worker and other.record.agent == worker.agent:
                assert not has_room(org, worker, other, slots), "out of order"

    def _account(self, org, event, run, at):
        """Each occurrence is dealt with once, in order, and none is left out."""
        match event:
            case e.JobPut(floor=floor) if floor:
                self.accounted |= {(org.id, event.job_id, full): floor for full in (False, True)}
            case e.RunCreated(trigger="schedule", scheduled_for=occurrence):
                self._pass(org, event.job_id, event.full_refresh, occurrence, occurrence)
            case e.OccurrenceSkipped(scheduled_for=last) if last:
                self._pass(org, event.job_id, event.full, event.since or last, last)
            case e.FloorRaised(cause="look_back", since=None):
                # What a new expression matches in the past was never an occurrence.
                self.accounted[org.id, event.job_id, event.full] = event.floor
            case e.FloorRaised():
                self._pass(org, event.job_id, event.full, event.since, event.floor)
            case e.RunEnded(covers=True):
                for full in {False, run.record.full_refresh}:
                    self._pass(org, run.record.job_id, full, None, run.record.started_at)
            case e.ClockRewound():
                for key in [key for key in self.accounted if key[0] == org.id]:
                    self.accounted[key] = min(self.accounted[key], at)

    def _pass(self, org, job_id, full, first, last):
        key = org.id, job_id, full
        due = first_after(org.jobs[job_id], full, self.accounted[key])
        assert last <= self.now, "dealt with an occurrence before its time"
        assert first == (due if due <= last else None), f"{key}: {due} was due, not {first}"
        self.accounted[key] = max(self.accounted[key], last)

    def reason(self, org, run, now):
        job, record, settings = org.job_of(run), run.record, org.facts.settings
        others = [other for other in org.runs.values() if other.record.status != "pending"]
        origin = org.runs.get(record.pipeline_run_id, run)
        if origin.unattended and not job.live:
            return "paused" if run is origin else None
        if run.retry_at and now < run.retry_at:
            return "file" if run.file_wait else "retry"
        if job.policy.overlap != "allow" and overlaps(org, run):
            return "overlap"
        steps_under_way = any(other.record.pipeline_run_id for other in org.runs.values())
        most_runs = settings.max_unfinished_runs or float("inf")
        if record.kind == "pipeline" and steps_under_way and len(org.runs) >= most_runs:
            return "run_limit"
        if not job.policy.metered or record.trigger == "cascade":
            return None
        if not settings.licensed or now >= (settings.license_expires_at or FOREVER):
            return "license"
        busy = sum(each.metered and each.record.status in ("queued", "running") for each in others)
        if settings.max_parallel is not None and busy >= settings.max_parallel:
            return "parallel"
        used = sum((spent for at, spent in self.charges[org.id] if now - at < DAY), timedelta())
        allowance = settings.daily_capacity_seconds
        if allowance is not None and used.total_seconds() >= allowance:
            return "capacity"
        if settings.build_window and not _inside(settings.build_window, f"{now:%H:%M}"):
            last = job.full_seconds if record.full_refresh else job.seconds
            most = settings.large_run_seconds
            large = record.full_refresh if last is None else most is not None and last > most
            return "window" if large or origin.record.trigger != "manual" else None
        return None

    # Each transaction

    def _check_command(self, item, events):
        handled = [event for event in events if isinstance(event, e.CommandHandled)]
        assert len(handled) == isinstance(item, Request), "a command has exactly one result"
        if not handled:
            return
        result, effects = handled[0].result, events[: events.index(handled[0])]
        key = item.org, item.command_id
        digest, first, answered_at = self.answered.get(key, (None, None, EPOCH))
        if self.now - answered_at < DAY:
            assert not effects, "a repeated id had an effect"
            if digest == item.digest:
                assert (result.ok, result.run_ids) == (first.ok, first.run_ids)
            else:
                assert result.code == "conflict"
        elif item.command_id:
            self.answered[key] = item.digest, result, self.now
        if not result.ok:
            assert not effects or isinstance(effects[0], e.OrgCreated), "a rejection had an effect"

    def _check_statuses(self, statuses):
        for record in statuses:
            self.seen[record.wait_reason or record.error_code or record.status] += 1
            last = self.records.get(record.run_id)
            assert record.seq == (last.seq + 1 if last else 1)
            if last:
                assert last.status not in ENDED, "an ended run changed"
                assert record.status in ENDED or record.status in NEXT_STATUS[last.status]
                retried = record.status == "pending" and last.status != "pending"
                assert record.attempt == last.attempt + retried
            self.records[record.run_id] = record

    def _check_replay(self, core):
        assert core.orgs.keys() == self.orgs.keys()
        for org in core.orgs.values():
            assert vars(org) == vars(self.orgs[org.id]), "the events give another state"

    # Once a tick has settled

    def _check_settled(self, core):
        fresh = Partition()
        fresh.orgs, fresh.now, fresh.grace_until = (
            through_a_snapshot(core),
            core.now,
            core.grace_until,
        )
        for org in core.orgs.values():
            # A snapshot holds no index, so these were worked out afresh.
            assert vars(org) == vars(fresh.orgs[org.id]), "an index has drifted"
            self._check_nothing_due(org)
            self.pipelines.check_settled(org)
            self._check_reasons(org)
        fresh.restart(heartbeats_unknown=False)
        fresh.pools = deepcopy(core.pools)
        for org_id, agenda in core._agendas.items():
            for worker, at in agenda.last_heartbeat.items():
                fresh.set_last_heartbeat(org_id, worker, at)
        out = Output()
        fresh.handle(Tick(), core.now, out)
        for entry in out.entries:
            for event in entry.events:
                overdue = isinstance(event, e.RunWaiting) and event.run_id in self.wrong_since
                assert overdue or self._behind_front(entry.org, event), f"left undone: {event}"

    def _behind_front(self, org_id, event):
        behind = in_line(self.orgs[org_id], "pending")[self.front :]
        return isinstance(event, e.RunWaiting) and any(
            run.record.run_id == event.run_id for run in behind
        )

    def _check_nothing_due(self, org):
        for job in org.jobs.values():
            for full in (False, True):
                due = first_after(job, full, self.accounted[org.id, job.id, full])
                due = due_at(job.id, job.policy, due)
                assert not job.live or due > self.now, f"{job.id} did not fire at {due}"

    def _check_reasons(self, org):
        for place, run in enumerate(in_line(org, "pending")):
            reason, record = self.reason(org, run, self.now), run.record
            assert reason, f"nothing holds {run}"
            if record.wait_reason == reason:
                self.wrong_since.pop(record.run_id, None)
                continue
            assert place >= self.front, f"{record} waits for {reason}"
            seq, was, since = self.wrong_since.get(record.run_id, (0, None, None))
            if (seq, was) != (record.seq, reason):
                self.wrong_since[record.run_id] = record.seq, reason, self.now
            else:
                assert self.now - since < timedelta(minutes=3), f"{record} waits for {reason}"
        for run in in_line(org, "queued"):
            assert run.worker or run.record.wait_reason, f"{run} does not say why it waits"

    def check_starts(self, attempts):
        """Judges the attempts that workers really started."""
        assert len(attempts) == len(set(attempts)), "an attempt started twice"
        assert self.recorded_starts >= set(attempts), "it started, and the history says it did not"

    def check_all_ended(self, core):
        assert all(record.status in ENDED for record in self.records.values()), "a run is stuck"
        for org in core.orgs.values():
            assert (org.runs, org.backlogs, org.plans, org.metered_runs) == ({}, {}, {}, 0)
            assert not any(load.slots or load.render_slots for load in org.loads.values())


def overlaps(org, run):
    job = org.job_of(run)
    same_job = [other for other in org.runs.values() if org.job_of(other) is job]
    admitted = {other.backfill_id for other in same_job if other.record.status != "pending"}
    if run.backfill_id is None or admitted != {run.backfill_id}:
        return bool(admitted)
    return any(
        other.backfill_id is None
        and other.record.trigger not in ("backfill", "initial")
        and not other.awaits_turn
        and (job.live or not other.unattended)
        for other in same_job
    )


def has_room(org, worker, wanted, slots):
    job, record = org.job_of(wanted), wanted.record
    renders = job.policy.renders
    replaces_slice = b"incremental" in bytes(job.definition) and (
        record.historical or record.run_date_end
    )
    takes_inputs = record.kind == "task" and wanted.inputs
    is_new = replaces_slice or takes_inputs or record.timezone or record.kind == "load"
    if worker.stalled or (is_new and worker.protocol == 1):
        return False
    busy = [
        run
        for run in org.runs.values()
        if run.worker == worker.id and run.record.status in ("queued", "running")
    ]
    rendering = sum(run.renders for run in busy)
    return len(busy) < slots and (not renders or rendering < worker.render_slots)


def _inside(window, clock):
    if window["start"] < window["end"]:
        return window["start"] <= clock < window["end"]
    return clock >= window["start"] or clock < window["end"]
