"""What happens next."""

from datetime import datetime

from ...events.next_run import zoned_text
from ...events.schedule_words import cron_words
from . import obstacles, upstream
from .facts import JobFacts
from .words import quoted


async def outlook(facts: JobFacts) -> tuple[str, datetime | None]:
    """In words, with the next occurrence of either schedule if the job is to fire then."""
    if not facts.timeline.changes:
        return "`ontick apply FILE` creates a job.", None
    state, job = facts.timeline.last, facts.job
    if job is None:
        return "It will not run again unless it is created again.", None
    if quarantine := facts.quarantine:
        cure = "it is saved or resumed" if quarantine["job_id"] else "`org.put` is sent"
        return f"It will not fire until {cure}, which lifts the quarantine.", None
    if not state.active:
        also = ", and published" if state.draft else ""
        return f"It will not fire until it is resumed (`ontick resume {facts.job_id}`){also}.", None
    if state.draft:
        return "It will not fire until it is saved with `published: true`.", None
    schedules = state.schedule(False), state.schedule(True)
    plain, full = (each.after(facts.now) if each else None for each in schedules)
    zone = facts.status["timezone"] or "UTC"
    lines = [
        f"Its next {word} is {zoned_text(at, zone)}."
        for word, at in (("occurrence", plain), ("full occurrence", full))
        if at
    ]
    for clause in await upstream.triggers(facts, job):
        lines.append(f"It {'also ' if lines else ''}runs {clause}.")
    if any(schedules) and not (plain or full):
        lines.insert(0, "Its schedule has ended.")
    if state.calendar and schedules[0]:
        lines.insert(0, f"Its schedule is {quoted(cron_words(state.cron, state.calendar))}.")
    if not lines:
        cure = "its cron is corrected" if state.cron or state.full_cron else "it is given a cron"
        lines.append(f"Until {cure}, it runs only by hand (`ontick run {facts.job_id}`).")
    if error := job["validation_error"]:
        lines.append(f"But no run is made until its definition is corrected: {quoted(error)}.")
    return " ".join(lines), min((at for at in (plain, full) if at), default=None)


def present_troubles(facts: JobFacts) -> list[obstacles.Obstacle]:
    """What is in the way now, or casts doubt on the answer, whatever became of the occurrence."""
    # A step can name a job that has never existed.
    found = [obstacles.not_live(facts.timeline, last) for last in facts.timeline.changes[-1:]]
    if facts.job and (quarantine := facts.quarantine):
        found.append(obstacles.quarantined(quarantine))
    if facts.behind:
        found.append(obstacles.projections_behind(facts))
    elif facts.scheduler_silent:
        found.append(obstacles.scheduler_down(facts))
    return [each for each in found if each]
