"""The jobs view's next run, against the Python that the scheduler uses."""

from datetime import UTC, datetime, timedelta
from zoneinfo import available_timezones

from ontick.events import events as e
from ontick.events.log import Decision
from ontick.events.next_run import next_run_text, zoned_text
from ontick.events.schedule import schedule_of
from ontick.projections import schedules

CRONS = ("* * * * *", "*/7 3-5 * * *", "@daily", "0 0 29 2 *", "59 23 31 12 *", "8 2 */5 * 1")
NEXT = "select job_id, cron, next_run_at, next_run_text, now() from ontick.jobs order by job_id"


async def written_ago(db, crons, age):
    await db.writer.execute("delete from schedules")
    for cron in crons:
        await schedules._write(db.writer, [(cron, "", datetime.now(UTC) - age)])


def are_right(rows):
    return [row["next_run_at"] == schedule_of(row["cron"]).after(row["now"]) for row in rows]


async def test_it_stays_right_as_time_passes_and_never_shows_a_past_time(db, story):
    for number, cron in enumerate(CRONS):
        story.put(f"j{number}", cron=cron)
    assert are_right(await db.rows(story, NEXT)) == [True] * 6
    await written_ago(db, CRONS, timedelta(hours=11))
    assert are_right(await db.reader.fetch(NEXT)) == [True] * 6

    await written_ago(db, CRONS, timedelta(days=3000))
    rows = await db.reader.fetch(NEXT)
    assert {row[2:4] for row in rows} == {(None, "Unknown (no projector is running)")}
    assert are_right(await db.rows(story, NEXT)) == [True] * 6

    # A list is made again well before it runs out.
    await written_ago(db, CRONS[:1], timedelta(hours=13))
    (left,) = await db.rows(story, "select upcoming[1440] - now() as t from ontick_data.schedules")
    assert left["t"] > timedelta(hours=23)


async def test_many_schedules_are_refreshed_in_turns_and_unused_ones_are_dropped(db, story):
    crons = [f"{number % 60} {number // 60} * * *" for number in range(250)]
    for number, cron in enumerate(crons):
        story.put(f"j{number}", cron=cron)
    await db.take(story)
    await db.writer.execute("update schedules set upcoming = '{}', refresh_at = now()")
    for more in (True, False):
        rows = await db.rows(story, NEXT)
        assert (db.store.schedules_due, all(are_right(rows))) == (more, not more)
    story.put("j0", cron="")
    await db.take(story)
    await db.start()
    assert await db.writer.fetchval("select count(*) from schedules") == 249


async def test_a_quarantined_job_has_no_next_run(db, story):
    async def firing_after(*events):
        story.journal.entries.append(Decision(at=story.now, org="default", events=list(events)))
        rows = await db.rows(story, NEXT)
        assert all(row["next_run_at"] or "quarantined" in row["next_run_text"] for row in rows)
        return [row["job_id"] for row in rows if row["next_run_at"]]

    story.put("a", cron="@daily")
    story.put("b", cron="@daily")
    assert await firing_after(e.Quarantined("boom", "a")) == ["b"]
    assert await firing_after(e.Quarantined("boom")) == []
    assert await firing_after(e.QuarantineLifted()) == ["b"]
    story.until("00:20")
    story.do("job.delete", job_id="a")
    story.put("a", cron="@daily")
    assert await firing_after() == ["a", "b"]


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


async def test_jobs_with_one_expression_each_follow_their_own_calendar(db, story):
    story.do("org.put", settings={"local_schedules": True})
    story.put("a", cron="0 8 L * *", timezone="Asia/Kolkata", starts_at="2090-02-01")
    story.put("b", cron="0 8 L * *", business_days="every", starts_at="2090-04-01")
    story.put("c", cron="0 8 L * *", ends_at="2024-06-01")
    story.put("d", cron="0 8 L * *", legacy=True)
    columns = "timezone, next_run_at, next_run_text, schedule_text"
    for _ in ("as they are saved", "after a restart"):
        rows = await db.rows(story, f"select {columns} from ontick.jobs order by job_id")
        last = "On the last day of the month"
        assert [tuple(row.values()) for row in rows] == [
            (
                "Asia/Kolkata",
                datetime(2090, 2, 28, 2, 30, tzinfo=UTC),
                "Tue 28 Feb, 02:30 UTC",
                f"{last} at 08:00 Asia/Kolkata time, from 1 Feb 2090",
            ),
            # 30 April is a Sunday.
            (
                None,
                datetime(2090, 5, 31, 8, tzinfo=UTC),
                "Wed 31 May, 08:00 UTC",
                f"{last}, only on business days, at 08:00 UTC, from 1 Apr 2090",
            ),
            (None, None, "Ended — no more runs", f"{last} at 08:00 UTC, until 1 Jun 2024"),
            (None, None, "Invalid schedule — never runs", "Invalid schedule"),
        ]
        await db.start()
