"""What became of an occurrence: its run, the record of why it has none, or what held it up."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from ..reads import Row
from . import obstacles, run_words, runs
from .answer import Cause
from .facts import JobFacts
from .obstacles import Obstacle
from .timeline import JobChange, Occurrence, schedule_aspect
from .words import quoted, sentence, span, when

_LOOK_BACK = timedelta(minutes=2)
# How long an occurrence may take to reach the projections before something is amiss.
_USUAL_DELAY = timedelta(seconds=10)
_AFTER_A_GAP = {
    "once": "only the latest occurrence of such a gap runs",
    "skip": "an occurrence more than two minutes late does not run",
    "all": "only the latest 1,000 occurrences of such a gap run",
}


@dataclass
class Diagnosis:
    """The part of an answer that is about the past."""

    cause: Cause
    summary: str
    occurrence: datetime | None = None
    run_id: str | None = None
    details: list[str] = field(default_factory=list)


async def outcome_of(facts: JobFacts, state: JobChange, due: Occurrence, at: datetime) -> Diagnosis:
    """`state` is how the job stood at `at`, and `due` its last occurrence by those schedules."""
    # The search runs up to `at`, because an expression since replaced may have fired after `due`.
    if run := await facts.of_job("scheduled_run", due.at, at):
        return await _ran(facts, run)
    subject = _subject(due.at, due.schedules[0])
    for full in due.schedules:
        if skip := await facts.of_job("skip", due.at, full):
            return await _skipped(facts, _subject(due.at, full), due.at, skip)
        if passed := await facts.of_job("passed", due.at, full):
            return await _passed(facts, _subject(due.at, full), due.at, passed)
    if facts.has_expired(due.at) and _schedule_existed(facts, state, due):
        summary = f"{subject} is no longer on record: {obstacles.history_expired(facts).text}."
        return Diagnosis("history_expired", summary, due.at)
    obstacle, *others = await _unrecorded(facts, state, due)
    verb = {
        "upcoming": "is still to come",
        "due": "is due",
        "scheduler_down": "has not run yet",
        "projections_behind": "is not in the record yet",
    }.get(obstacle.cause, "will not run" if facts.due_at(due.at) > facts.now else "did not run")
    joint = ":" if obstacle.cause in ("upcoming", "due") else ", because"
    details = [sentence(each.text) for each in others]
    return Diagnosis(
        obstacle.cause, f"{subject} {verb}{joint} {obstacle.text}.", due.at, None, details
    )


def _schedule_existed(facts: JobFacts, state: JobChange, due: Occurrence) -> bool:
    starts = [facts.timeline.start_of(state, schedule_aspect(full)).at for full in due.schedules]
    return due.at >= min(starts) - _LOOK_BACK


def _subject(at: datetime, full: bool) -> str:
    return f"The {'full ' if full else ''}occurrence of {when(at)}"


async def outcome_of_run(facts: JobFacts, run: Row) -> Diagnosis:
    if run["trigger"] == "schedule":
        return await _ran(facts, run)
    summary = f"The {run_words.name(run)} of {run['job_id']} {run_words.outcome(run)}."
    run_id = run["duplicate_of"] or run["run_id"]
    return Diagnosis(run_words.cause_of(run), summary, None, run_id, await runs.details(facts, run))


async def _ran(facts: JobFacts, run: Row) -> Diagnosis:
    due, details = run["scheduled_for"], await runs.details(facts, run)
    delayed = run["due_at"] or due
    late = run["created_at"] - delayed
    if late > _USUAL_DELAY and (obstacle := await obstacles.at_the_time(facts, delayed)):
        details.insert(0, f"The run was made {span(late)} late, because {obstacle.text}.")
    if delayed > due:
        details.insert(0, f"Jitter delayed it by {span(delayed - due)}.")
    subject = _subject(due, run["full_refresh"])
    summary = f"{subject} became run {run['run_id']}, which {run_words.outcome(run)}."
    return Diagnosis(
        run_words.cause_of(run), summary, due, run["duplicate_of"] or run["run_id"], details
    )


def skip_clause(skip: Row) -> tuple[Cause, str]:
    """What follows the name of an occurrence or trigger that fired and made no run."""
    match skip["reason"]:
        case "coalesced":
            into = f"was coalesced into run {skip['run_id']}"
            return "coalesced", f"{into}, which was still waiting and does the same work"
        case "overlap":
            return "skipped", (
                f"was skipped, because run {skip['run_id']} had not finished and the job has "
                "`overlap: skip`"
            )
        case "run_limit":
            return "skipped", (
                "was skipped, because the org had reached its `max_unfinished_runs` and the job "
                "already had a run waiting"
            )
        case "invalid_definition":
            return "invalid_definition", "was skipped, because the job's definition was invalid"
    return "skipped", "was skipped, because the job already had 2,000 runs waiting"


async def _skipped(facts: JobFacts, subject: str, due: datetime, skip: Row) -> Diagnosis:
    if skip["reason"] == "missed":
        return await _missed(facts, subject, due, skip)
    cause, clause = skip_clause(skip)
    details = await runs.other_run(facts, skip["run_id"])
    if cause == "invalid_definition" and (error := await _validation_error(facts, skip["at"])):
        details.append(f"The error was {quoted(error)}.")
    return Diagnosis(cause, f"{subject} {clause}.", due, skip["run_id"], details)


async def _validation_error(facts: JobFacts, at: datetime) -> str | None:
    put = await facts.of_job("last_put", at)
    return (put or {}).get("validation_error") or (facts.job or {}).get("validation_error")


async def _missed(facts: JobFacts, subject: str, due: datetime, skip: Row) -> Diagnosis:
    obstacle = await obstacles.at_the_time(facts, facts.due_at(due))
    reason = obstacle.text if obstacle else f"it could not be fired until {when(skip['at'])}"
    details = []
    if skip["since"] != skip["scheduled_for"]:
        details.append(
            f"So was every occurrence from {when(skip['since'])} to {when(skip['scheduled_for'])}."
        )
    if facts.job:
        policy = facts.job["missed"]
        details.append(f"The job has `missed: {policy}`, so {_AFTER_A_GAP[policy]}.")
    return Diagnosis("missed", f"{subject} was missed, because {reason}.", due, None, details)


async def _passed(facts: JobFacts, subject: str, due: datetime, passed: Row) -> Diagnosis:
    run_id, at = passed["run_id"], when(passed["at"])
    obstacle = await obstacles.at_the_time(facts, facts.due_at(due))
    cause: Cause = "passed_over"
    match passed["cause"]:
        case "covered":
            cause = "covered"
            clause = f"was covered by run {run_id}, which started no earlier and did the same work"
        case "full_run" if run_id:
            cause, clause = "coalesced", f"was coalesced into the full run {run_id}"
        case "full_run":
            cause, clause = (
                "skipped",
                f"was skipped at {at}, with the full occurrence that it joined",
            )
        case "initial_run":
            clause = f"was passed over, because the job's initial run, {run_id}, stands for it"
        case "no_catch_up":
            clause = f"was passed over when the job was resumed without catching up, at {at}"
        case _:
            clause = f"was passed over at {at}, when the job went live and looked back two minutes"
    details = [sentence(obstacle.text)] if obstacle else []
    details += await runs.other_run(facts, run_id)
    return Diagnosis(cause, f"{subject} {clause}.", due, run_id, details)


async def _unrecorded(facts: JobFacts, state: JobChange, due: Occurrence) -> list[Obstacle]:
    """The scheduler has written nothing about the occurrence. The first obstacle is the cause."""
    timeline = facts.timeline
    # Of two schedules that name this instant, the older one made it an occurrence.
    starts = {full: timeline.start_of(state, schedule_aspect(full)) for full in due.schedules}
    full, start = min(starts.items(), key=lambda each: each[1].index)
    if due.at < start.at and not _looked_back_to(facts, start, due.at):
        return [obstacles.new_schedule(timeline, start, full)]
    since = max(facts.due_at(due.at), start.at)
    then = timeline.at(since) or start
    held = await obstacles.at_the_time(facts, since)
    if held and held.cause != "scheduler_down":
        return [held]
    # It was live and due, so something came between the occurrence and the tick for it.
    earlier = [held] if held else []
    if end := timeline.end_of(then, schedule_aspect(full)):
        gone = obstacles.deleted(end) if end.deleted else None
        return [_before_the_tick(gone or obstacles.new_schedule(timeline, end, full)), *earlier]
    if paused := obstacles.not_live(timeline, timeline.last):
        return [_before_the_tick(paused), *earlier]
    if quarantine := facts.quarantine:
        return [obstacles.quarantined(quarantine), *earlier]
    return [_undecided(facts, due.at, max(since, timeline.last.at)), *earlier]


def _looked_back_to(facts: JobFacts, start: JobChange, due: datetime) -> bool:
    """Whether a new schedule is about to fire for an occurrence just before it began."""
    latest, ticked = start.occurrence(start.at), facts.status["last_tick_at"]
    if ticked is not None and ticked > start.at:
        return False
    return start.live and latest is not None and start.at - _LOOK_BACK <= latest.at == due


def _before_the_tick(obstacle: Obstacle) -> Obstacle:
    return obstacle._replace(text=f"{obstacle.text}, before the scheduler had got to it")


def _undecided(facts: JobFacts, due: datetime, since: datetime) -> Obstacle:
    ticked = facts.status["last_tick_at"]
    if (delayed := facts.due_at(due)) > max(due, facts.now):
        return Obstacle("upcoming", f"jitter delays it until {when(delayed)}")
    if due > facts.now:
        return Obstacle("upcoming", f"it is {span(due - facts.now)} from now")
    if facts.behind:
        return obstacles.projections_behind(facts)
    if facts.now - since <= _USUAL_DELAY:
        return Obstacle("due", "the scheduler's decision should be on record within moments")
    if ticked is None or ticked < since or facts.scheduler_silent:
        return obstacles.scheduler_down(facts)
    return Obstacle("due", "the scheduler is still working through the jobs that came due with it")
