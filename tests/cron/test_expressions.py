from itertools import islice

import pytest

from ontick.events.cron import CronError, parse
from ontick.events.next_run import next_run_text
from ontick.events.schedule import schedule_of
from ontick.events.times import parse_time


def upcoming(text, start, count=3):
    found = islice(parse(text).upcoming(parse_time(start)), count)
    return [f"{at:%Y-%m-%d %H:%M}".removesuffix(" 00:00") for at in found]


def test_a_range_of_one_value_is_that_value():
    assert upcoming("5-5 * * * *", "2027-01-01", 2) == ["2027-01-01 00:05", "2027-01-01 01:05"]


def test_a_day_field_that_starts_with_a_star_needs_both_to_match():
    assert upcoming("8 2 */5 * 1", "2027-01-01", 2) == ["2027-01-11 02:08", "2027-02-01 02:08"]


def test_otherwise_either_day_field_is_enough():
    assert upcoming("0 0 13 * 5", "2027-01-02") == ["2027-01-08", "2027-01-13", "2027-01-15"]


def test_a_day_that_no_month_has_still_fires_on_its_day_of_the_week():
    assert upcoming("0 0 30 2 mon", "2027-01-01", 2) == ["2027-02-01", "2027-02-08"]


def test_a_step_through_the_week_reaches_sunday():
    assert upcoming("0 0 * * 4/3", "2027-01-01") == ["2027-01-03", "2027-01-07", "2027-01-10"]


def test_a_short_february_does_not_hide_the_first_of_march():
    assert upcoming("0 0 1,30 * *", "2027-02-22", 2) == ["2027-03-01", "2027-03-30"]


def test_a_leap_day_is_found_backwards():
    assert parse("0 0 27,29 * *").before(parse_time("2028-03-05")) == parse_time("2028-02-29")


def test_a_leap_day_skips_a_century_that_has_none():
    assert upcoming("0 0 29 2 *", "2093-01-01", 2) == ["2096-02-29", "2104-02-29"]


def test_the_rarest_schedule_is_found_forty_years_on():
    assert upcoming("0 0 29 2 */7", "2088-03-01", 1) == ["2128-02-29"]


def test_only_latest_includes_the_instant_itself():
    cron, noon = parse("@hourly"), parse_time("2027-01-01T12:00")
    assert (cron.before(noon).hour, cron.latest(noon).hour, cron.after(noon).hour) == (11, 12, 13)


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("@hourly", "0 * * * *"),
        ("@daily", "0 0 * * *"),
        (" @MIDNIGHT ", "0 0 * * *"),
        ("@weekly", "0 0 * * 0"),
        ("@monthly", "0 0 1 * *"),
        ("@yearly", "0 0 1 1 *"),
        ("@annually", "0 0 1 1 *"),
        ("\t 05  02\t*  * * ", "5 2 * * *"),
        ("0 0 * * 7", "0 0 * * 0"),
        ("0 0 * * FRI-Sun", "0 0 * * 0,5,6"),
        ("0 0 * * Monday-WEDNESDAY", "0 0 * * 1,2,3"),
        ("0 0 * jul,April,mar *", "0 0 * 3,4,7 *"),
        ("0 0 * * wed,thu", "0 0 * * 3,4"),
        ("10-30/10,*/45 * * * *", "0,10,20,30,45 * * * *"),
    ],
)
def test_spellings_of_one_schedule(text, same):
    assert parse(text) == parse(same)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("* * * *", "found 4"),
        ("every day", "found 2"),
        ("0 0 0 * * *", "seconds"),
        ("0 0 0 * * * 2027", "seconds"),
        ("0 0 L-2 * *", "dialect"),
        ("0 0 LW * *", "dialect"),
        ("0 0 15W * *", "dialect"),
        ("0 0 * * 5L", "dialect"),
        ("0 0 * * L", "only for the day of month"),
        ("0 0 ? * 1", "dialect"),
        ("H * * * *", "dialect"),
        ("H(0-29)/10 * * * *", "dialect"),
        ("R * * * *", "dialect"),
        ("30-10 * * * *", "minute: the range '30-10' is reversed"),
        ("0 0 * nov-feb *", "reversed"),
        ("0 0 * * fri-mon", "reversed"),
        ("0 0 30 2 *", "matches no date"),
        ("0 0 31 4,6 */2", "matches no date"),
        ("60 * * * *", "minute: '60'"),
        ("* 24 * * *", "hour: '24'"),
        ("* * 0 * *", "day of month: '0'"),
        ("* * * 13 *", "month: '13'"),
        ("* * * * 8", "day of week: '8'"),
        ("* * * mon *", "month: 'mon'"),
        ("*/0 * * * *", "step"),
        ("*/x * * * *", "step"),
        ("1,,2 * * * *", "minute"),
        ("1- * * * *", "minute"),
        ("1-2-3 * * * *", "minute"),
        ("\u0665 * * * *", "minute"),
        ("@reboot", "not one of @hourly"),
        ("1," * 500 + "1 * * * *", "1,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_give_the_reason(text, reason):
    with pytest.raises(CronError) as refused:
        parse(text)
    assert reason in str(refused.value)
    assert schedule_of(text) is None


@pytest.mark.parametrize(
    ("cron", "state", "text"),
    [
        ("bad", {"active": False, "draft": True}, "Paused (inactive)"),
        ("", {"draft": True}, "Paused (draft — not published)"),
        ("", {}, "—"),
        ("0 0 30 2 *", {}, "Invalid schedule — never runs"),
        ("0 3 1 * *", {}, "Sun 1 Nov, 03:00 UTC"),
        ("0 3 1 * *", {"timezone": "Asia/Kolkata"}, "Sun 1 Nov, 08:30 IST (03:00 UTC)"),
    ],
)
def test_the_next_run_in_words(cron, state, text):
    usual = {"active": True, "draft": False, "timezone": "UTC", "now": parse_time("2026-10-15")}
    assert next_run_text(cron, **usual | state) == text
