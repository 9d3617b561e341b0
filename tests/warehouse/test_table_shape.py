"""A table's columns and old values, as its job's SQL changes."""

from decimal import Decimal

import duckdb
import pytest

from support.warehouse import NOW

pytestmark = pytest.mark.usefixtures("kept_open")
AGAIN = {"last_success_started_at": NOW}


def dataset(columns, **fields):
    return {"kind": "dataset", "sql": f"select {columns}"} | fields


def names(db, table="out"):
    with db.session() as database:
        return [column.name for column in database.columns(table)]


def test_a_column_that_ontick_did_not_make_stays(db):
    key = "generated always as identity"
    if db.dialect == "duckdb":
        db.do("create sequence s")
        key = "default nextval('s')"
    db.do(f"""create table out(id int {key} primary key, a int, remark text,
        loaded_at timestamptz default now())""")
    assert "id, remark, loaded_at" in db.run(dataset("1 as a, 2 as b")).note
    job = dataset("3.5 as a, current_date as t", refresh="incremental", time_column="t")
    assert "lacks them: b" in db.run(job, **AGAIN).note
    assert db.run(job, **AGAIN).note is None
    assert names(db) == ["id", "a", "remark", "loaded_at", "t"]
    assert db.rows("select id, a, loaded_at is not null from out") == [(3, Decimal("3.5"), True)]


def test_a_column_added_by_hand_stays_and_one_of_ours_goes(db):
    db.run(dataset("1 as a, 2 as b"))
    db.do("alter table out add mine text")
    db.run(dataset("1 as a"), **AGAIN)
    assert names(db) == ["a", "mine"]


def test_a_table_with_no_record_is_the_jobs_own_if_the_job_has_succeeded(db):
    db.do("create table out as select 1 as a, 2 as b")
    db.run(dataset("1 as a, 3 as c"), **AGAIN)
    db.run(dataset("1 as a"), **AGAIN)
    assert names(db) == ["a"]


def test_a_users_comment_is_left_and_then_no_column_is_dropped(db):
    db.run(dataset("1 as a, 2 as b"))
    db.do("comment on table out is 'mine'")
    db.run(dataset("1 as a"), **AGAIN)
    with db.session() as database:
        assert database.tables.facts(database.tables.named("out")).comment == "mine"
    assert names(db) == ["a", "b"]


def test_the_columns_are_the_results_in_its_order(db):
    db.run(dataset("1 as a, 2 as b, 3 as gone"))
    db.do("create index on_b on out(b); create view v as select b from out")
    db.run(dataset("0 as c, 2 as b, 1 as a, 4 as a"))
    assert names(db) == ["c", "b", "a", "a_1"]
    assert db.rows("select * from out, v") == [(0, 2, 1, 4, 2)]
    if db.dialect == "postgres":
        assert db.column("select indexname from pg_indexes where tablename = 'out'") == ["on_b"]


@pytest.mark.parametrize(
    ("old", "new", "values", "note"),
    [
        ("sum(10.49::decimal(9, 2))", "round(sum(10.49::decimal(9, 2)))", ["10.49", "10"], None),
        ("7", "'A7'::text", ["7", "A7"], "a was integer, and is now text"),
        ("9007199254740993", "0.5::float8", ["9007199254740993", "0.5"], "a was bigint"),
        ("19.99::real", "0.1234567890123::float8", ["19.99", "0.1234567890123"], "now double"),
        ("true", "2", ["true", "2"], "now text"),
        ("7", "null", ["7", None], None),
    ],
)
def test_a_snapshots_column_takes_a_type_that_holds_every_value(db, old, new, values, note):
    db.run(dataset(f"{old} as a", refresh="snapshot"), run_id="1")
    outcome = db.run(dataset(f"{new} as a", refresh="snapshot"), run_id="2")
    held = db.column("select a::text from out order by snapshot_run_id")
    assert [
        text.rstrip("0").rstrip(".") if "." in (text or "") else text for text in held
    ] == values
    assert outcome.note is None if note is None else note in outcome.note


def test_a_new_duckdb_file_has_the_oldest_format_and_an_old_file_keeps_its_own(duck, tmp_path):
    version = "select tags['storage_version'] from duckdb_databases() where not internal"
    assert duck.value(version) == "v1.0.0+"
    assert "newer DuckDB" in str(duck.failure(dataset("1::variant as a")))
    duckdb.connect(tmp_path / "theirs.duckdb").close()
    theirs = type(duck)(f"duckdb:///{tmp_path}/theirs.duckdb")
    assert theirs.run(dataset("1::variant as a")).row_count == 1
