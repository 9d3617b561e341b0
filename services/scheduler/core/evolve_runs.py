"""Applies the events of a run's life, and keeps the counts of slots and limits exact."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from ....events import events as e
from ....events.records import RunStatus
from ....events.run_status import advance, begin
from ....events.work import DeliveredResult
from .state import TABLE_KINDS, Job, Org, Run, rank

WINDOWS_KEPT = 400


def raise_floor(job: Job, floor: datetime, full: bool) -> None:
    if full:
        job.full_floor = max(job.full_floor, floor)
    elif floor > job.floor:
        job.floor = floor


def note_reading(job: Job, reading: datetime, full: bool) -> None:
    plain_reading, full_reading = job.readings or (None, None)
    job.readings = (plain_reading, reading) if full else (reading, full_reading)


def _created(org: Org, event: e.RunCreated, at: datetime) -> RunStatus:
    record = begin(org.id, event, at)
    org.facts.run_count += 1
    org.facts.next_place = event.place + 1
    run = Run(
        record,
        event.priority,
        rank(event.priority, event.place, behind=event.backfill_id is not None),
        event.unattended,
        event.dated_by_hand,
        event.awaits_turn,
        event.due_at or event.scheduled_for,
        orphan=event.job_id not in org.jobs,
        parallel=event.parallel,
        backfill_id=event.backfill_id,
        steps=event.steps,
        waits_for=event.waits_for,
        unfinished_upstream=len(event.waits_for),
        inputs=event.inputs,
    )
    org.add_run(run)
    if event.trigger == "schedule" and event.scheduled_for:
        raise_floor(org.jobs[event.job_id], event.scheduled_for, event.full_refresh)
        if event.reading:
            note_reading(org.jobs[event.job_id], event.reading, event.full_refresh)
    elif event.trigger == "initial" and event.run_date_end:
        org.jobs[event.job_id].initial_slice = (event.run_id, event.run_date, event.run_date_end)
    return record


def _joined(org: Org, event: e.RunJoined, at: datetime) -> None:
    run = org.runs[event.run_id]
    run.awaits_turn = False
    run.rank = rank(run.priority, event.place, behind=run.backfill_id is not None)
    org.facts.next_place = event.place + 1


def _waiting(org: Org, event: e.RunWaiting, at: datetime) -> RunStatus:
    run = org.runs[event.run_id]
    run.offline_since = (run.offline_since or at) if event.reason == "agent_offline" else None
    advance(run.record, event, at)
    return run.record


def _admitted(org: Org, event: e.RunAdmitted, at: datetime) -> RunStatus:
    run = org.runs[event.run_id]
    record = run.record
    if record.status == "pending":
        backlog = org.backlogs[record.job_id]
        backlog.admitted[event.run_id] = run
        backlog.backfills_pending -= record.trigger == "backfill"
    org.metered_runs += event.metered - run.metered
    run.metered = event.metered
    run.window = event.window
    run.offline_since = run.retry_at = None
    advance(record, event, at)
    return record


def _assigned(org: Org, event: e.RunAssigned, at: datetime) -> None:
    run = org.runs[event.run_id]
    run.worker = event.worker
    run.assigned_at = at
    run.renders = event.renders
    run.timeout_seconds = event.timeout_seconds
    run.window = event.window
    run.offline_since = None
    load = org.loads[event.worker]
    load.runs[event.run_id] = run
    load.slots += 1
    load.render_slots += event.renders
    if event.reservation is not None:
        run.reservation = load.worker.reservations = event.reservation


def _unassigned(org: Org, event: e.RunUnassigned, at: datetime) -> None:
    _leave_worker(org, org.runs[event.run_id], at)


def _started(org: Org, event: e.RunStarted, at: datetime) -> RunStatus:
    run = org.runs[event.run_id]
    if event.worker is None:
        run.timeout_seconds = event.timeout_seconds
    run.reservation = None
    advance(run.record, event, at)
    return run.record


def _staged(org: Org, event: e.RunStaged, at: datetime) -> RunStatus:
    run = org.runs[event.run_id]
    _free_slots(org, run)
    _unmeter(org, run)
    advance(run.record, event, at)
    return run.record


def _stop_requested(org: Org, event: e.StopRequested, at: datetime) -> None:
    run = org.runs[event.run_id]
    run.stop_requested_at = run.stop_requested_at or at
    run.canceled_by = event.canceled_by


def _overdue(org: Org, event: e.RunOverdue, at: datetime) -> None:
    org.runs[event.run_id].overdue = True


def _retried(org: Org, event: e.RunRetried, at: datetime) -> RunStatus:
    run = org.runs[event.run_id]
    run.in_doubt |= event.in_doubt
    run.file_wait = None
    _note_delivery(org, run, event)
    return _back_to_pending(org, run, event, at)


def _deferred(org: Org, event: e.RunDeferred, at: datetime) -> RunStatus:
    run = org.runs[event.run_id]
    run.deferrals += 1
    run.first_deferred_at = run.first_deferred_at or at
    run.file_wait = event.message
    return _back_to_pending(org, run, event, at)


def _back_to_pending(
    org: Org, run: Run, event: e.RunRetried | e.RunDeferred, at: datetime
) -> RunStatus:
    _leave_worker(org, run, at)
    _unmeter(org, run)
    backlog = org.backlogs[run.record.job_id]
    del backlog.admitted[event.run_id]
    backlog.backfills_pending += run.record.trigger == "backfill"
    run.retry_at = event.resumes_at
    run.window = run.offline_since = run.stop_requested_at = None
    advance(run.record, event, at)
    return run.record


def _ended(org: Org, event: e.RunEnded, at: datetime) -> RunStatus:
    run = org.runs.pop(event.run_id)
    record = run.record
    _leave_worker(org, run, at)
    org.metered_runs -= run.metered
    if not run.orphan:
        _leave_backlog(org, run)
        _note_delivery(org, run, event)
    advance(record, event, at)
    if event.status == "succeeded" and not run.orphan:
        _note_success(org.jobs[record.job_id], run, event.covers)
    if record.pipeline_run_id is not None:
        _step_ended(org, run, event)
    return record


def _step_ended(org: Org, step: Run, event: e.RunEnded) -> None:
    pipeline, plan, job_id = org.origin_of(step), org.plan_of(step), step.record.job_id
    # An archive that was skipped as a duplicate has had its work done by the other run.
    done = event.status == "succeeded" or event.duplicate_of is not None
    for dependent in plan.dependents.get(job_id, {}).values():
        dependent.unfinished_upstream -= 1
        if event.output is not None:
            dependent.inputs = {**(dependent.inputs or {}), job_id: event.output}
        if not done and dependent.failed_step is None:
            dependent.failed_step = step.failed_step or job_id
    if not done and pipeline.failed_step is None:
        pipeline.failed_step, pipeline.step_log_tail = job_id, event.log_tail
        pipeline.step_outcome = (
            f"failed: {event.error}" if event.error else f"was canceled by {event.canceled_by}"
        )
    plan.remove(step)
    if not plan.steps:
        del org.plans[pipeline.record.run_id]


def _leave_backlog(org: Org, run: Run) -> None:
    record = run.record
    backlog = org.backlogs[record.job_id]
    if len(backlog.runs) == 1:
        del org.backlogs[record.job_id]
        return
    for runs in (
        backlog.runs,
        backlog.admitted,
        backlog.serial,
        backlog.unattended,
        backlog.others,
    ):
        runs.pop(record.run_id, None)
    backlog.backfills_pending -= record.trigger == "backfill" and record.status == "pending"


def _note_success(job: Job, run: Run, covers: bool) -> None:
    record = run.record
    # A table's next window is worked out from this, and a run for past dates must not move it.
    if not (record.historical and record.kind in TABLE_KINDS):
        job.last_success_started_at = record.started_at
    if not record.historical:
        job.last_output = record.output
    if record.full_refresh:
        job.full_seconds = record.duration_seconds
    else:
        job.seconds = record.duration_seconds
    if covers and record.started_at:
        raise_floor(job, record.started_at, full=False)
        if record.full_refresh:
            raise_floor(job, record.started_at, full=True)
    if run.window:
        job.windows = (*job.windows, (run.window, record.run_id))[-WINDOWS_KEPT:]


def _note_delivery(org: Org, run: Run, event: e.RunRetried | e.RunEnded) -> None:
    """Call it as an attempt ends, while the run still has the status that it had reached."""
    record = run.record
    if record.kind != "report":
        return
    job, was_delivering = org.jobs[record.job_id], record.status == "delivering"
    if isinstance(event, e.RunEnded) and event.status == "succeeded":
        if event.fingerprint is None:
            job.last_delivered = None
        elif was_delivering:
            job.last_delivered = DeliveredResult(record.run_id, event.fingerprint)
    elif was_delivering and event.error_code != "delivery":
        # It was broken off, so the recipients may have either result.
        job.last_delivered = None


def _unmeter(org: Org, run: Run) -> None:
    org.metered_runs -= run.metered
    run.metered = False


def _free_slots(org: Org, run: Run) -> None:
    if run.worker is not None and run.record.status in ("queued", "running"):
        load = org.loads[run.worker]
        load.slots -= 1
        load.render_slots -= run.renders


def _leave_worker(org: Org, run: Run, at: datetime) -> None:
    if run.worker is None:
        return
    _free_slots(org, run)
    del org.loads[run.worker].runs[run.record.run_id]
    run.worker = run.assigned_at = run.reservation = None
    agent = org.facts.agents.get(run.record.agent)
    if agent and agent.state == "running" and run.record.started_at:
        agent.since = at


APPLY: dict[type[e.Event], Callable[[Org, Any, datetime], RunStatus | None]] = {
    e.RunCreated: _created,
    e.RunJoined: _joined,
    e.RunWaiting: _waiting,
    e.RunAdmitted: _admitted,
    e.RunAssigned: _assigned,
    e.RunUnassigned: _unassigned,
    e.RunStarted: _started,
    e.RunStaged: _staged,
    e.StopRequested: _stop_requested,
    e.RunOverdue: _overdue,
    e.RunRetried: _retried,
    e.RunDeferred: _deferred,
    e.RunEnded: _ended,
}
