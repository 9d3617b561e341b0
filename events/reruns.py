"""The `job.run` commands that repeat a run, made from its record or its row in the `runs` view."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

Record = Mapping[str, Any]
_KEPT = ("job_id", "full_refresh", "run_date", "run_date_end", "historical", "params")


def rerun_command(run: Record) -> dict[str, Any]:
    # A run that never started has no inputs on record, and its rerun takes the latest.
    inputs = (run["inputs"] or {}) if run["started_at"] else None
    kept = {name: run[name] for name in _KEPT}
    kept["timezone"] = run.get("timezone") or "UTC"
    # Only a row says that a pipeline's run was limited to some of its steps.
    if steps := run.get("steps"):
        kept["steps"] = steps
    return {"type": "job.run", "rerun_of": run["run_id"], **kept, "inputs": inputs}


def finish_command(run: Record, steps: Sequence[Record]) -> dict[str, Any]:
    """Repeats the steps that are not done.

    A run with no steps is not a pipeline's, or ended before it started. It is repeated whole.
    """
    return steps_command(run, steps, {step["job_id"] for step in steps if not is_done(step)})


def steps_command(run: Record, steps: Sequence[Record], again: Collection[str]) -> dict[str, Any]:
    """Repeats the steps named in `again`, and hands them the outputs of the run's other steps."""
    command = rerun_command(run)
    if left := [step for step in steps if step["job_id"] in again]:
        awaited = {job_id for step in left for job_id in step["waits_for"] or ()}
        command["steps"] = [step["job_id"] for step in left]
        command["inputs"] |= {
            step["job_id"]: step["output"]
            for step in steps
            if step["job_id"] in awaited and step["output"] is not None
        }
    return command


def is_done(run: Record) -> bool:
    """A run that was skipped as a duplicate has had its work done by another."""
    return run["status"] == "succeeded" or run["duplicate_of"] is not None
