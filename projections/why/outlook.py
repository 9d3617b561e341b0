"""What happens next."""

from datetime import datetime

from ...events.cron import schedule_of
from ...events.next_run import zoned_text
from ..reads import Row
from . import obstacles
from .facts import Facts
from .words import quoted


def outlook(facts: Facts) -> tuple[str, datetime | None]:
    """In words, with the next occurrence of either schedule if the job is to fire then."""
    state, job = facts.timeline.last, facts.job
    if job is None:
        return "It will not run again unless it is created again.", None
    if quarantine := facts.quarantine:
        cure = "it is put or resumed" if quarantine["job_id"] else "`org.put` is sent"
        return f"It will not fire until {cure}, which lifts the quarantine.", None
    if not state.active:
        also = ", and published" if state.draft else ""
        return f"It will not fire until it is resumed (`ontick resume {facts.job_id}`){also}.", None
    if state.draft:
        return "It will not fire until it is put with `published: true`.", None
    plain, full = (_next(facts, each) for each in (state.cron, state.full_cron))
    zone = facts.status["timezone"] or "UTC"
    lines = [
        f"Its next {word} is {zoned_text(at, zone)}."
        for word, at in (("occurrence", plain), ("full occurrence", full))
        if at
    ]
    if upstream := _upstream(job):
        lines.append(f"It {'also ' if lines else ''}runs after {' or '.join(upstream)} succeeds.")
    if not lines:
        cure = "its cron is corrected" if state.cron or state.full_cron else "it is given a cron"
        lines.append(f"Until {cure}, it runs only by hand (`ontick run {facts.job_id}`).")
    if error := job["validation_error"]:
        lines.append(f"But no run is made until its definition is corrected: {quoted(error)}.")
    return " ".join(lines), min((at for at in (plain, full) if at), default=None)


def present_troubles(facts: Facts) -> list[obstacles.Obstacle]:
    """What is in the way now, or casts doubt on the answer, whatever became of the occurrence."""
    found = [obstacles.standing(facts.timeline, facts.timeline.last)]
    if facts.job and (quarantine := facts.quarantine):
        found.append(obstacles.quarantined(quarantine))
    if facts.behind:
        found.append(obstacles.projections_behind(facts))
    elif facts.scheduler_silent:
        found.append(obstacles.scheduler_down(facts))
    return [each for each in found if each]


def _next(facts: Facts, expression: str) -> datetime | None:
    schedule = schedule_of(expression)
    return schedule.after(facts.now) if schedule else None


def _upstream(job: Row) -> list[str]:
    listed = job["after_any"] or []
    ids = [*([listed] if isinstance(listed, str) else listed), job["built_on"]]
    return list(dict.fromkeys(each for each in ids if each))
