"""What every adapter must do. Like every test that takes `source` or `db`, it runs on each of them.

To add an adapter, add it to the `source` fixture, and to `db` too if it can keep tables.
"""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import astuple

from ontick.events.times import parse_time
from ontick.services.worker.databases import CopiedColumn
from ontick.services.worker.databases.connections import ADAPTERS
from ontick.services.worker.execution import RunFailed, Stopped
from support.warehouse import ENDLESS, Warehouse, execute, wait_until

pytestmark = pytest.mark.usefixtures("kept_open")
AWKWARD = 'it\'s "a" \\ 100%s ? é; --'


def query(sql, **fields):
    return {"kind": "query", "sql": sql} | fields


def test_the_fixture_covers_every_adapter():
    assert set(ADAPTERS.values()) == {"duck", "mysql", "postgres"}


# Reading.


def test_names_and_texts_stay_what_they_are(source):
    with source.session() as database:
        sql = f"select {database.literal(AWKWARD)} as {database.quote(AWKWARD)}"
        [column] = database.columns(f"({sql})")
        assert (column.name, column.family) == (AWKWARD, "text")
        assert database.value(f"select {column.sql} from ({sql}) q") == AWKWARD
        with pytest.raises(RunFailed, match="NUL"):
            database.literal("a\0b")


def test_columns_have_a_family_and_a_name_of_their_own(source):
    sql = "(select 1 a, 1.5 a, 1::real b, current_date c, true d, '{}'::json e, interval '1 day' f)"
    last = [("d", "boolean"), ("e", "json"), ("f", "other")]
    if source.dialect == "mysql":
        sql, last = "(select 1 a, 1.5 a, 1e0 b, current_date c, current_time d)", [("d", "other")]
    with source.session() as database:
        columns = database.columns(sql)
    assert [(column.name, column.family) for column in columns] == [
        *[("a", "number"), ("a_1", "number"), ("b", "float"), ("c", "time")],
        *last,
    ]


@pytest.mark.parametrize("kind", ["datagroup", "quality"])
def test_an_error_quotes_the_users_line_and_nothing_of_ours(source, kind):
    message = str(source.failure({"kind": kind, "sql": "select\n  nope from (select 1 as a) q"}))
    expected = "'nope'" if source.dialect == "mysql" else "LINE 2:   nope from"
    assert expected in message and "ontick" not in message


def test_a_comment_that_the_database_takes_is_taken(source):
    sql = "select 0--1 /* /* */ # it's;" if source.dialect == "mysql" else "select 1 /*x /*y*/*/"
    assert source.run({"kind": "datagroup", "sql": sql}).value == "1"


def test_a_load_reads_a_view_from_its_cursor_on(source, new_url):
    source.do("create table t(id int, seen timestamp); create view v as select * from t")
    target = Warehouse(new_url("duckdb"), shop=source.url)
    job = {"kind": "load", "source": "shop", "source_table": "v", "key": "id"}
    for key, column in enumerate(("seen", "seen", "id", "id")):
        source.do(f"insert into t values ({key}, '2026-01-0{key + 1} 01:02:03.5')")
        read = target.run(job | {"cursor": column, "look_back_seconds": 0}).row_count
        assert read == [1, 2, 3, 2][key]
    assert target.rows("select * from out order by id") == source.rows(
        "select * from t order by id"
    )


def test_a_script_is_all_or_nothing_unless_it_says_otherwise(source):
    source.do("create table t(a int)")
    fails = "select x from t" if source.dialect == "mysql" else "select ('x' || a)::int from t"
    for sql, fields, rows in [
        (f"insert into t values (1); {fails}", {}, []),
        (f"insert into t values (1); begin; {fails}; commit", {}, []),
        (f"begin; insert into t values (1); commit; insert into t values (2); {fails}", {}, [1]),
        (f"insert into t values (2); {fails}", {"transaction": False}, [1, 2]),
    ]:
        assert "x" in str(source.failure(query(sql, **fields)))
        assert source.column("select a from t order by a") == rows
    assert source.run(query("delete from t where a = 1; truncate t")).row_count == 1


def test_the_session_is_in_utc(source):
    sql = "with q as (select 1) select cast(${rd} as date) from q where ${rd} < current_timestamp"
    assert source.run({"kind": "datagroup", "sql": sql}).value == "2026-03-18"
    assert source.run({"kind": "datagroup", "sql": "select date '${rd}'"}).value == "2026-03-18"
    now = source.run({"kind": "datagroup", "sql": "select localtimestamp"}).value
    assert abs(parse_time(now) - datetime.now(UTC)) < timedelta(minutes=10)


def test_rows_stream_in_their_order_and_a_reader_may_stop_early(source):
    source.do(
        f"create table t(n int); insert into t values {', '.join(map('({})'.format, range(99)))}"
    )
    with source.session() as database, database.stream("select n from t order by -n", 60) as result:
        assert [[n for (n,) in rows] for rows in result.batches] == [
            [*range(98, 38, -1)],
            [*range(38, -1, -1)],
        ]
    endless = "select a.n from t a, t b, t c, t d, t e, t f"
    with source.session() as database, database.stream(endless, 5) as result:
        assert len(next(result.batches)) == 5


def test_a_check_gives_the_same_verdicts_whatever_the_collation(source):
    long = "x" * 1500
    source.do(f"""create table t(n int, a varchar(2000), born date); insert into t values
        (1, 'paid', '2026-01-01'), (1, 'PAID', null), (3, 'paid ', '2026-01-03'),
        (4, '{long}1', null), (5, '{long}2', null)""")
    rules = [
        {"type": "unique", "column": "a"},
        {"type": "unique", "column": "n"},
        {"type": "not_null", "column": "born"},
        {"type": "accepted_values", "column": "a", "values": ["paid"]},
        {"type": "range", "column": "n", "min": 1.5},
        {"type": "range", "column": "born", "max": "2026-01-02T23:00:00Z"},
        {"type": "predicate", "sql": "n <> n_1"},
        {"type": "freshness", "column": "born", "max_age_seconds": 10**8 * 3},
    ]
    job = {"kind": "quality", "sql": "select n, a, born, 5 as n from t;", "rules": rules}
    report = source.failure(job).quality
    assert [astuple(rule)[2] for rule in report.rules] == [0, 1, 3, 4, 2, 1, 1, 2]
    assert astuple(report.columns[1])[2:4] == (0, 5)
    assert astuple(report.columns[2])[2:] == (3, 2, "2026-01-01", "2026-01-03")


def test_a_stop_order_ends_the_statement(source, threads):
    run = source.execution(query(ENDLESS[source.dialect]))
    running = threads.submit(execute, run)
    wait_until(lambda: run.stop._interrupts)
    wait_until(lambda: run.stop.request() or running.done())
    assert isinstance(running.exception(), Stopped)


def test_what_no_transaction_allows_names_the_field_that_does(db):
    upkeep = {"duckdb": "checkpoint", "postgres": "vacuum t"}[db.dialect]
    db.do("create table t as select 1 as a")
    db.run(query(upkeep))
    script = f"delete from t; {upkeep}; select 1 where false"
    assert "transaction: false" in str(db.failure(query(script)))
    assert db.value("select count(*) from t") == 1
    db.run(query(script, transaction=False))
    assert db.value("select count(*) from t") == 0


# Writing.


def test_an_error_in_a_tables_query_quotes_the_users_line(db):
    message = str(db.failure({"kind": "dataset", "sql": "select\n  nope from (select 1 as a) q"}))
    assert "LINE 2:   nope from" in message and "ontick" not in message


def test_a_transaction_that_fails_leaves_nothing(db):
    with db.session() as database:
        table = database.tables.named("new.t")
        with pytest.raises(ZeroDivisionError), database.tables.writing(table):
            database.tables.create(table, "select 1 as a")
            raise ZeroDivisionError
        assert database.tables.columns(table) is None


def test_writers_of_a_table_take_turns_and_see_each_others_rows(db, threads):
    db.do("create table t as select 0 as n")

    def add_one():
        with db.session() as database, database.tables.writing(database.tables.named("t")):
            database.execute(f"insert into t values ({database.value('select max(n) from t')} + 1)")

    for writer in [threads.submit(add_one) for _ in range(4)]:
        writer.result()
    assert db.column("select n from t order by n") == [0, 1, 2, 3, 4]


def test_null_keys_match_each_other_and_nothing_else(db):
    values = (
        "(select cast(a as int[]) as a from (values (null), (array[]::int[]), (array[1])) v(a))"
    )
    with db.session() as database:
        same = database.tables.equal_or_both_null("t.a", "i.a")
        assert database.value(f"select count(*) from {values} t join {values} i on {same}") == 3


def test_a_batch_that_is_read_loads_as_the_same_rows(db):
    db.do("create table t as select * from (values (1, ''), (2, null), (3, 'a,\"b\"')) v(id, a)")
    with db.session() as database, database.transaction():
        copier, columns = database.copier, database.columns("t")
        [batch] = copier.read(columns, "from t", 1000)
        copied = [CopiedColumn(column, copier.column_for(column, copier)) for column in columns]
        table = database.tables.stage("copy", "select * from t limit 0").table
        assert copier.load(table, copied, batch) == 3
        assert database.rows(f"select * from {table.sql} order by id") == db.rows(
            "select * from t order by id"
        )
