"""Zones and calendars in job files: what `check` says, and what `apply` would send."""

from datetime import date

import pytest

from ontick.services.manifest.plan import conflicts, plan
from ontick.services.manifest.project import read_project

LOCAL = "settings: {local_schedules: true}\n"


def write(folder, fields, settings=""):
    folder.write({"j.yaml": f"{settings}jobs:\n- {{id: a, kind: task, handler: noop, {fields}}}\n"})


def items(folder, fields):
    write(folder, fields)
    return read_project(["."], org="default").items


def stored(item, calendar, local_schedules=False):
    job = {"kind": "task", "definition": item.body, "cron": item.job.cron, "full_cron": ""}
    return {
        ("default", "settings", "default"): {"local_schedules": local_schedules},
        item.key: job | {"calendar": calendar},
    }


def test_fields_mean_what_was_typed(folder):
    (item,) = items(folder, "holidays: NO, except_dates: [2027-12-24, '2027-12-31']")
    assert item.job.holidays == "NO"
    assert item.job.except_dates == (date(2027, 12, 24), date(2027, 12, 31))


def test_a_zone_needs_the_setting_in_the_files_or_in_the_org(folder):
    found = items(folder, "timezone: Europe/Paris")
    (line,) = folder.ontick("check", status=1).err
    assert "j.yaml:2: job a: timezone: " in line and "local_schedules: true" in line
    assert len([*conflicts(found, stored(found[0], None), [])]) == 1
    assert [*conflicts(found, stored(found[0], None, local_schedules=True), [])] == []
    write(folder, "timezone: Europe/Paris", LOCAL)
    assert folder.ontick("check").err == []


@pytest.mark.parametrize(
    ("fields", "status", "reason"),
    [
        ("cron: 0 8 * * sat, business_days: every", 1, "is a Saturday"),
        ("cron: 0 8 25 12 *, holidays: US", 1, "25 December is a holiday in US"),
        ("cron: 0 8 * * *, ends_at: 2020-01-01", 0, "ends_at, 2020-01-01T23:59:59Z, is past"),
    ],
)
def test_check_names_a_schedule_that_cannot_fire(folder, fields, status, reason):
    items(folder, fields)
    (line,) = folder.ontick("check", status=status).err
    assert reason in line


@pytest.mark.parametrize(
    ("fields", "status", "advice"),
    [
        ("timezone: New York", 1, "such as America/New_York"),
        ("timezone: asia/tokyo", 1, "such as Asia/Tokyo"),
        ("timezone: EST", 0, "EST has no summer time"),
        ("holidays: [US, DE]", 1, "names one place"),
    ],
)
def test_usual_slips_get_advice(folder, fields, status, advice):
    write(folder, fields, LOCAL)
    assert advice in folder.ontick("check", status=status).err[0]


def test_only_a_job_that_has_an_ended_schedule_may_be_applied_with_it(folder):
    found = items(folder, "cron: 0 8 * * *, ends_at: 2020-01-01T00:00Z")
    assert [*conflicts(found, stored(found[0], {"ends_at": "2020-01-01T00:00:00Z"}), [])] == []
    assert len([*conflicts(found, stored(found[0], None), [])]) == 1


@pytest.mark.parametrize(
    ("flag", "calendar", "changed"),
    [
        ("", None, ("legacy",)),
        ("", {"extended_cron": True}, ()),
        (", legacy: true", None, ()),
        (", legacy: true", {"extended_cron": True}, ("legacy",)),
    ],
)
def test_taking_the_legacy_flag_away_is_a_change(folder, flag, calendar, changed):
    found = items(folder, f"cron: 0 0 L * *{flag}")
    (change,) = plan(found, stored(found[0], calendar), [])
    assert change.fields == changed
