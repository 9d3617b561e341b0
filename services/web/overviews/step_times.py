"""Where the time of a pipeline's run went: when each step waited and worked, and which mattered."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from ....events.records import ENDED, STARTED, Status
from ....events.reruns import is_done
from ....infra.postgres import Connection
from ....projections.reads import Row, fetch

_STEPS = """
SELECT r.job_id, r.run_id, r.status, coalesce(r.label, 'Skipped') AS label, r.duplicate_of,
    r.waits_for, r.started_at, r.finished_at, t.*
FROM ontick.runs r, LATERAL (
    SELECT array_agg(status ORDER BY seq) AS statuses, array_agg(at ORDER BY seq) AS times
    FROM ontick.run_transitions WHERE run_id = r.run_id
) t
WHERE r.org = $1 AND r.pipeline_run_id = $2 ORDER BY r.ordinal
"""


class Spell(Struct, gc=False):
    # A step is `waiting` when the steps before it are done and something else holds it.
    state: Literal["waiting", "working"]
    since: datetime
    until: datetime


class TimedStep(Struct):
    job_id: str
    run_id: str
    status: Status
    label: str
    # It succeeded, or another run had done its work.
    done: bool
    finished_at: datetime | None
    waits_for: list[str]
    spells: list[Spell]
    # It is on the critical path: the chain of steps that decided how long the run took.
    critical: bool = False

    def seconds(self, state: str) -> float:
        spells = (each for each in self.spells if each.state == state)
        return sum((each.until - each.since).total_seconds() for each in spells)


class StepTimes(Struct):
    since: datetime
    # When the run ended, or else the present.
    until: datetime
    # In the order of the plan.
    steps: list[TimedStep]


async def step_times(connection: Connection, run: Row) -> StepTimes:
    rows = await fetch(connection, _STEPS, run["org"], run["run_id"])
    return time_steps(run, rows, datetime.now(UTC))


def time_steps(run: Row, rows: list[Row], now: datetime) -> StepTimes:
    since = run["started_at"] or run["created_at"]
    # This machine's clock may be behind the broker's, which stamped the steps.
    until = run["finished_at"] or max([now, since, *(row["times"][-1] for row in rows)])
    ends = {row["job_id"]: row["finished_at"] or until for row in rows}
    steps = {}
    for row in rows:
        ready_at = max((ends[job_id] for job_id in row["waits_for"]), default=since)
        spells = _spells(row, ready_at, until)
        state = (row["status"], row["label"], is_done(row), row["finished_at"])
        step = TimedStep(row["job_id"], row["run_id"], *state, row["waits_for"], spells)
        steps[step.job_id] = step
    _mark_critical_path(steps, ends)
    return StepTimes(since, until, list(steps.values()))


def _spells(row: Row, ready_at: datetime, now: datetime) -> list[Spell]:
    spells: list[Spell] = []
    times = list(row["times"])
    if row["started_at"]:
        # A run that a worker held in reserve started before the scheduler recorded it.
        last_start = max(n for n, status in enumerate(row["statuses"]) if status == "running")
        times[last_start] = max(row["started_at"], times[last_start - 1])
    for status, since, until in zip(row["statuses"], times, [*times[1:], now], strict=True):
        if status in STARTED:
            # A report that waits for a delivery slot has started, but does no work meanwhile.
            spell = Spell("waiting" if status == "delivery_queued" else "working", since, until)
        elif status not in ENDED and until > ready_at:
            spell = Spell("waiting", max(since, ready_at), until)
        else:
            continue
        if spells and spells[-1].state == spell.state:
            spells[-1].until = until
        else:
            spells.append(spell)
    return spells


def _mark_critical_path(steps: dict[str, TimedStep], ends: dict[str, datetime]) -> None:
    """Goes back from the step that ended last, each time to the step that held it up longest."""
    candidates = list(steps.values())
    while timed := [step for step in candidates if step.spells]:
        # Of steps that are still going, the one that has been at it longest is the best guess.
        last = min(timed, key=lambda step: (-ends[step.job_id].timestamp(), step.spells[0].since))
        last.critical = True
        candidates = [steps[job_id] for job_id in last.waits_for]
