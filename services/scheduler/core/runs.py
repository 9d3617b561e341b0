"""Making a run, watching its deadlines, and clearing up after it."""

from datetime import datetime, timedelta

from ....events import events as e
from ....events.records import Trigger
from ....events.times import FOREVER
from . import archives
from .agenda import Wait
from .dates import Dates
from .state import SERIAL, Job, Run
from .step import Step

OVERLAP = Wait("overlap", "Waiting for the previous run")
STOP_PATIENCE = timedelta(seconds=60)


def create(
    step: Step,
    job: Job,
    trigger: Trigger,
    dates: Dates,
    *,
    scheduled_for: datetime | None = None,
    run_as: str | None = None,
    full_refresh: bool = False,
    unattended: bool = False,
    dated_by_hand: bool = False,
    parent_run_id: str | None = None,
) -> str:
    org, policy = step.org, job.policy
    facts = org.facts
    run_id = f"{facts.id_prefix}-{facts.run_count + 1}"
    awaits_turn = trigger in SERIAL and job.id in org.backlogs and bool(org.backlogs[job.id].serial)
    step.emit(
        e.RunCreated(
            run_id,
            job.id,
            policy.kind,
            trigger,
            policy.agent,
            run_as or job.owner,
            facts.next_place,
            dates[0],
            dates[1],
            scheduled_for,
            policy.priority,
            full_refresh,
            unattended,
            dated_by_hand,
            awaits_turn,
            step.command_id,
            parent_run_id,
        )
    )
    if step.command_id is not None:
        step.run_ids.append(run_id)
    run = org.runs[run_id]
    if policy.keep_days is not None and skip_duplicate(step, job, run):
        return run_id
    if awaits_turn:
        step.tell(run, OVERLAP)
    else:
        step.agenda.pending.offer(run)
    if policy.late_after_seconds is not None:
        watch(step, run)
    return run_id


def skip_duplicate(step: Step, job: Job, run: Run) -> bool:
    """Ends an archive's run if another has its window."""
    cutoff = archives.cutoff_at(job.policy, step.now)
    other = archives.taken_by(step.org, job, archives.window_of(job.policy, cutoff))
    if other:
        end(step, run, e.RunEnded(run.record.run_id, "skipped", duplicate_of=other, cutoff=cutoff))
    return other is not None


def end(step: Step, run: Run, event: e.RunEnded) -> None:
    release(step, run)
    step.emit(event)
    step.agenda.timers.set(("run", event.run_id), FOREVER)
    record = run.record
    if record.trigger in SERIAL and not run.orphan and record.job_id in step.org.backlogs:
        following = next(iter(step.org.backlogs[record.job_id].serial.values()), None)
        if following and following.awaits_turn:
            step.emit(e.RunJoined(following.record.run_id, step.org.facts.next_place))
            step.agenda.pending.offer(following)


def release(step: Step, run: Run) -> None:
    """Call before the event that takes the run out of its status: others may get its place."""
    record, agenda = run.record, step.agenda
    pending = agenda.pending
    if record.status == "pending":
        pending.withdraw(run)
        return
    if record.status == "running" and record.started_at:
        _charge(step, run, step.now - record.started_at)
    elif run.worker is None:
        agenda.dequeue(run)
    agenda.stirred_agents[record.agent] = None
    if pending.held:
        pending.stirred = True
        pending.reconsider(record.job_id)


def _charge(step: Step, run: Run, spent: timedelta) -> None:
    charged = run.metered
    if run.record.trigger == "cascade":
        job = step.org.job_of(run)
        charged = job is None or job.policy.metered
    if charged and (milliseconds := spent // timedelta(milliseconds=1)) > 0:
        step.emit(e.CapacityCharged(run.record.run_id, milliseconds))


def watch(step: Step, run: Run) -> None:
    """Sets the run's timer to the nearest of its deadlines."""
    retry_at = run.retry_at if run.retry_at and run.retry_at > step.now else FOREVER
    nearest = min(retry_at, times_out_at(run), given_up_at(run), late_at(step, run))
    step.agenda.timers.set(("run", run.record.run_id), nearest)


def times_out_at(run: Run) -> datetime:
    if run.timeout_seconds is None or run.record.started_at is None or run.stop_requested_at:
        return FOREVER
    return run.record.started_at + timedelta(seconds=run.timeout_seconds)


def given_up_at(run: Run) -> datetime:
    return run.stop_requested_at + STOP_PATIENCE if run.stop_requested_at else FOREVER


def late_at(step: Step, run: Run) -> datetime:
    job, record = step.org.job_of(run), run.record
    if job is None or not job.live or job.policy.late_after_seconds is None:
        return FOREVER
    if run.overdue or record.trigger != "schedule" or record.scheduled_for is None:
        return FOREVER
    return record.scheduled_for + timedelta(seconds=job.policy.late_after_seconds)
