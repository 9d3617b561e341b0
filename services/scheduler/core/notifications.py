"""Notifications mark changes in a job's state: failing, healthy again, and late."""

import re
from datetime import timedelta

from ....events import events as e
from ....events.fields import is_address
from ....events.records import Notification, NotificationKind
from . import stored
from .context import Context
from .state import Job, Run

_DOING = {
    "running": "It is still running",
    "delivery_queued": "It is waiting for a delivery slot",
    "delivering": "It is being delivered",
}


def failed(
    ctx: Context,
    job: Job,
    run_id: str | None,
    error: str,
    *,
    in_doubt: bool = False,
    log_tail: str | None = None,
) -> None:
    """Notifies of an unattended run's failure, unless the job was failing already."""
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
    _send(ctx, job, "failure", run_id, message, log_tail)


def succeeded(ctx: Context, job: Job, run: Run) -> None:
    record = run.record
    if job.failing and run.unattended:
        _send(ctx, job, "recovery", record.run_id, f"{job.id} has recovered: a run succeeded")
    if job.late and record.trigger == "schedule" and record.scheduled_for:
        allowed = job.policy.late_after_seconds
        due_at = record.due_at or record.scheduled_for
        if allowed is None or ctx.now - due_at <= timedelta(seconds=allowed):
            ctx.emit(e.BackOnTime(job.id))


def overdue(ctx: Context, job: Job, run: Run) -> None:
    record = run.record
    ctx.emit(e.RunOverdue(record.run_id))
    if job.late:
        return
    # The job is live, so a run that still shows "paused" has only just been let go.
    waiting = record.wait_message if record.wait_reason != "paused" else None
    doing = _DOING.get(record.status) or waiting or "It has yet to start"
    message = (
        f"{job.id} is late: its run of {record.scheduled_for:%Y-%m-%d %H:%M} UTC "
        f"is unfinished after {job.policy.late_after_seconds} s. {doing}"
    )
    _send(ctx, job, "late", record.run_id, message)


def _send(
    ctx: Context,
    job: Job,
    kind: NotificationKind,
    run_id: str | None,
    message: str,
    log_tail: str | None = None,
) -> None:
    facts = ctx.org.facts
    definition = stored.fields_of(job)
    owner = [job.owner] if is_address(job.owner) else []
    notification = Notification(
        notification_id=f"{ctx.id_prefix}-n{facts.notification_count + 1}",
        org=facts.id,
        job_id=job.id,
        kind=kind,
        run_id=run_id,
        recipient=job.owner,
        message=message,
        at=ctx.now,
        job_name=definition.name or "",
        emails=tuple(dict.fromkeys([*owner, *definition.addresses])),
        timezone=facts.settings.timezone,
        log_tail=log_tail,
    )
    ctx.emit(e.Notified(notification))


def exists(ctx: Context, notification_id: str) -> bool:
    """The state keeps only a count of notifications, so this goes by the form of the id."""
    found = re.fullmatch(r"(.+)-[0-9a-f]+-n([1-9][0-9]*)", notification_id)
    if found is None or found[1] != ctx.org.id:
        return False
    return int(found[2]) <= ctx.org.facts.notification_count
