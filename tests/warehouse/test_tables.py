"""Full refreshes, snapshots and graphs."""

import multiprocessing
from decimal import Decimal

import pytest

from ontick.services.worker.databases.postgres import swap
from ontick.services.worker.execution import Stopped
from support.warehouse import ENDLESS, NOW, execute, wait_until
from support.warehouse_steps import Stepper

NEW = "select 2 as n, date '2026-03-18' as t"


@pytest.fixture(params=["small", "large"])
def either_size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(swap, "SWAP_FROM_BYTES", 0)


def dataset(sql, **fields):
    return {"kind": "dataset", "sql": sql} | fields


def numbers(count, start=1):
    return f"select i from generate_series({start}, {start + count - 1}) g(i)"


def graph(nodes, edges):
    return {"kind": "graph", "nodes_sql": nodes, "edges_sql": edges}


def test_full_replaces_the_table(db, either_size):
    assert db.run(dataset(numbers(3))).row_count == 3
    assert db.run({"kind": "model", "sql": "select i + 10 as i from out"}).row_count == 3
    assert db.column("select i from out order by i") == [11, 12, 13]
    assert db.run(dataset(numbers(0))).row_count == 0
    assert (db.tables(), db.rows("select * from out")) == (["out"], [])


@pytest.mark.parametrize(
    "sql",
    [
        "select '5%; ?' as a;",
        "select '5%; ?' as a -- why; and how",
        "\ufeff-- it's first\r\nselect '5%; ?' as a ; ; /* a /* nested */ ; */\r\n-- last",
        "with w as (select $$5%; ?$$ as a) select * from w order by a;\n",
        "(select '5%; ?' as a)",
    ],
)
def test_sql_as_people_write_it(db, sql):
    db.run(dataset(sql))
    assert db.rows("select a from out") == [("5%; ?",)]


@pytest.mark.parametrize("refresh", ["full", "incremental", "snapshot"])
def test_odd_names_stay_names(db, either_size, refresh):
    db.do("create table victim(a int)")
    table = "Odd {schema}.x\"; drop table victim; -- 100%s é'\\"
    sql = 'select date \'2026-03-18\' as "from ""when""", 1 as "a%s?"'
    job = dataset(sql, table=table, refresh=refresh, time_column='from "when"')
    for _ in range(2):
        db.run(job, run_id="it's", last_success_started_at=db.execution(job).assignment.created_at)
    found = 'select "a%s?" from "Odd {schema}"."x""; drop table victim; -- 100%s é\'\\"'
    assert db.column(found) == [1]
    assert "victim" in db.tables()


def test_a_view_is_not_overwritten(db):
    db.do("create table t as select 1 as i; create view out as select * from t")
    assert "is a view" in str(db.failure(dataset("select 2 as i")))
    assert db.column("select i from t") == [1]


def test_a_name_that_postgres_would_cut_is_refused(postgres):
    assert "63 bytes" in str(postgres.failure(dataset("select 1", table="é" * 32)))


def test_a_failed_or_stopped_run_leaves_the_old_table(db, either_size, threads):
    db.run(dataset("select 7 as n"))
    assert "x" in str(db.failure(dataset(f"select ('x' || i)::int as n from ({numbers(5)}) q")))
    run = db.execution(dataset(ENDLESS[db.dialect]))
    running = threads.submit(execute, run)
    for _ in range(20):
        assert db.column("select n from out") == [7]
    wait_until(lambda: run.stop.request() or running.done())
    assert isinstance(running.exception(), Stopped)
    assert (db.tables(), db.column("select n from out")) == (["out"], [7])


@pytest.mark.parametrize(
    ("job", "tables"),
    [
        (dataset(NEW), ["out"]),
        (dataset(f"{NEW}, 3 as m"), ["out"]),
        (dataset(NEW, refresh="incremental", time_column="t"), ["out"]),
        (graph(NEW, "select 2 as n, 2 as m"), ["out_edges", "out_nodes"]),
    ],
    ids=["full", "new column", "incremental", "graph"],
)
def test_a_run_killed_at_any_step_leaves_the_old_tables_or_the_new(db, job, tables):
    for table in tables:
        db.do(f"create table {table} as select 1 as n, date '2026-03-18' as t")
    everything = " union all ".join(f"select n from {table}" for table in tables)
    seen = []
    while not seen or seen[-1] == [1] * len(tables):
        with Stepper(db.execution(job, last_success_started_at=NOW)) as run:
            assert run.advance(len(seen))
        with db.session():
            assert db.tables() == tables
            seen.append(db.column(everything))
    assert run.statement == "committed" and seen[-1] == [2] * len(tables)
    assert not multiprocessing.active_children()


def test_what_a_killed_duckdb_run_spilled_is_cleared_by_the_next(duck, tmp_path):
    spilling = """set memory_limit = '30MB'; attach ':memory:' as m;
        create table m.big as select hash(i) from range(8000000) t(i)"""
    with Stepper(duck.execution(dataset(NEW))) as run:
        run.write(duck.url, spilling)
    assert list(tmp_path.glob("*.tmp/*"))
    duck.run(dataset(NEW))
    assert [path.suffix for path in tmp_path.iterdir()] == [".duckdb"]


def test_readers_and_writers_at_once(db, either_size, threads):
    db.run(dataset(numbers(2000), table="new.out"))
    db.do("create view seen as select * from new.out")
    writers = [
        threads.submit(db.run, dataset(numbers(2000, 1 + 2000 * n), table="new.out"))
        for n in range(5)
    ]
    with db.session() as reader:
        while not all(writer.done() for writer in writers):
            assert reader.rows("select count(*), max(i) - min(i) from seen") == [(2000, 1999)]
    assert [writer.result().row_count for writer in writers] == [2000] * 5


def test_snapshots_append_once_for_each_run(db):
    job = dataset(numbers(2), refresh="snapshot")
    outcomes = [db.run(job, run_id=run) for run in ("a", "a", "b")]
    assert [outcome.row_count for outcome in outcomes] == [2, 2, 2]
    assert "earlier attempt" in outcomes[1].note
    assert "kept" in db.run(job, run_id="c", full_refresh=True).note
    assert db.rows(
        "select snapshot_run_id, count(*), count(distinct snapshot_at) from out"
        " where snapshot_at <= now() group by 1 order by 1"
    ) == [("a", 2, 1), ("b", 2, 1), ("c", 2, 1)]


def test_snapshots_keep_their_history_when_columns_change(db):
    db.run(dataset("select 1 as a, 'old' as b", refresh="snapshot"))
    db.do("create view seen as select a from out")
    db.run(dataset("select 'new' as c, 2.5 as a", refresh="snapshot"))
    assert db.rows("select a, b, c from out order by a") == [
        (1, "old", None),
        (Decimal("2.5"), None, "new"),
    ]
    assert db.value("select sum(a) from seen") == Decimal("3.5")
    assert "rename" in str(db.failure(dataset("select 1 as snapshot_at", refresh="snapshot")))


def test_a_graph_is_written_whole_or_not_at_all(db):
    nodes = "select 'n' as label, i as id from generate_series(1, 3) g(i);"
    assert db.run(graph(nodes, "select 9 as weight, 2 as target, 1 as source")).row_count == 4
    for edges, message in [
        (
            "select 1 as source, 3 as target",
            "1 edge has a target that is not a node's id, such as 3",
        ),
        ("select null::int as a, 1 as b", "such as NULL"),
        ("select 1 as source", "source and target"),
        ("select nope", "nope"),
    ]:
        assert message in str(db.failure(graph("select 1 as id", edges)))
    assert db.tables() == ["out_edges", "out_nodes"]
    assert db.column("select id from out_nodes order by 1") == [1, 2, 3]
    db.run(graph("select 5 as id", "select 5 as src, 5 as dst"))
    assert db.rows("select * from out_nodes, out_edges") == [(5, 5, 5)]


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ("select 41 + 1;", "42"),
        ("select max(1) where false -- empty", None),
        ("select timestamptz '2026-01-01 05:30+05:30'", "2026-01-01 00:00:00+00"),
    ],
)
def test_a_datagroup_reports_its_value(db, sql, value):
    assert db.run({"kind": "datagroup", "sql": sql}).value == value


def test_a_datagroup_has_one_value_of_any_length(db):
    for sql, message in [
        ("select 1, 2", "2 columns"),
        (numbers(2), "more"),
        (numbers(0), "no row"),
    ]:
        assert message in str(db.failure({"kind": "datagroup", "sql": sql}))
    long = [{"kind": "datagroup", "sql": f"select repeat('x', 99999) || '{end}'"} for end in "aab"]
    first, same, other = (db.run(job).value for job in long)
    assert first == same != other and len(first) < 100
