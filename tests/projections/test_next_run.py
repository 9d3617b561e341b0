"""The SQL behind the jobs view's next run, against the Python that the scheduler uses."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import available_timezones

from ontick.events.cron import schedule_of
from ontick.events.next_run import next_run_text, zoned_text
from ontick.projections.jobs import bit_sets

RARE = ("0 0 29 2 */7", "0 0 29 2 *", "59 23 31 12 *", "0 0 30 2 1", "8 2 */5 * 1", "* * * * *")


def field(rng, low, high):
    first, last = sorted((rng.randint(low, high), rng.randint(low, high)))
    step = rng.randint(2, 9)
    return rng.choice(
        ("*", f"*/{step}", f"{last}", f"{high}", f"{first},{last}", f"{first}-{last}")
    )


def moment(rng):
    month = datetime(rng.choice((2027, 2028, 2099, 2100)), rng.choice((1, 3, 3, 7)), 1, tzinfo=UTC)
    return month - timedelta(seconds=rng.choice((1, 30, 3600)) * rng.randint(-70, 70))


async def test_next_occurrence_agrees_with_the_parser(db):
    rng = random.Random(1)
    bounds = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 7))
    crons = [" ".join(field(rng, *each) for each in bounds) for _ in range(1500)] + [*RARE] * 10
    cases = [(cron, moment(rng)) for cron in crons if schedule_of(cron)]
    await db.reader.execute("set timezone = 'Pacific/Chatham'")
    found = await db.reader.fetchmany(
        "select ontick.next_occurrence($1, $2)", [(bit_sets(cron), at) for cron, at in cases]
    )
    assert len(cases) > 1000
    for (cron, at), (next_at,) in zip(cases, found, strict=True):
        assert next_at == schedule_of(cron).after(at), (cron, at)


async def test_zoned_text_agrees_in_every_zone(db):
    known = {row[0] for row in await db.reader.fetch("select name from pg_timezone_names")}
    zones = sorted(known & available_timezones() - {"localtime", "Factory"})
    # Past dates, on which tz databases of different ages agree.
    cases = [(datetime(2020, month, 1, 3, tzinfo=UTC), zone) for zone in zones for month in (1, 7)]
    await db.reader.execute("set timezone = 'Asia/Tokyo'")
    found = await db.reader.fetchmany(
        "select ontick.zoned_text($1, $2), current_setting('timezone')", cases
    )
    assert len(zones) > 300
    assert [tuple(row) for row in found] == [(zoned_text(*case), "Asia/Tokyo") for case in cases]


async def test_a_zone_that_the_server_lacks_is_shown_as_utc(db):
    text = await db.reader.fetchval("select ontick.zoned_text('2026-11-01 03:00Z', 'Mars/Tharsis')")
    assert text == "Sun 1 Nov, 03:00 UTC"


async def test_the_view_is_right_long_after_the_last_event(db, story):
    story.do("org.put", settings={"timezone": "Asia/Kolkata"})
    story.put("both", "dataset", refresh="incremental", cron="*/7 * * * *", full_cron="@weekly")
    story.put("paused", cron="@daily", active=False)
    story.put("draft", "model", cron="@daily")
    story.put("blank")
    story.put("legacy", cron="0 0 L * *", legacy=True)
    rows = await db.rows(story, "select *, now() from ontick.jobs")
    assert len({row["next_run_text"] for row in rows}) == 5
    for row in rows:
        state = {"active": row["active"], "draft": row["published"] is False, "now": row["now"]}
        for cron, column in ((row["cron"], "next_run"), (row["full_cron"], "next_full_run")):
            assert row[f"{column}_text"] == next_run_text(cron, timezone="Asia/Kolkata", **state)
            expected = schedule_of(cron).after(row["now"]) if row["job_id"] == "both" else None
            assert row[f"{column}_at"] == expected
