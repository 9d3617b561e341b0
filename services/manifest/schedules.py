"""Checks jobs' calendars, which depend on the org's settings, on the date and on what is stored."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec import convert

from ...events.calendar_fields import NEEDS_LOCAL_SCHEDULES
from ...events.calendars import Calendar
from ...events.commands import SettingsChange
from ...events.cron import CronError
from ...events.schedule import check_fires, schedule_of
from .items import Diagnostic, Item, Stored

_FIELDS = ("cron", "full_cron")
_WITH_SUMMER_TIME = {"EST": "America/New_York", "MST": "America/Denver", "GMT": "Europe/London"}


def forbidden_zones(items: list[Item], stored: Stored) -> Iterator[Diagnostic]:
    """Each timezone in an org that would not have local_schedules after the apply."""
    settings = {key[0]: row for key, row in stored.items() if key[1] == "settings"}
    for item in items:
        if item.noun == "settings":
            settings[item.org] = settings.get(item.org, {}) | _as_saved(item)
    for item in items:
        if item.job and item.job.timezone and not settings.get(item.org, {}).get("local_schedules"):
            yield item.diagnostic(("timezone",), NEEDS_LOCAL_SCHEDULES)


def never_firing(item: Item, was: dict[str, Any] | None = None) -> Iterator[Diagnostic]:
    """As the scheduler does, it lets a job keep a schedule that has run out since it was saved."""
    calendar = _calendar(item)
    for field in _FIELDS if calendar and not item.legacy else ():
        text = getattr(item.job, field, "")
        if text and not (was and _stored(was, field) == schedule_of(text, calendar)):
            try:
                check_fires(text, calendar, datetime.now(UTC))
            except CronError as error:
                yield item.diagnostic((field,), str(error))


def fixed_offsets(items: list[Item]) -> Iterator[Diagnostic]:
    """People who write these mostly mean a place whose clocks change."""
    for item in items:
        if item.job and (meant := _WITH_SUMMER_TIME.get(item.job.timezone or "")):
            reason = f"{item.job.timezone} has no summer time; for local time, write {meant}"
            yield item.diagnostic(("timezone",), reason)


def has_ended(item: Item) -> bool:
    calendar = _calendar(item)
    return bool(calendar and calendar.ends_at and calendar.ends_at <= datetime.now(UTC))


def legacy_changes(item: Item, was: dict[str, Any]) -> bool:
    """Whether the flag, which is no part of the definition, wakes the stored job or silences it."""
    calendar = _calendar(item)
    fired = bool((was["calendar"] or {}).get("extended_cron"))
    same = all(was[field] == getattr(item.job, field, "") for field in _FIELDS)
    return same and fired != bool(calendar and calendar.extended_cron)


def _calendar(item: Item) -> Calendar | None:
    expressions = (getattr(item.job, field, "") for field in _FIELDS)
    return item.job.calendar_for(*expressions, legacy=bool(item.legacy)) if item.job else None


def _stored(was: dict[str, Any], field: str) -> object:
    return schedule_of(was[field], convert(was["calendar"], Calendar | None))


def _as_saved(settings: Item) -> dict[str, Any]:
    return SettingsChange.model_validate(settings.body).model_dump(exclude_unset=True)
