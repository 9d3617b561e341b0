from datetime import UTC, datetime

import pytest

from ontick.events.sql import query_error, split_statements
from ontick.services.worker.databases.names import split_name
from ontick.services.worker.databases.user_sql import enclosed
from ontick.services.worker.execution import RunFailed
from support.warehouse import NOW

DAY = datetime(2026, 3, 17)  # noqa: DTZ001


def bound(db, sql, end=NOW):
    job = {"kind": "quality", "sql": sql}
    run = db.execution(job, run_date=DAY.replace(tzinfo=UTC), run_date_end=end)
    with db.session() as database:
        return database.bound(sql, run)


def test_dates_are_timestamps_however_they_are_quoted(db):
    sql = """select ${rd}, '${rd}', "${rd}", timestamp '${rd}', '${rd}'::timestamp,
        cast(${rd} as timestamp), ${rdEnd} - interval '33 hours 30 minutes',
        date '${rd}', '${rd}'::date, 'from ${rd}', '${other}' -- it's ${rdEnd}"""
    day = DAY.date()
    assert db.rows(bound(db, sql)) == [
        (*[DAY] * 7, day, day, "from 2026-03-17 00:00:00", "${other}")
    ]


def test_dates_compare_with_nanosecond_timestamps(duck):
    assert duck.value(bound(duck, "select timestamp_ns '2026-03-17 00:00:01' > ${rd}"))


def test_an_end_needs_a_slice_unless_it_is_in_a_comment(duck):
    assert bound(duck, "/* ${rdEnd} */ select 1 -- ${rdEnd}", None).count("${rdEnd}") == 2
    with pytest.raises(RunFailed, match="time_slice"):
        bound(duck, "select ${rdEnd}", None)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select 1; select 2", "one statement, but it has 2"),
        ("-- nothing", "one statement, but it has 0"),
        ("a = 1) or (true", "unbalanced"),
        ("select 'oops", "never closed"),
        ("select 1\0; drop table t", "NUL"),
    ],
)
def test_sql_that_cannot_be_enclosed_is_refused(sql, message):
    with pytest.raises(RunFailed, match=message):
        enclosed(sql)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("orders", (None, "orders")),
        ("mart.Daily Orders", ("mart", "Daily Orders")),
        ('"v1.2"', (None, "v1.2")),
        ('"a.b"."c""d"', ("a.b", 'c"d')),
        ('say "hi"', (None, 'say "hi"')),
    ],
)
def test_table_names(text, parts):
    assert split_name(text) == parts


@pytest.mark.parametrize("text", ["a.b.c", ".a", "a."])
def test_bad_table_names(text):
    with pytest.raises(RunFailed, match=r"schema\.table"):
        split_name(text)


@pytest.mark.parametrize(
    "sql",
    [
        "select 1 a /*x /*y*/*/",
        "select * from t where a >= ${rd} and a < '${rdEnd}'",
        "select a from only t order by a using <",
        "select e'it\\'s;', $q$ ; ' $q$, 1 as update",
    ],
)
def test_sql_that_a_database_takes_is_a_valid_definition(sql):
    assert query_error(sql) is None


def test_a_script_is_split_only_where_a_statement_ends():
    body = "create function f() returns int begin atomic select case when true then 1 end; end"
    rule = "create rule r as on insert to t do (select 1; select 2)"
    assert [each.text for each in split_statements(f"{body};{rule};; -- ;")] == [body, rule]
