"""Puts an answer together."""

from contextlib import nullcontext
from datetime import UTC, datetime

from ...events.cron import CronError, parse
from ...infra.postgres import Connection
from . import obstacles, runs
from .answer import Explanation
from .facts import Facts, gather
from .obstacles import Obstacle
from .outcomes import Outcome, outcome_of, skip_clause
from .outlook import outlook, present_troubles
from .timeline import Change, Timeline, expression_of
from .words import quoted, sentence, when

# Within the years that cron can search.
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(8000, 1, 1, tzinfo=UTC)


async def explain(
    connection: Connection,
    org: str,
    job_id: str,
    at: datetime | None = None,
    *,
    now: datetime | None = None,
) -> Explanation:
    """Always answers: an id that never existed has the cause `no_such_job`.

    `now` stands in for the database's clock, for a record made in virtual time.
    """
    # One snapshot: otherwise a run could be made between looking for it and seeing the last tick.
    snapshot = connection.transaction(isolation="repeatable_read", readonly=True)
    async with nullcontext() if connection.is_in_transaction() else snapshot:
        facts = await gather(connection, org, job_id, now)
        at = at.astimezone(UTC) if at else facts.now
        if facts.timeline.changes:
            outcome = await _outcome(facts, min(max(at, _EARLIEST), _LATEST))
            following, next_run_at = outlook(facts)
        else:
            outcome = await _no_such_job(facts)
            following, next_run_at = "`ontick apply FILE` creates a job.", None
    return Explanation(
        org=org,
        job_id=job_id,
        at=at,
        occurrence=outcome.occurrence,
        cause=outcome.cause,
        run_id=outcome.run_id,
        summary=outcome.summary,
        details=outcome.details,
        next=following,
        next_run_at=next_run_at,
    )


async def _outcome(facts: Facts, at: datetime) -> Outcome:
    timeline = facts.timeline
    state = timeline.at(at) or timeline.changes[0]
    if due := state.occurrence(at):
        outcome = await outcome_of(facts, state, due, at)
    else:
        outcome = _unscheduled(facts, state, at)
    outcome.details += await _other_activity(facts, outcome, at)
    then = timeline.at(outcome.occurrence or at) or state
    notes = [*_changes_since(timeline, then), *present_troubles(facts)]
    for note in notes:
        if not any(note.text[1:] in line for line in (outcome.summary, *outcome.details)):
            outcome.details.append(sentence(note.text))
    return outcome


def _changes_since(timeline: Timeline, then: Change) -> list[Obstacle]:
    """What has replaced the schedule of that time, lest the occurrence's time be a surprise."""
    ends = {full: timeline.end_of(then, expression_of(full)) for full in (False, True)}
    if gone := next((each for each in (then, *ends.values()) if each and each.deleted), None):
        return [obstacles.deleted(gone)]
    return [obstacles.new_schedule(timeline, end, full) for full, end in ends.items() if end]


def _unscheduled(facts: Facts, state: Change, at: datetime) -> Outcome:
    if state.at > at or state.deleted:
        gone = obstacles.deleted(state) if state.deleted else None
        cause, text = gone or obstacles.new_schedule(facts.timeline, state, False)
        return Outcome(cause, f"Nothing was due at {when(at)}: {text}.")
    has = "has" if state.cron == facts.timeline.last.cron and facts.job else "had"
    for field, expression in (("cron", state.cron), ("full_cron", state.full_cron)):
        try:
            if expression:
                parse(expression)
        except CronError as error:
            return Outcome(
                "invalid_cron",
                f"The job {has} an invalid schedule, which never fires: its {field}, "
                f"{quoted(expression)}, was imported as it stood.",
                details=[f"The fault: {error}."],
            )
    return Outcome("blank", f"The job {has} no schedule: its cron is blank.")


async def _other_activity(facts: Facts, outcome: Outcome, at: datetime) -> list[str]:
    """The job's last run and last skipped trigger up to `at`, where they add to the story."""
    run = await facts.of_job("last_run", at)
    skip = await facts.of_job("skipped_trigger", at)
    lines = []
    if run and not any(f"{run['run_id']}{mark}" in _text(outcome) for mark in " ,."):
        newer = outcome.occurrence is None or run["created_at"] >= outcome.occurrence
        if newer or outcome.cause == "cron_changed":
            by_then = "" if at >= facts.now else " by then"
            lines.append(f"Its last run{by_then}, the {runs.name(run)}, {runs.outcome(run)}.")
    if skip and skip["at"] >= (outcome.occurrence or (run or {}).get("created_at") or skip["at"]):
        trigger = f"The trigger from run {skip['parent_run_id']}, at {when(skip['at'])},"
        lines.append(f"{trigger} {skip_clause(skip)[1]}.")
    return lines


def _text(outcome: Outcome) -> str:
    return " ".join([outcome.summary, *outcome.details])


async def _no_such_job(facts: Facts) -> Outcome:
    summary = f"There is no job {quoted(facts.job_id)} in org {facts.org}, and none on record."
    outcome = Outcome("no_such_job", summary)
    if put := await facts.of_job("rejected_put"):
        outcome.details.append(
            f"{put['actor']} tried to create it at {when(put['at'])}, and was refused: "
            f"{quoted(put['message'])}."
        )
    if facts.behind:
        outcome.details.append(sentence(obstacles.projections_behind(facts).text))
    return outcome
