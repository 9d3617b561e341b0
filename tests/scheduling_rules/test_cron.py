"""Saving a schedule, and the words for its next run. tests/cron has the parser's own cases."""

import pytest

from support.sim import Sim


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("\t0  9 * MARCH  Tue,thursday ", [1, 3]),
        ("0 9 * * 7", [6]),
        ("0 9 2 * fri", [1, 4]),
        ("0 9 */2 * mon-wed", [0, 2]),
    ],
)
def test_the_days_on_which_an_expression_fires(cron, days):
    sim = Sim()
    sim.put("a", cron=cron)
    sim.until("+7 00:00")
    assert [run.scheduled_for.day - 1 for run in sim.journal.runs] == days


@pytest.mark.parametrize("cron", [None, "", " \t"])
def test_a_blank_cron_is_manual_only(cron):
    sim = Sim()
    sim.put("a", cron=cron)
    sim.run("a")
    sim.until("+400 00:00")
    assert sim.runs("trigger status") == [("manual", "succeeded")]
    assert sim.job("a")["next_run_text"] == "—"


@pytest.mark.parametrize(
    ("cron", "reason"),
    [
        ("61 * * * *", "not in 0-59"),
        ("0 0 9 * * *", "seconds"),
        ("0 0 9 * * * 2027", "seconds"),
        ("0 9 LW * *", "dialect"),
        ("0 9 * * 5L", "dialect"),
        ("0 17-9 * * *", "reversed"),
        ("0 0 31 4,6 *", "no date"),
    ],
)
def test_what_cannot_fire_is_not_saved(cron, reason):
    sim = Sim()
    result = sim.try_put("a", cron=cron)
    assert result.code == "invalid_cron"
    assert reason in result.message
    assert sim.ask("job.run", "a").code == "not_found"


def test_an_imported_bad_expression_is_silent_until_it_is_mended():
    sim = Sim()
    sim.put("a", cron="0 9 ? * *", legacy=True)
    sim.until("+2 00:00")
    assert (sim.runs("status"), sim.skips("reason"), sim.notes("kind")) == ([], [], [])
    assert sim.job("a")["next_run_text"] == "Invalid schedule — never runs"

    assert sim.try_put("a", cron="0 9 ? * *", name="Renamed").ok
    assert sim.try_put("a", cron="0 8 ? * *").code == "invalid_cron"
    sim.put("a", cron="0 9 * * *")
    sim.until("+2 12:00")
    assert sim.runs("scheduled_for") == ["+2 09:00"]


def test_a_job_has_no_time_zone_unless_its_org_allows_it():
    result = Sim().try_put("a", cron="0 9 * * *", timezone="Europe/Oslo")
    assert result.code == "invalid"
    assert "local_schedules" in result.message


def test_the_orgs_zone_changes_the_words_and_not_the_firing():
    sim = Sim()
    sim.put("a", "dataset", refresh="incremental", cron="0 2 * * *", full_cron="0 4 * * sun")
    assert sim.job("a")["next_run_text"] == "Mon 1 Mar, 02:00 UTC"

    sim.settings(timezone="America/New_York")
    assert sim.job("a")["next_run_text"] == "Sun 28 Feb, 21:00 EST (02:00 UTC)"
    assert sim.job("a")["next_full_run_text"] == "Sat 6 Mar, 23:00 EST (04:00 UTC)"
    sim.until("12:00")
    assert sim.runs("started_at") == ["02:00"]


def test_inactive_is_said_before_draft_and_draft_before_blank():
    sim = Sim()
    sim.put("m", "model", published=False, active=False)
    assert sim.job("m")["next_run_text"] == "Paused (inactive)"
    sim.do("job.resume", "m")
    assert sim.job("m")["next_run_text"] == "Paused (draft — not published)"
