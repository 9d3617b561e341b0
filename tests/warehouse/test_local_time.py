"""A run in a zone: its session, its dates, and the days of its table."""

from datetime import UTC, datetime

import pytest

from ontick.events.times import HOUR, parse_time
from ontick.services.worker.databases import open_database
from support.drops import Drops

pytestmark = pytest.mark.usefixtures("kept_open")
NEW_YORK = "America/New_York"
HOURS = (
    "select ts, cast(ts as date) as day from generate_series(timestamptz '2025-01-01 00:00Z',"
    " timestamptz '2025-12-31 00:00Z', interval '30 minutes') t(ts)"
)


def value(db, sql, zone, start, end=None):
    dates = {"run_date": parse_time(start), "run_date_end": end and parse_time(end)}
    return db.run({"kind": "datagroup", "sql": sql}, run_timezone=zone, **dates).value


@pytest.mark.parametrize(
    ("zone", "start", "end", "halves"),
    [
        ("Asia/Tokyo", "2025-03-09T00:00+09:00", "2025-03-10T00:00+09:00", 48),
        (NEW_YORK, "2025-03-09T00:00-05:00", "2025-03-10T00:00-04:00", 46),
        (NEW_YORK, "2025-11-02T00:00-04:00", "2025-11-03T00:00-05:00", 50),
        ("Australia/Lord_Howe", "2025-04-06T00:00+11:00", "2025-04-07T00:00+10:30", 49),
        # This day has no midnight.
        ("America/Santiago", "2025-09-07T01:00-03:00", "2025-09-08T00:00-03:00", 46),
    ],
)
def test_a_day_is_picked_alike_from_dates_and_from_times(db, zone, start, end, halves):
    for condition in ("day = ${rd}", "day = date '${rd}'", "ts >= ${rd} and ts < ${rdEnd}"):
        sql = f"select count(*) from ({HOURS}) t where {condition}"
        assert value(db, sql, zone, start, end) == str(halves), condition


@pytest.mark.parametrize(
    ("zone", "first"), [(NEW_YORK, "2025-11-02T04:00Z"), ("America/Havana", "2025-11-02T03:00Z")]
)
def test_each_pass_of_a_repeated_hour_is_a_slice_of_its_own(db, zone, first):
    for hour in range(3):
        start = parse_time(first) + hour * HOUR
        for rd in ("${rd}", "timestamptz '${rd}'"):
            sql = f"select count(*) from ({HOURS}) t where ts >= {rd} and ts < ${{rdEnd}}"
            assert value(db, sql, zone, start, start + HOUR) == "2", (hour, rd)


def test_a_day_with_two_midnights_equals_its_date(db):
    sql = "select date '2025-11-02' = ${rd}"
    assert value(db, sql, "America/Havana", "2025-11-02T00:00-04:00") == "true"


def test_one_runs_zone_is_not_the_next_ones(db):
    sql = "select current_setting('TimeZone')"
    assert value(db, sql, NEW_YORK, "2025-01-01") == NEW_YORK
    assert value(db, sql, None, "2025-01-01") == "UTC"


@pytest.mark.parametrize("column", ["day", "ts", "cast(ts as timestamp)"])
def test_a_backfill_replaces_the_local_day(db, column):
    def job(mark):
        sql = f"select {column} as t, day, {mark} as mark from ({HOURS}) t"
        return {"kind": "dataset", "sql": sql, "refresh": "incremental", "time_column": "t"}

    db.run(job(0), run_timezone="Asia/Tokyo")
    evening = parse_time("2025-06-01T05:00+09:00")
    db.run(job(1), run_timezone="Asia/Tokyo", run_date=evening, historical=True)
    changed = db.rows("select cast(day as text), count(*) from out where mark = 1 group by 1")
    assert changed == [("2025-06-01", 48)]


def test_a_load_copies_times_exactly_and_its_cursor_misses_none(ends):
    source, target = ends
    source.do(
        "create table t (id int, ts timestamptz); insert into t values"
        " (1, '1800-01-01 00:00Z'), (2, '2025-11-02 05:10Z')"
    )
    job = {"kind": "load", "source": "shop", "source_table": "t", "key": "id", "cursor": "ts"}
    job["look_back_seconds"] = 60
    target.run(job, run_timezone=NEW_YORK)
    source.do("insert into t values (3, '2025-11-02 05:20Z')")
    target.run(job, run_timezone=NEW_YORK)
    times = "select id, cast(ts as text) from {} order by id"
    assert target.rows(times.format("out")) == source.rows(times.format("t"))


def test_rows_are_read_exactly(db):
    run = db.execution({"kind": "query", "sql": "-"}, run_timezone=NEW_YORK)
    sql = "select timestamptz '1800-01-01 00:00Z', timestamptz '2025-11-02 05:10Z'"
    with open_database(run, "default") as database, database.stream(sql) as result:
        [[row]] = list(result.batches)
    assert row == (datetime(1800, 1, 1, tzinfo=UTC), datetime(2025, 11, 2, 5, 10, tzinfo=UTC))


def test_a_pattern_names_the_local_day(duck, tmp_path):
    drops = Drops(duck, tmp_path / "drops")
    drops.put("2025-06-01.csv", "n\n1\n")
    drops.put("2025-05-31.csv", "n\n2\n")
    run = {"run_timezone": "Asia/Tokyo", "run_date": parse_time("2025-06-01T00:00+09:00")}
    drops.load(run, pattern="${rd}.csv")
    assert duck.column("select n from out") == [1]


def test_an_archive_stops_at_the_local_midnight(ends):
    source, target = ends
    source.do(
        "create table t (id int primary key, ts timestamptz, deleted_at timestamptz); insert into t"
        " values (1, '2025-05-31 23:59+09', null), (2, '2025-06-01 00:00+09', null)"
    )
    job = {"kind": "archive", "source": "shop", "source_table": "t", "date_field": "ts"}
    cutoff = parse_time("2025-06-01T00:00+09:00")
    target.run(job | {"keep_days": 1}, run_timezone="Asia/Tokyo", cutoff=cutoff)
    [(key, copied)] = target.rows("select id, cast(ts as text) from out")
    assert (key, copied) == (1, "2025-05-31 14:59:00+00")
