"""Runs that someone asks for or cancels: manual runs, backfills, and a job's initial run."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice

from msgspec import structs

from ....events import commands as c
from ....events.fields import FieldError
from ....events.intake import Rejection
from ....events.jobs import check_run_dates
from ....events.zones import placed
from . import dates, endings, floors, inputs, run_limit, runs
from .context import Context
from .lookup import check_job_access, find_job
from .state import Job


def run(ctx: Context, command: c.RunJob) -> None:
    job = find_job(ctx, command.job_id)
    policy = job.policy
    zone = command.timezone or policy.zone
    start, end = (at and placed(at, zone) for at in (command.run_date, command.run_date_end))
    asked = structs.replace(policy, steps=command.steps) if command.steps else policy
    check_job_access(ctx, asked, command.actor)
    is_rerun = command.rerun_of is not None
    try:
        # A step has its pipeline's slice, so its rerun may have one that its job does not.
        check_run_dates(start, end, sliced=policy.time_slice is not None or is_rerun)
    except FieldError as error:
        raise Rejection("invalid", f"{error.field}: {error}", error.field) from None
    _check_valid(job)
    historical = command.historical if is_rerun else start is not None
    given = command.inputs
    if given is None and not historical:
        given = inputs.latest(ctx.org, job)
    steps = _chosen_steps(job, command.steps)
    if given:
        # A step that runs again gives a new output, or none.
        again = set(steps or policy.steps)
        given = {job_id: output for job_id, output in given.items() if job_id not in again}
    run_limit.check_room(ctx.org, 1)
    runs.create(
        ctx,
        job,
        "manual",
        (start, end) if start and end else dates.at_creation(policy, ctx.now, start),
        run_as=command.actor,
        full_refresh=command.full_refresh,
        dated_by_hand=historical,
        steps=steps,
        rerun_of=command.rerun_of,
        params=command.params or None,
        inputs=given or None,
        timezone=command.timezone,
    )


def _check_valid(job: Job) -> None:
    if job.validation_error is not None:
        raise Rejection("invalid_definition", f"{job.id} is invalid: {job.validation_error}")


def _chosen_steps(job: Job, asked: tuple[str, ...] | None) -> tuple[str, ...]:
    """The steps to run, in the pipeline's order. Empty means all of them."""
    if asked is None:
        return ()
    steps, wanted = job.policy.steps, set(asked)
    if not steps:
        raise Rejection("invalid", f"steps: {job.id} is not a pipeline", "steps")
    if unknown := wanted.difference(steps):
        raise Rejection("invalid", f"steps: {min(unknown)!r} is not a step of {job.id}", "steps")
    return () if len(wanted) == len(steps) else tuple(each for each in steps if each in wanted)


def _check_dates_can_overlap(ctx: Context, job: Job) -> None:
    for each in map(ctx.org.jobs.get, job.policy.steps or (job.id,)):
        if each is not None and each.policy.holds_one_date:
            message = (
                f"parallel: {each.id} replaces its whole table from SQL that uses the run's dates, "
                "so dates would overwrite each other. Make it incremental, or leave out parallel"
            )
            raise Rejection("invalid", message, "parallel")


def backfill(ctx: Context, command: c.BackfillJob) -> None:
    job = find_job(ctx, command.job_id)
    check_job_access(ctx, job.policy, command.actor)
    _check_valid(job)
    if command.parallel > 1:
        _check_dates_can_overlap(ctx, job)
    backlog = ctx.org.backlogs.get(job.id)
    waiting = backlog.backfills_pending if backlog else 0
    anchors = dates.backfill_anchors(job.policy, command, ctx.now, waiting)
    run_limit.check_room(ctx.org, len(anchors))
    _create_backfills(ctx, job, anchors, command.actor, command.parallel)


def start(ctx: Context, job: Job) -> None:
    """Makes the initial run, behind its back runs."""
    policy = job.policy
    first = dates.at_creation(policy, ctx.now, policy.run_date, policy.run_date_end)
    earlier = islice(dates.anchors(policy).preceding(first[1] or first[0]), policy.back_runs)
    _create_backfills(ctx, job, reversed(list(earlier)), job.owner)
    run_id = runs.create(ctx, job, "initial", first, dated_by_hand=policy.run_date is not None)
    for full in (False, True):
        floors.raise_to(ctx, job, full, ctx.now, "initial_run", run_id)


def _create_backfills(
    ctx: Context, job: Job, anchors: Iterable[datetime], actor: str, parallel: int = 1
) -> None:
    for anchor in anchors:
        at_anchor = dates.at_occurrence(job.policy, anchor)
        runs.create(
            ctx, job, "backfill", at_anchor, scheduled_for=anchor, run_as=actor, parallel=parallel
        )


def cancel_job(ctx: Context, command: c.JobCommand) -> None:
    for each in ctx.org.runs_of(find_job(ctx, command.job_id).id):
        endings.cancel(ctx, each, command.actor)


def cancel_run(ctx: Context, command: c.CancelRun) -> None:
    if command.run_id not in ctx.org.runs:
        message = f"there is no unfinished run {command.run_id!r} in the org {ctx.org.id!r}"
        raise Rejection("not_found", message, "run_id")
    endings.cancel(ctx, ctx.org.runs[command.run_id], command.actor)
