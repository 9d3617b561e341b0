"""A warehouse behind a real PgBouncer in transaction mode."""

import psycopg
import pytest

from ontick.services.worker.execution import Stopped
from support.pgbouncer import pgbouncer
from support.warehouse import ENDLESS, NOW, Warehouse, execute, wait_until


@pytest.fixture
def pooled(postgres):
    """Each transaction gets the next of three server processes."""
    with pgbouncer(postgres.url, default_pool_size=3, server_round_robin=1) as url:
        clients = [psycopg.connect(url) for _ in range(3)]
        for client in clients:
            client.execute("select 1")
        for client in clients:
            client.commit()
            client.close()
        yield Warehouse(url, shop=url)


def test_every_kind_works_and_leaves_nothing_on_the_pools_processes(postgres, pooled, threads):
    postgres.do("""create table t(id int primary key, placed date, f float8, b bytea, i interval,
            deleted_at date);
        insert into t select n, '2020-01-01', 0.1::float8 + 0.2, 'a', '1 day 2 hours'
        from generate_series(1, 3) n""")
    sql = "select * from t"
    jobs = [
        {"kind": "query", "sql": "create temp table mine as select 1; select * from mine"},
        {"kind": "query", "sql": "vacuum t"},
        {"kind": "dataset", "sql": sql, "table": "new.full"},
        {"kind": "dataset", "sql": sql, "table": "history", "refresh": "snapshot"},
        {"kind": "model", "sql": sql, "refresh": "incremental", "time_column": "placed"},
        {"kind": "graph", "nodes_sql": sql, "edges_sql": "select 1 as src, 2 as dst"},
        {"kind": "quality", "sql": sql, "rules": [{"type": "unique", "column": "id"}]},
    ]
    runs = [threads.submit(pooled.run, job, last_success_started_at=NOW) for job in jobs * 4]
    assert [run.result().row_count for run in runs] == [1, 0, 3, 3, 3, 4, 3] * 4

    archive = {"kind": "archive", "source": "shop", "source_table": "t", "date_field": "placed"}
    archive |= {"keep_days": 1, "table": "cold"}
    assert [pooled.run(archive).row_count for _ in range(2)] == [3, 0]
    assert "its own archive" in str(pooled.failure(archive | {"table": "t"}))
    assert postgres.rows("select * from cold") == postgres.rows("select id, placed, f, b, i from t")

    load = {"kind": "load", "source": "shop", "source_table": "t", "key": "id", "cursor": "id"}
    assert [pooled.run(load | {"table": "loaded"}).row_count for _ in range(2)] == [3, 1]
    assert postgres.rows("select * from loaded except select * from t") == []

    script = "create temp table mine as select f, b from t; select * from mine"
    with pooled.session() as database, database.stream(script) as result:
        assert next(result.batches)[0] == (0.1 + 0.2, b"a")

    ours = "database = (select oid from pg_database where datname = current_database())"
    assert postgres.rows(f"select from pg_locks where locktype = 'advisory' and {ours}") == []
    assert postgres.rows("select from pg_class where relpersistence = 't'") == []
    with psycopg.connect(pooled.url, autocommit=True, prepare_threshold=None) as other:
        shown = {other.execute("show extra_float_digits").fetchone() for _ in range(3)}
    assert shown == {("-3",)}


def test_a_stopped_build_frees_its_table(postgres, pooled, threads):
    run = pooled.execution({"kind": "dataset", "sql": ENDLESS["postgres"]})
    running = threads.submit(execute, run)
    asleep = "select from pg_stat_activity where datname = current_database() and wait_event = {!r}"
    wait_until(lambda: postgres.rows(asleep.format("PgSleep")))
    wait_until(lambda: run.stop.request() or running.done())
    assert isinstance(running.exception(), Stopped)
    assert pooled.run({"kind": "dataset", "sql": "select 1 as n"}).row_count == 1
