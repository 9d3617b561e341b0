"""Applies an event to an org. It decides nothing, so old events mean the same under new rules."""

import sys
from bisect import bisect_right
from collections.abc import Callable
from datetime import datetime
from typing import Any

from msgspec import structs

from ....events import events as e
from ....events.definitions import Policy
from ....events.log import Decision
from ....events.records import RunStatus
from ....events.times import DAY
from . import evolve_runs
from .state import Agent, Facts, Job, Org, Remembered, Worker

ROW_COUNTS_KEPT = 400


def evolve(org: Org, event: e.AnyEvent, at: datetime) -> RunStatus | None:
    """Returns the run's public record, if the event made a new one."""
    return APPLY[type(event)](org, event, at)


def evolve_orgs(orgs: dict[str, Org], decision: Decision) -> None:
    """Applies a stored decision, which may also create or delete its org."""
    org, at = orgs.get(decision.org), decision.at
    for event in decision.events:
        if org is None:
            # Otherwise it is the result of a command that was rejected, or that deleted the org.
            if type(event) is not e.OrgCreated:
                continue
            org = orgs[decision.org] = Org(Facts(decision.org))
        evolve(org, event, at)
        if type(event) is e.OrgDeleted:
            del orgs[decision.org]
            org = None


def _org_created(org: Org, event: e.OrgCreated, at: datetime) -> None:
    org.facts.id_prefix = event.id_prefix


def _org_configured(org: Org, event: e.OrgConfigured, at: datetime) -> None:
    org.facts.settings = event.settings


def _command_handled(org: Org, event: e.CommandHandled, at: datetime) -> None:
    org.facts.command_count += 1
    while org.commands and at - org.commands[0].at >= DAY:
        del org.remembered[org.commands.popleft().command_id]
    if event.digest is None or event.repeat:
        return
    result = event.result
    command = Remembered(result.command_id, at, event.digest, result.run_ids)
    if result.type == "run.cancel":
        command.job_id = result.job_id
    if result.code:
        command.rejection = (result.code, result.message, result.field)
    org.remember(command)


def _quarantine(org: Org, event: e.Quarantined | e.QuarantineLifted, at: datetime) -> None:
    if event.job_id is None:
        org.facts.quarantined = isinstance(event, e.Quarantined)
        return
    job = org.jobs[event.job_id]
    org.unlink(job)
    job.quarantined = isinstance(event, e.Quarantined)
    org.add_job(job)


def _clock_rewound(org: Org, event: e.ClockRewound, at: datetime) -> None:
    for job in org.jobs.values():
        job.floor, job.full_floor = min(job.floor, at), min(job.full_floor, at)
        job.readings = None
        job.last_success_started_at = _no_later(job.last_success_started_at, at)
    for run in org.runs.values():
        for name in ("stands_for", "retry_at", "offline_since", "assigned_at", "stop_requested_at"):
            setattr(run, name, _no_later(getattr(run, name), at))
        run.first_deferred_at = _no_later(run.first_deferred_at, at)
        run.record.started_at = _no_later(run.record.started_at, at)
        run.record.updated_at = min(run.record.updated_at, at)
    for agent in org.facts.agents.values():
        agent.since = _no_later(agent.since, at)
    for command in org.commands:
        command.at = min(command.at, at)
    org.facts.ledger.times = [min(time, at) for time in org.facts.ledger.times]


def _no_later(time: datetime | None, limit: datetime) -> datetime | None:
    return time and min(time, limit)


def _query_put(org: Org, event: e.QueryPut, at: datetime) -> None:
    org.facts.queries[event.query.id] = event.query


def _query_deleted(org: Org, event: e.QueryDeleted, at: datetime) -> None:
    del org.facts.queries[event.query_id]


def _agent_put(org: Org, event: e.AgentPut, at: datetime) -> None:
    org.facts.agents.setdefault(event.agent.id, Agent(event.agent)).spec = event.agent


def _agent_deleted(org: Org, event: e.AgentDeleted, at: datetime) -> None:
    del org.facts.agents[event.agent_id]


def _agent_state_changed(org: Org, event: e.AgentStateChanged, at: datetime) -> None:
    agent = org.facts.agents[event.agent_id]
    agent.state, agent.since = event.state, at


def _worker_joined(org: Org, event: e.WorkerJoined, at: datetime) -> None:
    slots = event.slots, event.render_slots
    org.add_worker(Worker(event.worker, event.agent, *slots, event.protocol, pool=event.pool))


def _worker_stalled(org: Org, event: e.WorkerStalled, at: datetime) -> None:
    org.facts.workers[event.worker].stalled = event.stalled


def _worker_resized(org: Org, event: e.WorkerResized, at: datetime) -> None:
    worker = org.facts.workers[event.worker]
    worker.slots, worker.render_slots = event.slots, event.render_slots


def _worker_gone(org: Org, event: e.WorkerGone, at: datetime) -> None:
    agent = org.facts.workers.pop(event.worker).agent
    del org.loads[event.worker], org.agent_workers[agent][event.worker]
    if not org.agent_workers[agent]:
        del org.agent_workers[agent]


def _job_put(org: Org, event: e.JobPut, at: datetime) -> None:
    # A decoded Raw points into the Kafka record that it came from, and would keep all of it alive.
    definition = event.definition.copy()
    job = org.jobs.get(event.job_id)
    if job is None:
        floor = event.floor or at
        job = Job(event.job_id, sys.intern(event.actor), definition, event.policy, floor, floor)
    else:
        org.unlink(job)
        if job.readings and _times_of(job.policy) != _times_of(event.policy):
            job.readings = None
        job.definition, job.policy = definition, event.policy
        if job.after_all_succeeded:
            listed = set(event.policy.after_all)
            job.after_all_succeeded = tuple(filter(listed.__contains__, job.after_all_succeeded))
    job.active, job.draft, job.validation_error = event.active, event.draft, event.validation_error
    org.add_job(job)
    _note_if_live(job)


def _times_of(policy: Policy) -> tuple[object, ...]:
    """What gives the readings of a job's last occurrences their meaning."""
    calendar = policy.calendar and structs.replace(policy.calendar, jitter_seconds=0)
    return policy.cron, policy.full_cron, calendar


def _job_switched(org: Org, event: e.JobPaused | e.JobResumed, at: datetime) -> None:
    job = org.jobs[event.job_id]
    job.active = isinstance(event, e.JobResumed)
    _note_if_live(job)


def _job_revalidated(org: Org, event: e.JobRevalidated, at: datetime) -> None:
    job = org.jobs[event.job_id]
    job.validation_error = event.validation_error
    _note_if_live(job)


def _note_if_live(job: Job) -> None:
    if job.live:
        job.been_live = True
        job.been_ready |= job.validation_error is None


def _job_transferred(org: Org, event: e.JobTransferred, at: datetime) -> None:
    org.jobs[event.job_id].owner = sys.intern(event.actor)


def _job_deleted(org: Org, event: e.JobDeleted, at: datetime) -> None:
    for run in org.runs_of(event.job_id):
        run.orphan = True
    org.backlogs.pop(event.job_id, None)
    org.unlink(org.jobs.pop(event.job_id))


def _floor_raised(org: Org, event: e.FloorRaised, at: datetime) -> None:
    evolve_runs.raise_floor(org.jobs[event.job_id], event.floor, event.full)
    if event.cause == "full_run":
        _absorb(org, event.run_id, event.floor)


def _occurrence_skipped(org: Org, event: e.OccurrenceSkipped, at: datetime) -> None:
    if event.scheduled_for:
        evolve_runs.raise_floor(org.jobs[event.job_id], event.scheduled_for, event.full)
    if event.reading:
        evolve_runs.note_reading(org.jobs[event.job_id], event.reading, event.full)
    if event.reason == "coalesced":
        _absorb(org, event.run_id, event.scheduled_for or at)
    if event.inputs is not None and event.run_id is not None:
        org.runs[event.run_id].inputs = event.inputs


def _absorb(org: Org, run_id: str | None, time: datetime) -> None:
    if run := org.runs.get(run_id or ""):
        run.stands_for = max(run.stands_for or time, time)


def _after_all_marked(org: Org, event: e.AfterAllMarked, at: datetime) -> None:
    job = org.jobs[event.job_id]
    if event.succeeded:
        job.after_all_succeeded += (event.upstream_id,)
    else:
        kept = (each for each in job.after_all_succeeded if each != event.upstream_id)
        job.after_all_succeeded = tuple(kept)


def _after_all_fired(org: Org, event: e.AfterAllFired, at: datetime) -> None:
    org.jobs[event.job_id].after_all_succeeded = ()


def _value_changed(org: Org, event: e.ValueChanged, at: datetime) -> None:
    org.jobs[event.job_id].value = (event.value,)


def _quality_measured(org: Org, event: e.QualityMeasured, at: datetime) -> None:
    if job := org.job_of(org.runs[event.run_id]):
        counts = dict(job.row_counts) | {event.run_date: event.report.row_count}
        job.row_counts = tuple(sorted(counts.items())[-ROW_COUNTS_KEPT:])


def _notified(org: Org, event: e.Notified, at: datetime) -> None:
    org.facts.notification_count += 1
    job = org.jobs[event.notification.job_id]
    if event.notification.kind == "late":
        job.late = True
    else:
        job.failing = event.notification.kind == "failure"


def _back_on_time(org: Org, event: e.BackOnTime, at: datetime) -> None:
    org.jobs[event.job_id].late = False


def _capacity_charged(org: Org, event: e.CapacityCharged, at: datetime) -> None:
    ledger = org.facts.ledger
    ledger.totals.append((ledger.totals or [ledger.dropped])[-1] + event.milliseconds)
    ledger.times.append(at)
    expired = bisect_right(ledger.times, at - DAY)
    if expired * 2 > len(ledger.times):
        ledger.dropped = ledger.totals[expired - 1]
        del ledger.times[:expired], ledger.totals[:expired]


APPLY: dict[type[e.Event], Callable[[Org, Any, datetime], RunStatus | None]] = {
    e.OrgCreated: _org_created,
    # A deleted org is dropped whole, by whatever holds it.
    e.OrgDeleted: lambda org, event, at: None,
    e.OrgConfigured: _org_configured,
    e.CommandHandled: _command_handled,
    e.Quarantined: _quarantine,
    e.QuarantineLifted: _quarantine,
    e.ClockRewound: _clock_rewound,
    e.QueryPut: _query_put,
    e.QueryDeleted: _query_deleted,
    e.AgentPut: _agent_put,
    e.AgentDeleted: _agent_deleted,
    e.AgentStateChanged: _agent_state_changed,
    e.WorkerJoined: _worker_joined,
    e.WorkerResized: _worker_resized,
    e.WorkerStalled: _worker_stalled,
    e.WorkerGone: _worker_gone,
    e.JobPut: _job_put,
    e.JobPaused: _job_switched,
    e.JobResumed: _job_switched,
    e.JobRevalidated: _job_revalidated,
    e.JobTransferred: _job_transferred,
    e.JobDeleted: _job_deleted,
    e.FloorRaised: _floor_raised,
    e.OccurrenceSkipped: _occurrence_skipped,
    e.AfterAllMarked: _after_all_marked,
    e.AfterAllFired: _after_all_fired,
    e.ValueChanged: _value_changed,
    e.QualityMeasured: _quality_measured,
    e.DbtReported: lambda org, event, at: None,
    e.Notified: _notified,
    e.BackOnTime: _back_on_time,
    e.NotificationRead: lambda org, event, at: None,
    e.CapacityCharged: _capacity_charged,
    **evolve_runs.APPLY,
}
