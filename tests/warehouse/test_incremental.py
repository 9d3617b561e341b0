import os
import random
import subprocess
import sys
from collections import Counter
from datetime import timedelta

import pytest

from ontick.events.jobs import JOB
from ontick.events.times import parse_time
from ontick.services.worker.tables.windows import window_start
from support.warehouse import NOW

SQL = "select * from events"


def model(sql=SQL, **fields):
    return {"kind": "model", "sql": sql, "refresh": "incremental", "time_column": "t"} | fields


def dataset(period, periods, sql=SQL):
    return model(sql, kind="dataset", period=period, periods=periods)


@pytest.mark.parametrize(
    ("job", "last_success", "start"),
    [
        (model(), "2026-03-18T08:00", "2026-03-15"),
        (model(), "2026-03-02T23:59", "2026-03-02"),
        (dataset("day", 1), "2026-03-18T00:00", "2026-03-18"),
        (dataset("day", 1), "2026-03-17T23:00", "2026-03-17"),
        (dataset("week", 2), "2026-03-17", "2026-03-09"),
        (dataset("week", 1), "2026-03-15", "2026-03-09"),
        (dataset("month", 4), "2026-03-17", "2025-12-01"),
        (dataset("month", 1), "2026-01-31", "2026-01-01"),
        (dataset("month", 10_000), "2026-03-17", "1192-12-01"),
    ],
)
def test_where_the_window_starts(job, last_success, start):
    job = JOB.validate_python({"id": "j"} | job)
    assert window_start(job, NOW, parse_time(last_success)) == parse_time(start)


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
@pytest.mark.parametrize("seed", range(4))
def test_after_changes_inside_the_window_the_table_equals_a_rebuild(db, kind, seed):
    chance = random.Random(f"{kind} {seed}")
    period = ("day", "day", "week", "month")[seed]
    sql = (
        f"select date_trunc('{period}', t)::{kind} as t, shop, count(*) as n, sum(amount) as total"
        " from events group by 1, 2"
    )
    job = dataset(period, chance.randint(1, 3), sql)
    if seed == 0:
        job = model(window_days=chance.randint(1, 5))
    now = NOW

    def moment(start):
        at = chance.choice([start, now, start + (now - start) * chance.random()])
        return "null" if chance.random() < 0.1 else f"'{at:%Y-%m-%d %H:%M:%S}'::{kind}"

    def inserts(start, count):
        shops = ["'a'", "'b'", "null"]
        rows = (
            f"({moment(start)}, {chance.choice(shops)}, {chance.randrange(100)})"
            for _ in range(count)
        )
        return f"insert into events values {', '.join(rows)}"

    with db.session() as database:
        database.run_script(f"create table events(t {kind}, shop text, amount int)")
        database.run_script(inserts(now - timedelta(days=150), 200))
        db.run(job)
        for _ in range(6):
            # Now and then, an outage far longer than the window.
            last, now = now, now + timedelta(hours=chance.choice([1, 7, 24, 24, 200, 2500]))
            start = window_start(db.execution(job).job, now, last)
            inside = f"(t >= '{start:%Y-%m-%d}' or t is null) and amount % 4 ="
            database.run_script(f"""
                {inserts(start, 10)}; {inserts(last, 5)};
                delete from events where {inside} {chance.randrange(4)};
                update events set shop = null, amount = amount + 1 where {inside} 1;
                update events set t = {moment(start)} where {inside} {chance.randrange(4)}
            """)
            outcome = db.run(job, created_at=now, last_success_started_at=last)
            rebuilt = database.rows(job["sql"])
            assert Counter(database.rows("select * from out")) == Counter(rebuilt)
            assert outcome.note is None and outcome.row_count < len(rebuilt)


def test_duckdb_is_in_utc_on_a_machine_that_is_not(duck):
    code = (
        "import sys; from support.warehouse import Warehouse;"
        "print(Warehouse(sys.argv[1]).value(\"select '2026-01-01 23:00+00'::timestamptz::date\"))"
    )
    env = os.environ | {"TZ": "Pacific/Auckland", "PYTHONPATH": os.pathsep.join(sys.path)}
    assert (
        subprocess.check_output([sys.executable, "-c", code, duck.url], env=env) == b"2026-01-01\n"
    )


def test_rows_before_the_window_are_left_alone_until_a_full_refresh(db):
    db.do("""create table events(t timestamptz, n int);
        insert into events values ('2026-03-14 23:59:59.999999', 1), ('2026-03-15', 1)""")
    db.run(model(time_column="T"))
    db.do("update events set n = 2")
    assert db.run(model(time_column="T"), last_success_started_at=NOW).row_count == 1
    assert db.column("select n from out order by t") == [1, 2]
    assert db.run(model(), last_success_started_at=NOW, full_refresh=True).row_count == 2
    assert db.column("select n from out order by t") == [2, 2]


@pytest.mark.parametrize(
    ("job", "note"),
    [
        (model(time_column=None), "no time column"),
        (model(time_column="nope"), "no time column 'nope'"),
        (model(time_column="n"), "not a date or a timestamp"),
        (model("select *, 1 as extra from events"), "columns have changed (extra was added)"),
        (model("select t from events"), "n was removed"),
        (model("select t, n::bigint as n from events"), "n is now bigint"),
    ],
)
def test_a_rebuild_says_why(db, job, note):
    db.do("create table events as select date '2020-01-01' as t, 1 as n, null as nothing")
    assert "no table yet" in db.run(model()).note
    assert "no earlier success" in db.run(model()).note
    assert db.run(model(), last_success_started_at=NOW).note is None
    outcome = db.run(job, last_success_started_at=NOW)
    assert note in outcome.note.lower() and outcome.row_count == 1
    assert db.rows("select * from out") == db.rows(job["sql"])
