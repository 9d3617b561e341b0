"""Follows the runs that a command made, and a pipeline's steps, until they have ended."""

from argparse import Namespace
from collections import Counter
from collections.abc import AsyncIterator

import msgspec

from ...events.records import ENDED, RunStatus
from .output import counted, print_json, say, warn
from .run_text import detail, duration, run_dates, values

_MOST_FAILURES_LISTED = 20


async def wait_for_runs(
    args: Namespace, statuses: AsyncIterator[RunStatus], run_ids: set[str], *, backfill: bool
) -> int:
    """Prints each end, and returns the exit status. Progress goes to standard error."""
    ended: list[RunStatus] = []
    while len(ended) < len(run_ids):
        run = await anext(statuses)
        if run.pipeline_run_id in run_ids:
            _show_step(args, run, only_failures=backfill)
        elif run.run_id not in run_ids:
            continue
        elif run.status in ENDED:
            ended.append(run)
            _show_end(args, run, f"Run {run.run_id} of {run.job_id}")
            if backfill:
                date = run_dates(run.timezone, run.run_date)
                warn(f"[{len(ended):,}/{len(run_ids):,}] {date} {run.status}")
        # A backfill's runs wait for one another, and each of them starts. Neither is news.
        elif _is_held(run) if backfill else run.wait_reason or run.status == "running":
            warn(f"Run {run.run_id} is {run.status}{_after_colon(run)}")
    failures = [run for run in ended if run.status in ("failed", "canceled")]
    if backfill:
        _sum_up(ended, failures)
    elif failures and failures[0].kind == "pipeline":
        warn(f"To run the steps that did not succeed: ontick rerun {failures[0].run_id} --failed")
    return int(bool(failures))


def _is_held(run: RunStatus) -> bool:
    """Whether it waits for something other than its turn."""
    return run.wait_reason not in (None, "overlap", "upstream")


def _show_step(args: Namespace, step: RunStatus, *, only_failures: bool) -> None:
    if step.status not in ENDED:
        if _is_held(step):
            warn(f"  Step {step.job_id} is {step.status}{_after_colon(step)}")
    elif args.json or not only_failures or step.status == "failed":
        _show_end(args, step, f"  Step {step.job_id}")


def _show_end(args: Namespace, run: RunStatus, name: str) -> None:
    if args.json:
        print_json(run, indent=False)
    else:
        took = "" if run.duration_seconds is None else f" in {duration(run.duration_seconds)}"
        # A step keeps to one line. The pipeline's own line has the whole error.
        whole_error = run.error and run.trigger != "step"
        say(f"{name} {run.status}{took}{f': {run.error}' if whole_error else _after_colon(run)}")
        is_step = run.trigger == "step"
        shown = ("output",) if is_step else ("params", "output")
        for line in values(msgspec.structs.asdict(run), shown):
            say(f"    {line}" if is_step else f"  {line}")


def _sum_up(ended: list[RunStatus], failures: list[RunStatus]) -> None:
    counts = Counter(run.status for run in ended)
    outcomes = ", ".join(f"{number:,} {status}" for status, number in counts.most_common())
    warn(f"The backfill made {counted(len(ended), 'run')}: {outcomes}.")
    for run in sorted(failures, key=lambda run: run.run_date)[:_MOST_FAILURES_LISTED]:
        flag = " --failed" if run.kind == "pipeline" else ""
        date = run_dates(run.timezone, run.run_date)
        warn(f"  {date} {run.status}: ontick rerun {run.run_id}{flag}")
    if len(failures) > _MOST_FAILURES_LISTED:
        warn(f"  … `ontick runs {ended[0].job_id} --status failed` lists them all")


def _after_colon(run: RunStatus) -> str:
    text = detail(msgspec.structs.asdict(run))
    return f": {text}" if text else "."
