"""Notifications mark changes in a job's state: failing, healthy again, and late."""

from datetime import timedelta

from msgspec import json

from ....events import events as e
from ....events.fields import is_address
from ....events.jobs import JOB
from ....events.records import Notification, NotificationKind
from .state import Job, Run
from .step import Step

_DOING = {
    "running": "It is still running",
    "delivery_queued": "It is waiting for a delivery slot",
    "delivering": "It is being delivered",
}


def failed(step: Step, job: Job, run_id: str | None, error: str, *, in_doubt: bool = False) -> None:
    """An unattended failure."""
    if job.failing:
        return
    if job.policy.kind != "archive":
        message = f"{job.id} failed: {error}"
    elif in_doubt:
        message = (
            f"{job.id} failed: {error}. The outcome was never confirmed, "
            "but only verified rows can have been retired"
        )
    else:
        message = f"{job.id} failed, and nothing was retired: {error}"
    _send(step, job, "failure", run_id, message)


def succeeded(step: Step, job: Job, run: Run) -> None:
    record = run.record
    if job.failing and run.unattended:
        _send(step, job, "recovery", record.run_id, f"{job.id} has recovered: a run succeeded")
    if job.late and record.trigger == "schedule" and record.scheduled_for:
        allowed = job.policy.late_after_seconds
        if allowed is None or step.now - record.scheduled_for <= timedelta(seconds=allowed):
            step.emit(e.BackOnTime(job.id))


def overdue(step: Step, job: Job, run: Run) -> None:
    record = run.record
    step.emit(e.RunOverdue(record.run_id))
    if job.late:
        return
    # The job is live, so a run that still shows "paused" has only just been let go.
    waiting = record.wait_message if record.wait_reason != "paused" else None
    doing = _DOING.get(record.status) or waiting or "It has yet to start"
    message = (
        f"{job.id} is late: its run of {record.scheduled_for:%Y-%m-%d %H:%M} UTC "
        f"is unfinished after {job.policy.late_after_seconds} s. {doing}"
    )
    _send(step, job, "late", record.run_id, message)


def _send(step: Step, job: Job, kind: NotificationKind, run_id: str | None, message: str) -> None:
    facts = step.org.facts
    definition = JOB.validate_python(json.decode(job.definition))
    owner = [job.owner] if is_address(job.owner) else []
    notification = Notification(
        notification_id=f"{facts.id_prefix}-n{facts.notification_count + 1}",
        org=facts.id,
        job_id=job.id,
        kind=kind,
        run_id=run_id,
        recipient=job.owner,
        message=message,
        at=step.now,
        job_name=definition.name,
        emails=tuple(dict.fromkeys([*owner, *definition.notify])),
        timezone=facts.settings.timezone,
    )
    step.emit(e.Notified(notification))


def exists(step: Step, notification_id: str) -> bool:
    facts = step.org.facts
    prefix, _, number = notification_id.rpartition("-n")
    is_number = number.isascii() and number.isdigit() and not number.startswith("0")
    return prefix == facts.id_prefix and is_number and int(number) <= facts.notification_count
