"""Plain queries pass on a PostgreSQL session or an open DuckDB file, and nothing else with it."""

import secrets
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from ontick.infra.settings import Settings
from ontick.services.worker.databases import open_database
from ontick.services.worker.databases import postgres as adapter
from ontick.services.worker.databases.duck import bursts, files
from ontick.services.worker.databases.postgres import idle_sessions
from ontick.services.worker.execution import RunFailed, Stopped
from support.pgbouncer import pgbouncer
from support.warehouse import ENDLESS, Warehouse, execute, execution, wait_until

PID = "select pg_backend_pid()"


def query(sql):
    return {"kind": "query", "sql": sql}


def value(warehouse, sql, org="default", name="default", **assignment):
    """What the SQL gives in the session that a query job with that SQL gets."""
    run = execution(warehouse.settings, query(sql), org, **assignment)
    with open_database(run, name) as database:
        return database.value(sql)


@pytest.fixture
def idle(monkeypatch):
    """Sessions last however slow the machine is."""
    monkeypatch.setattr(idle_sessions, "IDLE_SECONDS", 600)
    monkeypatch.setattr(idle_sessions, "MAX_AGE_SECONDS", 600)
    monkeypatch.setattr(adapter, "_idle", sessions := idle_sessions.IdleSessions())
    yield
    for session in sessions._sessions:
        session.connection.close()


@pytest.fixture
def admin(postgres):
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        yield connection


def is_open(admin, pid):
    return admin.execute("select from pg_stat_activity where pid = %s", [pid]).rowcount


def test_nothing_passes_to_the_next_run_of_a_session(postgres, admin, idle):
    admin.execute("""
        create sequence numbers;
        create function untidy() returns void language plpgsql as $$ begin
            create temp table mine(a int);
            execute 'prepare mine as select 1';
            execute 'declare mine cursor with hold for select 1';
            listen mine;
            perform pg_advisory_lock(7), nextval('numbers'), setseed(0.5);
            set timezone = 'Asia/Tokyo';
            set datestyle = 'German';
            set search_path = pg_catalog;
            set default_transaction_read_only = on;
            set role pg_monitor;
        end $$""")
    state = """select array[pg_backend_pid()::text, current_user::text,
        (select string_agg(name || '=' || setting, ' ' order by name) from pg_settings
            where name in ('TimeZone', 'DateStyle', 'search_path', 'extra_float_digits',
                'default_transaction_read_only')),
        (select count(*) from pg_locks where pid = pg_backend_pid() and objid = 7)::text,
        (select count(*) from pg_prepared_statements)::text,
        (select count(*) from pg_cursors)::text,
        (select count(*) from pg_listening_channels())::text, to_regclass('pg_temp.mine')::text]"""
    before, randoms = value(postgres, state), set()
    for _ in range(2):
        postgres.run(query("select untidy()"))
        # The lock is free once the run has ended, and not only when the next begins.
        assert admin.execute("select pg_try_advisory_xact_lock(7)").fetchone() == (True,)
        randoms.add(value(postgres, "select random()"))
        assert value(postgres, state) == before
    assert len(randoms) == 2
    assert "not yet defined" in str(postgres.failure(query("select currval('numbers')")))


def test_a_session_is_in_the_zone_of_its_new_run(postgres, idle):
    sql = "select array[pg_backend_pid()::text, current_setting('TimeZone')]"
    pid, zone = value(postgres, sql, run_timezone="Asia/Tokyo")
    assert (zone, value(postgres, sql)) == ("Asia/Tokyo", [pid, "UTC"])


@pytest.mark.parametrize("sql", ["set app.who = 'me'", "select set_config('app.who', 'me', false)"])
def test_a_custom_setting_is_unknown_to_the_next_run(postgres, idle, sql):
    postgres.run(query("select 1"))
    postgres.run(query(sql))
    assert value(postgres, "select current_setting('app.who', true)") is None


def test_a_script_that_sets_things_gets_a_new_session(postgres, idle):
    postgres.run(query("select 1 as a into temp mine"))
    assert postgres.run(query("set temp_buffers = '9MB'; select 1")).row_count == 1


def test_a_default_that_a_job_changes_holds_for_the_next(postgres, admin, idle):
    with open_database(postgres.execution(query("select 1")), "default"):
        postgres.run(query(f"alter database {admin.info.dbname} set work_mem = '5MB'"))
    try:
        assert value(postgres, "select current_setting('work_mem')") == "5MB"
    finally:
        admin.execute(f"alter database {admin.info.dbname} reset work_mem")


def test_a_session_stays_with_its_org_and_connection(postgres, admin, idle):
    shared = {"url": postgres.url, "orgs": ["default", "acme"]}
    postgres.settings = Settings(connections={"default": shared, "other": shared})
    owners = [{}, {"org": "acme"}, {"org": "acme", "name": "other"}]
    pids = [value(postgres, PID, **owner) for owner in owners]
    assert len(set(pids)) == 3
    # One run at a time never holds more than one session.
    wait_until(lambda: not any(is_open(admin, pid) for pid in pids[:2]))


def test_a_failed_or_stopped_session_is_closed(postgres, admin, idle, threads):
    failed = value(postgres, PID)
    postgres.failure(query("select 1 / 0"))
    stopped = value(postgres, PID)
    run = postgres.execution(query(ENDLESS["postgres"]))
    running = threads.submit(execute, run)
    asleep = f"select from pg_stat_activity where pid = {stopped} and wait_event = 'PgSleep'"
    wait_until(lambda: admin.execute(asleep).rowcount)
    wait_until(lambda: run.stop.request() or running.done())
    assert isinstance(running.exception(), Stopped)
    late = postgres.execution(query(PID))
    with open_database(late, "default") as database:
        stopped_late = database.value(PID)
        late.stop.request()
    assert len({failed, stopped, stopped_late, value(postgres, PID)}) == 4


def test_a_dead_idle_session_fails_no_run(postgres, admin, idle):
    admin.execute("create table t(a int)")
    admin.execute("select pg_terminate_backend(%s, 60000)", [value(postgres, PID)])
    assert postgres.run(query("insert into t values (1)")).row_count == 1
    assert admin.execute("select count(*) from t").fetchone() == (1,)


def test_an_old_session_signs_in_again(postgres, admin, idle, monkeypatch):
    role, url = f"role_{secrets.token_hex(4)}", urlsplit(postgres.url)
    admin.execute(f"create role {role} login password 'secret'")
    try:
        theirs = Warehouse(f"postgresql://{role}:secret@{url.hostname}:{url.port}{url.path}")
        theirs.run(query("select 1"))
        admin.execute(f"alter role {role} nologin")
        monkeypatch.setattr(idle_sessions, "MAX_AGE_SECONDS", 0)
        assert "not permitted to log in" in str(theirs.failure(query("select 1")))
    finally:
        admin.execute(f"drop role {role}")


def test_an_idle_session_is_soon_closed(postgres, admin):
    pid = value(postgres, PID)
    wait_until(lambda: not is_open(admin, pid))


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_no_session_of_a_pooler_is_kept(postgres, idle, mode):
    with pgbouncer(postgres.url, mode, default_pool_size=1) as url:
        with open_database(Warehouse(url).execution(query("select 1")), "default") as database:
            database.run_script("select 1")
        assert database.connection.closed


@pytest.fixture
def openings(monkeypatch):
    opened, open_file = [], files.open_file
    monkeypatch.setattr(files, "open_file", lambda *how: opened.append(how) or open_file(*how))
    return opened


def overlap(duck, sql="select 1"):
    """Runs the SQL while another plain query has the file, and then ends that one."""
    with open_database(duck.execution(query("select 1")), "default"):
        duck.run(query(sql))


def another_program_can_open(duck):
    code = "import duckdb, sys; duckdb.connect(sys.argv[1])"
    command = [sys.executable, "-c", code, duck.url.removeprefix("duckdb:///")]
    return subprocess.run(command, capture_output=True).returncode == 0


def test_a_duckdb_file_is_handed_over_and_is_free_once_the_last_run_ends(
    duck, openings, threads, monkeypatch
):
    monkeypatch.setattr(bursts, "GAP_SECONDS", 600)
    first = threads.submit(overlap, duck, "select 1")
    file = wait_until(lambda: openings and files.duck_file(openings[0][0]))
    wait_until(lambda: file._burst._arrivals == 2 and not file._sessions and file._root)
    with file._lock:
        monkeypatch.setattr(bursts, "GAP_SECONDS", 0.01)
    assert duck.run(query("select 1")).row_count == 1
    first.result()
    assert len(openings) == 1
    assert another_program_can_open(duck)


def test_a_lone_run_does_not_wait_for_another(duck, openings, monkeypatch):
    monkeypatch.setattr(bursts, "GAP_SECONDS", 6000)
    duck.run(query("select 1"))
    duck.run(query("select 1"))
    assert len(openings) == 2


def test_what_a_script_leaves_in_duckdb_is_not_handed_over(duck, monkeypatch):
    monkeypatch.setattr(bursts, "GAP_SECONDS", 6000)
    overlap(duck, "attach ':memory:' as mine; create table mine.t(a int)")
    with pytest.raises(RunFailed, match="mine"):
        duck.run(query("select * from mine.t"))


def test_a_duckdb_file_is_opened_afresh_after_a_failure(duck, openings, monkeypatch):
    monkeypatch.setattr(bursts, "GAP_SECONDS", 6000)
    with open_database(duck.execution(query("select 1")), "default"):
        duck.failure(query("select nope"))
    duck.run(query("select 1"))
    assert len(openings) == 2


def test_an_endless_burst_lets_another_worker_have_the_file(duck, threads, monkeypatch):
    monkeypatch.setattr(bursts, "PAUSE_EVERY_SECONDS", 1)
    monkeypatch.setattr(bursts, "_SESSIONS_IN_A_LONG_BURST", 2)
    duck.do("create table t(a int)")
    done = threading.Event()

    def keep_querying():
        while not done.is_set():
            duck.run(query("insert into t values (1)"))

    querying = [threads.submit(keep_querying) for _ in range(3)]
    code = "from support.warehouse import *; Warehouse(input()).do('insert into t values (2)')"
    try:
        tests = str(Path(__file__).parent.parent)
        subprocess.run(
            [sys.executable, "-c", code], input=duck.url, text=True, cwd=tests, check=True
        )
    finally:
        done.set()
    assert [each.result() for each in querying] == [None] * 3
    assert duck.column("select distinct a from t order by a") == [1, 2]
