"""Run dates in every kind, backfills, and where a live run's window starts."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from ontick.events.times import DAY, parse_time
from support.reports import execution_of, finish
from support.warehouse import NOW, Warehouse

pytestmark = pytest.mark.usefixtures("kept_open")
DATED = "select * from events where t >= ${rd} and t < ${rdEnd}"
EVERYTHING = "select * from {} order by t nulls first, n"


def model(sql="select * from events", **fields):
    return {"kind": "model", "sql": sql, "refresh": "incremental", "time_column": "t"} | fields


def march(day, *, historical=True, days=1):
    start = datetime(2026, 3, day, tzinfo=UTC)
    return {"run_date": start, "run_date_end": start + days * DAY, "historical": historical}


@pytest.fixture
def events(db):
    """Two rows for each day from 1 to 18 March."""
    db.do("""create table events as select timestamp '2026-03-01' + i * interval '12 hours' as t,
        1 as n from generate_series(0, 35) g(i)""")
    return db


def changed_days(db):
    return db.column("select distinct extract(day from t)::int from out where n = 2 order by 1")


def test_every_kind_has_the_dates(events):
    db, dates = events, march(5)
    saved = {"query_sql": "create table copy as " + DATED}
    assert db.run({"kind": "query", "query": "q"}, **saved | dates).row_count == 2
    assert db.run({"kind": "dataset", "sql": DATED}, **dates).row_count == 2
    graph = {"nodes_sql": "select ${rd} as id", "edges_sql": "select ${rd} a, '${rd}' b"}
    assert db.run({"kind": "graph"} | graph, **dates).row_count == 2
    datagroup = {"kind": "datagroup", "sql": "select ${rdEnd}"}
    assert db.run(datagroup, **dates).value == "2026-03-06 00:00:00"
    db.do("alter table events add deleted_at date; create unique index u on events(t)")
    archive = {"kind": "archive", "source": "shop", "source_table": "events", "table": "cold"}
    archive |= {"key": "t", "date_field": "t", "keep_days": 1, "condition": "t < ${rd}"}
    assert Warehouse(db.url, shop=db.url).run(archive, **dates).row_count == 8


def test_a_reports_subject_has_the_dates(tmp_path):
    run = {"run_date_end": parse_time("2026-11-02T06:30")}
    outcome = finish(execution_of(tmp_path, subject="Sales, ${rd} to ${rdEnd}", run=run))
    assert outcome.delivery.message.subject == "Sales, 2026-11-02 to 2026-11-02 06:30"


@pytest.mark.parametrize("sql", ["select * from events", DATED])
def test_a_backfill_in_any_order_and_in_parallel_equals_a_full_build(events, threads, sql):
    if sql != DATED:
        events.do("insert into events values (null, 1)")
    days = [*range(1, 19, 3), 4]
    random.Random(1).shuffle(days)
    for run in [threads.submit(events.run, model(sql), **march(day, days=3)) for day in days]:
        run.result()
    assert events.rows(EVERYTHING.format("out")) == events.rows(EVERYTHING.format("events"))


def test_a_historical_run_replaces_exactly_its_slice_or_its_day(events):
    events.run(model())
    events.do("update events set n = 2; delete from events where t = '2026-03-06 12:00'")
    later = {"last_success_started_at": NOW}
    assert events.run(model(), **march(5, days=2) | later).row_count == 3
    noon = {"run_date": parse_time("2026-03-10T12:00"), "historical": True}
    assert events.run(model(), **noon | later).row_count == 2
    assert changed_days(events) == [5, 6, 10]
    assert events.value("select count(*) from out") == 35


@pytest.mark.parametrize("last_success", [None, NOW])
def test_a_live_run_completes_a_table_that_a_backfill_made(events, last_success):
    events.run(model(), **march(17), last_success_started_at=last_success)
    assert events.value("select count(*) from out") == 2
    assert events.run(model(), last_success_started_at=last_success).row_count == 36
    assert events.run(model(), last_success_started_at=NOW).row_count == 8


def test_a_backfill_does_not_move_the_next_live_window(db):
    sql = "select date_trunc('month', t) as t, count(*) as n from events group by 1"
    db.do("create table events as select timestamp '2026-02-20' as t")
    db.run(model(sql))
    db.do("insert into events values ('2026-02-28'), ('2026-03-01')")
    later = {"last_success_started_at": NOW}
    db.run(model(sql), **march(1) | later)
    db.run(model(sql), **later)
    assert db.column("select n from out order by t") == [2, 1]


def test_a_live_window_is_widened_to_hold_its_slice(events):
    events.run(model())
    events.do("update events set n = 2")
    events.run(model(), **march(13, historical=False), last_success_started_at=NOW)
    assert changed_days(events) == [13, 14, 15, 16, 17, 18]


def test_sql_that_gives_one_slice_never_costs_the_table_another(events):
    events.run(model(DATED), **march(1, days=18))
    events.do("update events set n = 2; alter table events add extra int")
    for last_success in (None, NOW):
        events.run(
            model(DATED), **march(17, historical=False), last_success_started_at=last_success
        )
        assert (changed_days(events), events.value("select count(*) from out")) == ([17], 36)


@pytest.mark.parametrize(
    ("bucket", "fields"),
    [
        ("date_trunc('month', t)", {}),
        ("(t - interval '12 hours')::date", {"kind": "dataset", "period": "day"}),
    ],
)
def test_the_newest_row_is_replaced_however_long_ago_its_period_began(db, bucket, fields):
    job = model(f"select {bucket} as t, count(*) as n from events group by 1", **fields)
    db.do("create table events(t timestamp); insert into events values ('2026-03-18 01:00')")
    db.do("insert into events values ('2030-01-01')")
    db.run(job)
    db.do("insert into events values ('2026-03-18 09:00')")
    db.run(job, last_success_started_at=NOW - timedelta(hours=1))
    assert db.column("select n from out order by t") == [2, 1]


def test_a_snapshot_of_the_past_needs_sql_that_uses_the_dates(events):
    job = {"kind": "dataset", "refresh": "snapshot", "sql": "select * from events"}
    outcome = events.run(job, **march(5))
    assert (outcome.row_count, events.tables()) == (0, ["events"]) and "${rd}" in outcome.note
    assert events.run(job | {"sql": DATED}, **march(5)).row_count == 2
