"""What every adapter must do. With every other test that takes `db`, it runs on each of them.

To add an adapter, add it to the `db` fixture. One that only reads needs just the first half.
"""

import pytest

from ontick.services.worker.databases import CopiedColumn
from ontick.services.worker.databases.connections import ADAPTERS
from ontick.services.worker.execution import RunFailed
from support.warehouse import Warehouse

pytestmark = pytest.mark.usefixtures("kept_open")
AWKWARD = 'it\'s "a" \\ 100%s ? é; --'


def query(sql, **fields):
    return {"kind": "query", "sql": sql} | fields


def test_the_fixture_covers_every_adapter():
    assert set(ADAPTERS.values()) == {"duck", "postgres"}


# Reading.


def test_names_and_texts_stay_what_they_are(db):
    with db.session() as database:
        sql = f"select {database.literal(AWKWARD)} as {database.quote(AWKWARD)}"
        [column] = database.columns(f"({sql})")
        assert (column.name, column.family) == (AWKWARD, "text")
        assert database.value(f"select {column.sql} from ({sql}) q") == AWKWARD
        with pytest.raises(RunFailed, match="NUL"):
            database.literal("a\0b")


def test_columns_have_a_family_and_a_name_of_their_own(db):
    sql = "(select 1 a, 1.5 a, 1::real b, current_date c, true d, '{}'::json e, interval '1 day' f)"
    with db.session() as database:
        columns = database.columns(sql)
    assert [(column.name, column.family) for column in columns] == [
        *[("a", "number"), ("a_1", "number"), ("b", "float"), ("c", "time")],
        *[("d", "boolean"), ("e", "json"), ("f", "other")],
    ]


@pytest.mark.parametrize("kind", ["dataset", "datagroup", "quality"])
def test_an_error_quotes_the_users_line_and_nothing_of_ours(db, kind):
    message = str(db.failure({"kind": kind, "sql": "select\n  nope from (select 1 as a) q"}))
    assert "LINE 2:   nope from" in message and "ontick" not in message


def test_a_comment_that_the_database_takes_is_taken(db):
    assert db.run({"kind": "datagroup", "sql": "select 1 a /*x /*y*/*/"}).value == "1"


def test_a_load_reads_a_view_from_its_cursor_on(db, new_url):
    db.do("create table t(id int, seen timestamp); create view v as select * from t")
    target = Warehouse(new_url("duckdb"), shop=db.url)
    job = {"kind": "load", "source": "shop", "source_table": "v", "key": "id"}
    for key, column in enumerate(("seen", "seen", "id", "id")):
        db.do(f"insert into t values ({key}, '2026-01-0{key + 1} 01:02:03.5')")
        read = target.run(job | {"cursor": column, "look_back_seconds": 0}).row_count
        assert read == [1, 1, 3, 2][key]
    assert target.rows("select * from out order by id") == db.rows("select * from t order by id")


def test_a_script_is_all_or_nothing_unless_it_says_otherwise(db):
    db.do("create table t(a int)")
    fails = "select ('x' || a)::int from t"
    for sql, fields, rows in [
        (f"insert into t values (1); {fails}", {}, []),
        (f"insert into t values (1); begin; {fails}; commit", {}, []),
        (f"begin; insert into t values (1); commit; insert into t values (2); {fails}", {}, [1]),
        (f"insert into t values (2); {fails}", {"transaction": False}, [1, 2]),
    ]:
        assert "x" in str(db.failure(query(sql, **fields)))
        assert db.column("select a from t order by a") == rows
    assert db.run(query("delete from t where a = 1; truncate t")).row_count == 1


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
