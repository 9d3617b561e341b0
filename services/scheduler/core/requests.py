"""Runs that someone asks for or cancels: manual runs, backfills, and a job's initial run."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice, takewhile

from ....events import commands as c
from ....events.fields import FieldError
from ....events.intake import Rejection
from ....events.jobs import DATED_KINDS, DATED_ONLY, MAX_BACK_RUNS, check_run_dates
from ....events.times import INSTANT, format_time
from . import dates, endings, floors, runs
from .lookup import check_access, find_job
from .state import Job
from .step import Step


def run(step: Step, command: c.RunJob) -> None:
    job = find_job(step, command.job_id)
    policy, start, end = job.policy, command.run_date, command.run_date_end
    check_access(step, policy.agent, command.actor)
    if (start or end) and policy.kind not in DATED_KINDS:
        raise Rejection("invalid", DATED_ONLY, "run_date" if start else "run_date_end")
    try:
        check_run_dates(start, end, sliced=policy.time_slice is not None)
    except FieldError as error:
        raise Rejection("invalid", f"{error.field}: {error}", error.field) from None
    if job.validation_error is not None:
        raise Rejection("invalid_definition", f"{job.id} is invalid: {job.validation_error}")
    runs.create(
        step,
        job,
        "manual",
        dates.at_creation(policy, step.now, start, end),
        run_as=command.actor,
        full_refresh=command.full_refresh,
        dated_by_hand=start is not None,
    )


def backfill(step: Step, command: c.BackfillJob) -> None:
    job = find_job(step, command.job_id)
    check_access(step, job.policy.agent, command.actor)
    if job.policy.kind not in DATED_KINDS:
        raise Rejection("invalid", DATED_ONLY, "job_id")
    last = min(command.to, step.now)
    upcoming = dates.anchors(job.policy).upcoming(command.start - INSTANT)
    anchors = list(islice(takewhile(lambda each: each <= last, upcoming), MAX_BACK_RUNS + 1))
    if not anchors:
        span = f"{format_time(command.start)} to {format_time(last.replace(microsecond=0))}"
        raise Rejection("invalid", f"{job.id} has no occurrence from {span}", "from")
    backlog = step.org.backlogs.get(job.id)
    if len(anchors) + (backlog.backfills_pending if backlog else 0) > MAX_BACK_RUNS:
        message = f"a job is limited to {MAX_BACK_RUNS:,} waiting backfill runs: shorten the range"
        raise Rejection("invalid", message, "to")
    _create_backfills(step, job, anchors, command.actor)


def start(step: Step, job: Job) -> None:
    """Makes the initial run, behind its back runs."""
    policy = job.policy
    first = dates.at_creation(policy, step.now, policy.run_date, policy.run_date_end)
    earlier = islice(dates.anchors(policy).preceding(first[1] or first[0]), policy.back_runs)
    _create_backfills(step, job, reversed(list(earlier)), job.owner)
    run_id = runs.create(step, job, "initial", first, dated_by_hand=policy.run_date is not None)
    for full in (False, True):
        floors.raise_to(step, job, full, step.now, "initial_run", run_id)


def _create_backfills(step: Step, job: Job, anchors: Iterable[datetime], actor: str) -> None:
    for anchor in anchors:
        at_anchor = dates.at_occurrence(job.policy, anchor)
        runs.create(step, job, "backfill", at_anchor, scheduled_for=anchor, run_as=actor)


def cancel_job(step: Step, command: c.JobCommand) -> None:
    for each in step.org.runs_of(find_job(step, command.job_id).id):
        endings.cancel(step, each, command.actor)


def cancel_run(step: Step, command: c.CancelRun) -> None:
    if command.run_id not in step.org.runs:
        message = f"there is no unfinished run {command.run_id!r} in the org {step.org.id!r}"
        raise Rejection("not_found", message, "run_id")
    endings.cancel(step, step.org.runs[command.run_id], command.actor)
