"""Checks one item by itself, as the scheduler will."""

from collections.abc import Iterator
from typing import Any

from ...events import cron, intake
from ...events.commands import PutJob, PutQuery
from ...events.fields import ID
from ...events.mistakes import did_you_mean
from ..client.writer import encode
from .items import Diagnostic, Item
from .sql_files import FILE_FIELDS


def validate(item: Item) -> Iterator[Diagnostic]:
    """Yields the item's mistakes. If its form is right, sets `item.job` or `item.query`."""
    body = item.command
    try:
        # With room for the longest actor, since the size limit counts it.
        record = encode(body | {"v": 1, "command_id": "0" * 24, "actor": "a" * 256})
    except intake.Rejection as rejection:
        yield item.diagnostic((), rejection.message)
        return
    if b"\\u0000" in record.replace(b"\\\\", b""):
        yield item.diagnostic((), "cannot hold the NUL character (\\u0000)")
    is_job = item.noun == "job" and isinstance(item.body, dict)
    if is_job and "steps" in item.body:
        body["job"] = item.body | {"steps": _with_ids_for_selectors(item.body["steps"])}
    command = intake.validate(body)
    if isinstance(command, list):
        for path, reason in command:
            path = path[1:] if path[:1] == (item.noun,) else path
            # The commands have no such fields, so their own hints cannot name them.
            if reason.startswith("unknown field") and (
                hint := did_you_mean(str(path[0]), FILE_FIELDS)
            ):
                reason = f"unknown field{hint}"
            yield item.diagnostic(path, reason)
    elif isinstance(command, PutJob):
        item.job = command.job
    elif isinstance(command, PutQuery):
        item.query = command.query
    if is_job and not getattr(command, "legacy", item.legacy):
        yield from _check_crons(item)


def listed_steps(pipeline: Item) -> list[str]:
    """A valid pipeline's steps as they were written, selectors included."""
    steps = pipeline.body["steps"]
    return [steps] if isinstance(steps, str) else steps


def _is_selector(step: Any) -> bool:
    """Whether a step stands for several jobs, as `+mail` and `stg_*` do."""
    return (
        isinstance(step, str)
        and (step.startswith("+") or "*" in step)
        and ID.fullmatch(step.removeprefix("+").replace("*", "_")) is not None
    )


def _with_ids_for_selectors(steps: Any) -> Any:
    """Selectors are expanded once every job is known. Until then an id stands in for each."""
    listed = [steps] if isinstance(steps, str) else steps
    if not isinstance(listed, list):
        return steps
    return [f"selector.{n}" if _is_selector(step) else step for n, step in enumerate(listed)]


def _check_crons(item: Item) -> Iterator[Diagnostic]:
    for field in ("cron", "full_cron"):
        text = item.body.get(field)
        if isinstance(text, str) and text.strip():
            try:
                cron.parse(text.strip())
            except cron.CronError as error:
                yield item.diagnostic((field,), str(error))
