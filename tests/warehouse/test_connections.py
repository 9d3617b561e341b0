import subprocess
import sys
from concurrent.futures import wait
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import urlsplit

import pytest

from ontick.infra.settings import Settings
from ontick.services.worker.databases.duck import files as duck_files
from ontick.services.worker.execution import RunFailed, Stopped
from support.warehouse import ENDLESS, Warehouse, execute, execution, wait_until


def query(sql):
    return {"kind": "query", "sql": sql}


@contextmanager
def held_by_another_program(duck):
    code = "import duckdb, sys; c = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    command = [sys.executable, "-c", code, duck.url.removeprefix("duckdb:///")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        assert program.stdout.readline(), "it could not open the file"
        try:
            yield
        finally:
            program.communicate(b"\n")


@pytest.mark.parametrize(
    ("sql", "count"),
    [
        ("select * from generate_series(1, 7001)", 7001),
        ("select 1 where false", 0),
        ("select '100%', '?', '%s', '${x}', 7 % 2; -- done", 1),
        ("create table t(a int)", 0),
        ("create table t(a int); insert into t values (1), (2); update t set a = 3;", 2),
        ("begin; create table t as select * from generate_series(1, 3); commit", 3),
        ("create table t(a int); insert into t values (5), (6) returning a", 2),
        ('\ufeffselect 9 as "Count"\r\n', 1),
        ("-- nothing to do", 0),
    ],
)
def test_a_query_counts_the_rows_it_last_returned_or_changed(db, sql, count):
    assert db.run(query(sql)).row_count == count


def test_a_saved_query_runs_on_its_own_connection(duck, postgres):
    both = Warehouse(duck.url, shop=postgres.url)
    saved = {"query_sql": "create table made(a int)", "query_connection": "shop"}
    both.run({"kind": "query", "query": "q"}, **saved)
    assert (duck.tables(), postgres.tables()) == ([], ["made"])


def test_a_failure_gives_the_databases_reason(db):
    assert "nope" in str(db.failure(query("select nope")))
    late = "select cast(case when i > 900000 then 'x' || i else '1' end as int)"
    assert "x9" in str(db.failure(query(f"{late} from generate_series(1, 900010) g(i)")))


def test_an_uncommitted_transaction_is_not_a_success(db):
    assert "did not commit" in str(db.failure(query("begin; create table t(a int)")))
    assert db.tables() == []


def test_copy_has_nowhere_to_go(postgres):
    assert "STDOUT" in str(postgres.failure(query("copy (select 1) to stdout")))


def test_a_stop_order_interrupts_the_query(db, threads):
    run = db.execution(query(f"begin; create table began(a int); commit; {ENDLESS[db.dialect]}"))
    running = threads.submit(execute, run)
    wait_until(db.tables)
    wait_until(lambda: run.stop.request() or running.done())
    assert isinstance(running.exception(), Stopped)


def test_rows_stream_in_batches_with_their_values(db):
    sql = """select i, 1.10::numeric(30, 20) as d, timestamptz '2026-01-01 12:00' as at,
        '{"a": 1.10}'::json as j from generate_series(1, 4500) g(i) order by i; -- all"""
    with db.session() as database, database.stream(sql) as result:
        batches = list(result.batches)
    assert [column.family for column in result.columns] == ["number", "number", "time", "json"]
    assert [len(batch) for batch in batches] == [2000, 2000, 500]
    assert batches[0][0] == (1, Decimal("1.1"), datetime(2026, 1, 1, 12, tzinfo=UTC), '{"a": 1.10}')


def test_a_stream_can_be_left_early(db):
    with db.session() as database:
        with database.stream("select unnest(array[1, 2, 3])", 2) as result:
            assert next(result.batches) == [(1,), (2,)]
        assert database.value("select 5") == 5


def test_times_that_python_lacks_stream_as_text(postgres):
    sql = "select 'infinity'::date, '0044-03-15 BC'::date, interval '1 month'"
    assert postgres.rows(sql) == [("infinity", "0044-03-15 BC", "1 mon")]


@pytest.mark.parametrize("password", ["hunter2", "x@hunter2", "hunter2/x", "hunter2%zz"])
def test_no_error_shows_a_password(postgres, password):
    url = urlsplit(postgres.url)
    wrong = Warehouse(f"postgresql://{url.username}:{password}@127.0.0.1:{url.port}{url.path}")
    message = str(wrong.failure(query("select 1")))
    assert "hunter2" not in message
    assert ("authentication failed" if password == "hunter2" else "malformed") in message


def test_connections_that_cannot_be_used(duck, tmp_path):
    with pytest.raises(RunFailed, match="no connection 'default' for the org 'acme'"):
        execute(execution(duck.settings, query("select 1"), org="acme"))
    other = Warehouse(duck.url, shop="oracle://me:hunter2@127.0.0.1/x")
    unknown = str(other.failure(query("select 1") | {"connection": "shop"}))
    assert "duckdb:///FILE" in unknown and "hunter2" not in unknown
    missing = Warehouse(f"duckdb:///{tmp_path}/no/folder.duckdb")
    assert "folder.duckdb" in str(missing.failure(query("select 1")))


def test_duckdb_reads_no_other_file_unless_allowed(duck, tmp_path):
    (tmp_path / "prices.csv").write_text("a\n1\n2\n")
    read = f"select * from '{tmp_path}/prices.csv'"
    for sql in (read, f"copy (select 1) to '{tmp_path}/o.csv'", f"attach '{tmp_path}/o.duckdb'"):
        assert "allow_external_access" in str(duck.failure(query(sql)))
    for sql in ("set enable_external_access = true", "reset lock_configuration"):
        assert "locked" in str(duck.failure(query(sql)))
    allowed = Settings(connections={"default": {"url": duck.url, "allow_external_access": True}})
    assert execute(execution(allowed, query(read))).row_count == 2


def test_duckdb_is_shared_by_runs_and_free_between_them(duck, threads):
    duck.do("create table t(a int)")
    wait([threads.submit(duck.run, query(f"insert into t values ({n})")) for n in range(20)])
    assert duck.value("select count(*) from t") == 20
    with held_by_another_program(duck):
        waiting = threads.submit(duck.run, query("select * from t"))
    assert waiting.result().row_count == 20


def test_waiting_for_a_duckdb_file_ends(duck, threads, monkeypatch):
    with held_by_another_program(duck):
        run = duck.execution(query("select 1"))
        waiting = threads.submit(execute, run)
        run.stop.request()
        assert isinstance(waiting.exception(), Stopped)
        monkeypatch.setattr(duck_files, "BUSY_WAIT_SECONDS", 0)
        assert "another program has open" in str(duck.failure(query("select 1")))


def test_an_archive_can_drop_what_duckdb_has_cached(duck):
    duck.do("create table t as select hash(i) as n from range(3000000) t(i)")
    cached = "select memory_usage_bytes >> 20 from duckdb_memory() where tag = 'BASE_TABLE'"
    with duck.session() as archive, archive.file.low_memory():
        archive.value("select sum(n) from t")
        assert archive.value(cached) > 20
        archive.file.drop_cache()
        assert archive.value(cached) <= 8
        assert archive.value("select current_setting('memory_limit')") == "224.0 MiB"


def test_an_archives_memory_limit_is_lifted_for_other_runs(duck):
    big = "select len(list(i)) from range(50000000) t(i)"
    with duck.session() as archive, archive.file.low_memory():
        with pytest.raises(RunFailed, match="Out of Memory"):
            archive.value(big)
        assert duck.value(big) == 50_000_000
