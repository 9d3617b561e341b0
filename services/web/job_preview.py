"""What saving a job would lead to: its schedule in words, its next runs, and its loose ends."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

from msgspec import Struct, field
from pydantic import ConfigDict, ValidationError

from ...events.calendar_fields import NEEDS_LOCAL_SCHEDULES, CalendarFields
from ...events.fields import ID, CronText, OneOrMany
from ...events.jobs import JOB
from ...events.mistakes import mistakes
from ...events.next_run import zoned_text
from ...events.schedule import Schedule, schedule_of
from ...events.schedule_words import CronPreview, preview
from ...projections import reads
from ..scheduler.core import floors
from ..scheduler.core.policy import policy_of
from .backend import Backend

RUNS_SHOWN = 3
CRONS = ("cron", "full_cron")
_LINKS = ("after_any", "after_all", "needs", "steps")
_Ids = Annotated[tuple[str, ...], OneOrMany]


class JobPreview(Struct):
    """An unfinished definition has one too, as long as the fields of its schedule are right."""

    # By field: `cron`, and `full_cron` if it has one. A time that is past would run at once.
    schedules: dict[str, CronPreview] = field(default_factory=dict)
    # Why no next run is listed, or what else would run.
    note: str | None = None
    # By field, the ids that name no job.
    unknown_jobs: dict[str, list[str]] = field(default_factory=dict)
    # By field, and only for the fields that the rest of this answer is made from.
    mistakes: dict[str, str] = field(default_factory=dict)


class _Outline(CalendarFields):
    """The fields that a preview reads."""

    model_config = ConfigDict(extra="ignore")

    id: str = ""
    kind: str = ""
    cron: CronText = ""
    full_cron: CronText = ""
    active: bool | None = None
    published: bool | None = None
    built_on: str | None = None
    after_any: _Ids = ()
    after_all: _Ids = ()
    needs: _Ids = ()
    steps: _Ids = ()

    def schedule(self, name: str) -> Schedule | None:
        text = getattr(self, name)
        return schedule_of(text, self.calendar_for(text))


async def preview_job(
    backend: Backend, org: str, definition: Mapping[str, Any], *, legacy: bool = False
) -> JobPreview:
    try:
        outline = _Outline.model_validate(definition)
    except ValidationError as error:
        found = mistakes(error, _Outline)
        return JobPreview(mistakes={str(each.path[0]): each.reason for each in found if each.path})
    settings = await backend.ask(reads.org, org) or {"timezone": "UTC", "local_schedules": False}
    if outline.timezone and not settings["local_schedules"]:
        return JobPreview(mistakes={"timezone": NEEDS_LOCAL_SCHEDULES})
    links = {name: list(filter(ID.fullmatch, getattr(outline, name))) for name in _LINKS}
    wanted = [outline.built_on, *(each for ids in links.values() for each in ids)]
    kinds = {row["job_id"]: row["kind"] for row in await backend.rows("job_kinds", org, wanted)}
    saved = await backend.ask(reads.job, org, outline.id)
    runs = await backend.ask(reads.history, org, outline.id) if saved else []
    fired = [run["scheduled_for"] for run in runs if run["trigger"] == "schedule"]

    stopped, also = _standing(outline, definition, saved, kinds)
    now, answer = datetime.now(UTC), JobPreview(note=stopped or also)
    for name in CRONS if outline.full_cron else CRONS[:1]:
        text, after = getattr(outline, name), now
        if not also and (schedule := outline.schedule(name)) and _is_anew(schedule, name, saved):
            # The latest occurrence of the last two minutes still runs, unless a later one has.
            previous = floors.around(text, schedule.calendar, now).previous
            after = max([floors.look_back_start(now), previous, *fired])
        zone = outline.timezone or settings["timezone"]
        count = 0 if stopped else RUNS_SHOWN
        if legacy and text and schedule_of(text) is None:
            shown = CronPreview(False, None, "it was kept as it was given, and never fires", [], [])
        else:
            shown = preview(text, zone, count, after, outline.calendar_for(text))
        shown.next_text = [_time_text(at, zone, now) for at in shown.next]
        answer.schedules[name] = shown
    unknown = {name: [each for each in ids if each not in kinds] for name, ids in links.items()}
    answer.unknown_jobs = {name: ids for name, ids in unknown.items() if ids}
    return answer


def _is_live(job: reads.Row) -> bool:
    return job["active"] and job["published"] is not False


def _is_anew(schedule: Schedule, name: str, saved: reads.Row | None) -> bool:
    if saved is None or not _is_live(saved):
        return True
    with suppress(ValidationError):
        return _Outline.model_validate(saved["definition"]).schedule(name) != schedule
    return True


def _standing(
    outline: _Outline, definition: Mapping[str, Any], saved: reads.Row | None, kinds: dict[str, str]
) -> tuple[str | None, str | None]:
    """Why the schedule would not fire; and what would run at once, besides the look-back's run."""
    was = saved or {"active": True, "published": False}
    if not (was["active"] if outline.active is None else outline.active):
        return "It is not active, so its schedule does not fire.", None
    published = was["published"] if outline.published is None else outline.published
    if outline.kind == "model" and not published:
        return "It is a draft, so its schedule does not fire.", None
    if outline.built_on and kinds.get(outline.built_on) != "model":
        return f"It is invalid, so it cannot run: there is no model {outline.built_on!r}.", None
    try:
        policy = policy_of(JOB.validate_python({**definition, "id": "preview"}), "default")
    except ValidationError:
        return None, None
    if policy.sql_error:
        return f"It is invalid, so it cannot run: {policy.sql_error}.", None
    if saved is None and (policy.run_on_create or policy.back_runs):
        return None, "It also runs at once, when it is created."
    if saved and not _is_live(saved) and saved["last_success_at"] and policy.missed != "skip":
        return None, "It also catches up at once, if it has missed an occurrence."
    return None, None


def _time_text(at: datetime, zone: str, now: datetime) -> str:
    text = zoned_text(at, zone, with_year=True)
    return f"at once, for {text}" if at <= now else text
