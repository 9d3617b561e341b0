"""What kept a job from firing: its own state, or trouble in the scheduler or the projector."""

from datetime import datetime
from typing import NamedTuple

from ...events.schedule_words import cron_words
from ..reads import Row
from .answer import Cause
from .facts import JobFacts
from .timeline import JobChange, JobTimeline
from .words import cron, quoted, when


class Obstacle(NamedTuple):
    cause: Cause
    # A clause, such as "the job was paused by ana at …".
    text: str


async def at_the_time(facts: JobFacts, at: datetime) -> Obstacle | None:
    state = facts.timeline.at(at)
    if state and (obstacle := not_live(facts.timeline, state)):
        return obstacle
    if quarantine := facts.quarantine_at(at):
        return quarantined(quarantine)
    if outage := await facts.find("outage", at):
        down = f"the scheduler was down from {when(outage['since'])} to {when(outage['until'])}"
        return Obstacle("scheduler_down", down)
    return None


def not_live(timeline: JobTimeline, state: JobChange) -> Obstacle | None:
    """Why the job was not live in that state, with who made it so, and who undid that."""
    if state.deleted:
        return deleted(state)
    if not state.active:
        start = timeline.start_of(state, lambda each: each.active)
        end = timeline.end_of(state, lambda each: each.active)
        how = "paused" if timeline.before(start) else "created paused"
        return Obstacle("paused", f"the job was {how} {_by(start)}{_undone(end, 'resumed')}")
    if state.draft:
        start = timeline.start_of(state, lambda each: each.draft)
        end = timeline.end_of(state, lambda each: each.draft)
        how = "turned back into a draft" if timeline.before(start) else "saved as a draft"
        return Obstacle("draft", f"the model was {how} {_by(start)}{_undone(end, 'published')}")
    return None


def deleted(change: JobChange) -> Obstacle:
    return Obstacle("deleted", f"the job was deleted {_by(change)}")


def new_schedule(timeline: JobTimeline, change: JobChange, full: bool) -> Obstacle:
    """`change` created the job, or gave it this expression or calendar."""
    before = timeline.before(change)
    if before is None:
        again = " again" if change.index else ""
        return Obstacle("not_created", f"the job was not created{again} until {_when_by(change)}")
    field, old, new = (
        "full_cron" if full else "cron",
        before.expression(full),
        change.expression(full),
    )
    if old == new:
        field = "calendar"
        old, new = cron_words(old, before.calendar), cron_words(new, change.calendar)
    text = f"its {field} was changed from {cron(old)} to {cron(new)} {_by(change)}"
    return Obstacle("cron_changed", text)


def quarantined(quarantine: Row) -> Obstacle:
    whom = "job" if quarantine["job_id"] else "org"
    until = f" until {when(quarantine['lifted_at'])}" if quarantine["lifted_at"] else ""
    return Obstacle(
        "quarantined",
        f"the {whom} was quarantined from {when(quarantine['imposed_at'])}{until}, after an error "
        f"in the scheduler ({quoted(quarantine['error'])})",
    )


def projections_behind(facts: JobFacts) -> Obstacle:
    status = facts.status
    if status["checked_at"] is None:
        text = "no projector has written to this database yet (`ontick serve projector`)"
    elif status["unattended"]:
        text = (
            f"no projector has looked at the events since {when(status['checked_at'])} "
            "(is `ontick serve projector` running, and can it reach Kafka?)"
        )
    else:
        reached = f", and has got to {when(status['log_time'])}" if status["log_time"] else ""
        text = f"the projector is catching up{reached}"
    return Obstacle("projections_behind", f"the projections are behind: {text}")


def history_expired(facts: JobFacts) -> Obstacle:
    since = when(facts.status["history_since"])
    text = (
        f"the database has dropped its history from before {since} "
        "(`ontick rebuild` with a larger `history_days` brings it back)"
    )
    return Obstacle("history_expired", text)


def scheduler_down(facts: JobFacts) -> Obstacle:
    ticked = facts.status["last_tick_at"]
    last = f"its last recorded tick was at {when(ticked)}" if ticked else "it has never ticked"
    text = f"the scheduler seems to be down: {last} (is `ontick serve scheduler` running?)"
    return Obstacle("scheduler_down", text)


def _undone(end: JobChange | None, how: str) -> str:
    return f", and {how} {_by(end)}" if end and not end.deleted else ""


def _by(change: JobChange) -> str:
    return f"by {change.actor} at {when(change.at)}"


def _when_by(change: JobChange) -> str:
    return f"{when(change.at)}, by {change.actor}"
