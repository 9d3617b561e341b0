"""Puts an answer together."""

from contextlib import nullcontext
from datetime import UTC, datetime

from ...events.schedule import fault_of
from ...events.times import INSTANT
from ...events.zones import midnight_before, placed
from ...infra.postgres import Connection
from ..reads import Row
from . import obstacles, pipelines, run_words, upstream
from .answer import Explanation
from .facts import JobFacts, gather
from .obstacles import Obstacle
from .outcomes import Diagnosis, outcome_of, outcome_of_run, skip_clause
from .outlook import outlook, present_troubles
from .timeline import JobChange, JobTimeline, schedule_aspect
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
    """Explains a job's occurrence or, if no job has ever had the id `job_id`, the run that has it.

    It always answers: an unknown id has the cause `no_such_job`. `now` stands in for the
    database's clock, for a record made in virtual time. An `at` that was written with no offset
    is in the job's zone.
    """
    # One snapshot: otherwise a run could be made between looking for it and seeing the last tick.
    snapshot = connection.transaction(isolation="repeatable_read", readonly=True)
    async with nullcontext() if connection.is_in_transaction() else snapshot:
        facts = await gather(connection, org, job_id, now)
        calendar = facts.timeline.last.calendar if facts.timeline.changes else None
        zone = calendar.timezone if calendar else None
        at = placed(at, zone).astimezone(UTC) if at else facts.now
        if facts.timeline.changes:
            diagnosis = await _about_job(facts, min(max(at, _EARLIEST), _LATEST))
        elif run := await facts.run(job_id):
            facts = await gather(connection, org, run["job_id"], now)
            diagnosis = await outcome_of_run(facts, run)
            _add_notes(diagnosis, present_troubles(facts))
        else:
            diagnosis = await _no_such_job(facts)
        if facts.status["sees_refused_rows"] and (refused := await facts.of_job("refused_row")):
            diagnosis.details.append(
                "This may be incomplete: PostgreSQL refused a row about the job "
                f"({quoted(refused['error'])}). See the view `refused_rows`."
            )
        following, next_run_at = await outlook(facts)
    return Explanation(
        org=org,
        job_id=facts.job_id,
        at=at,
        occurrence=diagnosis.occurrence,
        cause=diagnosis.cause,
        run_id=diagnosis.run_id,
        summary=diagnosis.summary,
        details=diagnosis.details,
        next=following,
        next_run_at=next_run_at,
    )


async def _about_job(facts: JobFacts, at: datetime) -> Diagnosis:
    timeline = facts.timeline
    state = timeline.at(at) or timeline.changes[0]
    last_run = await facts.of_job("last_run", at)
    if due := state.occurrence(at):
        diagnosis = await outcome_of(facts, state, due, at)
    else:
        diagnosis = _unscheduled(facts, state, at)
    if state.calendar and not state.deleted:
        diagnosis = _with_dropped(facts, state, diagnosis, at)
    awaited = await upstream.awaited(facts) if at >= facts.now else None
    if diagnosis.cause == "blank" and last_run and _is_what_matters(last_run, awaited):
        diagnosis = await outcome_of_run(facts, last_run)
    if awaited and diagnosis.cause == "blank":
        diagnosis = awaited
    elif awaited:
        diagnosis.details += [awaited.summary, *awaited.details]
    diagnosis.details += await _other_activity(facts, diagnosis, last_run, at)
    then = timeline.at(diagnosis.occurrence or at) or state
    notes = [*_changes_since(timeline, then), *present_troubles(facts)]
    if not (last_run or due) and facts.has_expired(timeline.changes[0].at):
        notes.append(obstacles.history_expired(facts))
    _add_notes(diagnosis, notes)
    return diagnosis


def _with_dropped(facts: JobFacts, state: JobChange, last: Diagnosis, at: datetime) -> Diagnosis:
    """Tells of a time since the last occurrence that the calendar has dropped, if there is one."""
    until, zone = at, state.calendar.timezone if state.calendar else None
    # Someone who gives a bare date means that day, and not only its first instant.
    if at == midnight_before(at, zone) and last.occurrence != at:
        until = midnight_before(at, zone, days_later=1) - INSTANT
    schedules = filter(None, map(state.schedule, (False, True)))
    dropped = max(filter(None, (each.dropped(until) for each in schedules)), default=None)
    if dropped is None or (last.occurrence and last.occurrence >= dropped[0]):
        return last
    time, reason = dropped
    summary = f"Nothing {'is' if time > facts.now else 'was'} due at {when(time)}: {reason}."
    # Someone who gives no time most wants to know that the last occurrence is in trouble.
    if at == facts.now and last.run_id and last.cause not in ("succeeded", "covered"):
        last.details.append(summary)
        return last
    was_real = last.occurrence and last.cause not in ("not_created", "cron_changed")
    return Diagnosis("calendar", summary, details=[last.summary] if was_real else [])


def _is_what_matters(run: Row, awaited: Diagnosis | None) -> bool:
    """Whether the last run of a job with no schedule is what the asker wants to know about."""
    if run["trigger"] == "step":
        return True
    return bool(run["finished_at"] is None if awaited else run["kind"] == "pipeline")


def _add_notes(diagnosis: Diagnosis, notes: list[Obstacle]) -> None:
    for note in notes:
        # The first letter is left out, because it is a capital where the note began a sentence.
        if note.text[1:] not in _text(diagnosis):
            diagnosis.details.append(sentence(note.text))


def _changes_since(timeline: JobTimeline, then: JobChange) -> list[Obstacle]:
    """Later changes of schedule, without which the time of an old occurrence would be puzzling."""
    ends = {full: timeline.end_of(then, schedule_aspect(full)) for full in (False, True)}
    if gone := next((each for each in (then, *ends.values()) if each and each.deleted), None):
        return [obstacles.deleted(gone)]
    return [obstacles.new_schedule(timeline, end, full) for full, end in ends.items() if end]


def _unscheduled(facts: JobFacts, state: JobChange, at: datetime) -> Diagnosis:
    if state.at > at or state.deleted:
        gone = obstacles.deleted(state) if state.deleted else None
        cause, text = gone or obstacles.new_schedule(facts.timeline, state, False)
        return Diagnosis(cause, f"Nothing was due at {when(at)}: {text}.")
    has = "has" if state.cron == facts.timeline.last.cron and facts.job else "had"
    for field, expression in (("cron", state.cron), ("full_cron", state.full_cron)):
        if error := fault_of(expression, state.calendar):
            return Diagnosis(
                "invalid_cron",
                f"The job {has} an invalid schedule, which never fires: its {field}, "
                f"{quoted(expression)}, was imported as it stood.",
                details=[f"The fault: {error}."],
            )
    return Diagnosis("blank", f"The job {has} no schedule: its cron is blank.")


async def _other_activity(
    facts: JobFacts, diagnosis: Diagnosis, run: Row | None, at: datetime
) -> list[str]:
    """The job's last run and last skipped trigger up to `at`, unless the diagnosis covers them."""
    skip = await facts.of_job("skipped_trigger", at)
    lines = []
    if run and not any(f"{run['run_id']}{mark}" in _text(diagnosis) for mark in " ,."):
        newer = diagnosis.occurrence is None or run["created_at"] >= diagnosis.occurrence
        if newer or diagnosis.cause == "cron_changed":
            by_then = "" if at >= facts.now else " by then"
            name, outcome = run_words.name(run), run_words.outcome(run)
            lines.append(f"Its last run{by_then}, the {name}, {outcome}.")
            lines += await pipelines.details(facts, run)
    if skip and skip["at"] >= (diagnosis.occurrence or (run or {}).get("created_at") or skip["at"]):
        trigger = f"The trigger from run {skip['parent_run_id']}, at {when(skip['at'])},"
        lines.append(f"{trigger} {skip_clause(skip)[1]}.")
    return lines


def _text(diagnosis: Diagnosis) -> str:
    return " ".join([diagnosis.summary, *diagnosis.details])


async def _no_such_job(facts: JobFacts) -> Diagnosis:
    summary = f"There is no job {quoted(facts.job_id)} in org {facts.org}, and none on record."
    diagnosis = Diagnosis("no_such_job", summary)
    if put := await facts.of_job("rejected_put"):
        diagnosis.details.append(
            f"{put['actor']} tried to create it at {when(put['at'])}, and was refused: "
            f"{quoted(put['message'])}."
        )
    if facts.status["history_since"]:
        diagnosis.details.append(sentence(obstacles.history_expired(facts).text))
    if facts.behind:
        diagnosis.details.append(sentence(obstacles.projections_behind(facts).text))
    return diagnosis
