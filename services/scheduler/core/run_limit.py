"""An org's limit on unfinished runs, which bounds the memory that it takes from its neighbours.

What a user asks for is refused at the limit. Nobody is there to hear a refusal of the rest, so it
is slowed instead: each job may still have one run waiting, and pipelines start one at a time.
"""

from ....events.intake import Rejection
from .agenda import Wait
from .state import Backlog, Org

WAIT = Wait("run_limit", "Limit of unfinished runs reached")


def is_reached(org: Org) -> bool:
    most = org.facts.settings.max_unfinished_runs
    return most is not None and len(org.runs) >= most


def check_room(org: Org, more: int) -> None:
    most = org.facts.settings.max_unfinished_runs
    if most is not None and len(org.runs) + more > most:
        message = (
            f"the org {org.id!r} is limited to {most:,} waiting or running runs. It has "
            f"{len(org.runs):,}, and this would add {more:,}: wait for some to end, cancel some, "
            "or raise the setting max_unfinished_runs"
        )
        raise Rejection("conflict", message)


def skips(org: Org, backlog: Backlog) -> bool:
    """Whether an occurrence or a trigger makes no run.

    Only a job's own scheduled and triggered runs count against it, so that an org that is full of
    backfills keeps its schedules.
    """
    return is_reached(org) and any(
        run.record.status in ("pending", "queued") for run in backlog.unattended.values()
    )


def holds_pipelines(org: Org) -> bool:
    """One may always start, or an org that is full of waiting pipelines would never move again."""
    return bool(org.plans) and is_reached(org)
