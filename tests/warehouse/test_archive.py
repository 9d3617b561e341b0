import psycopg
import pytest

from ontick.events.times import parse_time
from ontick.services.worker.databases.postgres.session import PostgresDatabase
from ontick.services.worker.execution import Stopped
from support.warehouse import Warehouse, execute, wait_until
from support.warehouse_steps import Stepper

JOB = {"kind": "archive", "source": "shop", "source_table": "orders", "date_field": "placed"}
JOB |= {"keep_days": 30}
CONTENT = "id, placed, note"


def fill(source, rows=6):
    source.do(f"""drop table if exists orders;
        create table orders(id int primary key, placed date, note text, deleted_at timestamptz);
        insert into orders select i, date '2025-01-01', 'n' || i, null
        from generate_series(1, {rows}) g(i)""")


def marked(source):
    return source.rows(f"select {CONTENT} from orders where deleted_at is not null order by id")


def archived(target):
    if "out" not in target.tables():
        return []
    return target.rows(f"select {CONTENT} from out order by id")


@pytest.fixture
def shop(postgres, duck):
    fill(postgres)
    return postgres, Warehouse(duck.url, shop=postgres.url)


def test_only_due_rows_are_copied_and_marked_and_none_deleted(ends):
    source, target = ends
    fill(source, 2)
    source.do("""insert into orders values (3, '2026-02-15', 'last day', null),
        (4, '2026-02-16', 'at the cutoff', null), (5, null, 'no date', null),
        (6, '2025-01-01', 'keep 100%', null), (7, '2025-01-01', 'marked', '2025-06-01')""")
    job = JOB | {"condition": "orders.note not like 'keep%' or id = 4; -- why not?"}
    cutoff = parse_time("2026-02-16")
    assert [target.run(job, cutoff=cutoff).row_count for _ in range(2)] == [3, 0]
    assert [row[0] for row in marked(source)] == [1, 2, 3, 7]
    assert archived(target) == marked(source)[:3]
    assert source.value("select count(*) from orders") == 7


def test_odd_names_a_unique_index_and_a_flag(ends):
    source, target = ends
    source.do("""create schema "A b";
        create table "A b"."it's {0}"("K%s" text, "from" timestamp, "a""{0}" int, "Gone" boolean);
        create unique index u on "A b"."it's {0}"("K%s");
        insert into "A b"."it's {0}"
        values ('', '2020-01-01', 1, false), ('b', '2020-01-01', 2, null)
    """)
    names = {"source_table": "A b.it's {0}", "key": "k%s", "date_field": "from"}
    job = JOB | names | {"deleted_column": "Gone", "table": "cold.x; y"}
    assert [target.run(job).row_count for _ in range(2)] == [2, 0]
    assert target.rows('select "K%s", "a""{0}" from cold."x; y" order by 1') == [("", 1), ("b", 2)]


@pytest.mark.parametrize(
    ("table", "fields", "message"),
    [
        ("id int, placed date, deleted_at date", {}, "no unique key on id"),
        ("id int, placed date, deleted_at date, primary key (id, placed)", {}, "no unique key"),
        ("id int primary key, placed date", {}, "has no column 'deleted_at'"),
        ("id int primary key, placed text, deleted_at date", {}, "not a date or a timestamp"),
        ("id int primary key, placed date, deleted_at int", {}, "must be a timestamp"),
        ("id int", {"source_table": "nope"}, "nope does not exist"),
        ("id int unique, placed date, deleted_at date", {"condition": "a) or (b"}, "unbalanced"),
        ("id int unique, placed date, deleted_at date", {"table": "orders"}, "its own archive"),
    ],
)
def test_what_cannot_be_archived_is_refused(db, table, fields, message):
    db.do(f"create table orders({table})")
    assert message in str(Warehouse(db.url, shop=db.url).failure(JOB | fields))
    assert db.tables() == ["orders"]


def test_a_null_key_is_refused(db):
    db.do("""create table orders(id int unique, placed date, deleted_at date);
        insert into orders values (1, '2020-01-01', null), (null, '2020-01-01', null)""")
    assert "id is NULL" in str(Warehouse(db.url, shop=db.url).failure(JOB))
    assert db.value("select count(deleted_at) from orders") == 0


@pytest.mark.server
def test_the_same_name_in_another_database_is_fine(new_url):
    source = Warehouse(new_url("postgres"))
    fill(source)
    target = Warehouse(new_url("postgres"), shop=source.url)
    assert target.run(JOB | {"table": "orders"}).row_count == 6


def test_a_copy_that_differs_marks_nothing(ends):
    source, target = ends
    fill(source)
    source.do("alter table orders add price numeric(9, 3); update orders set price = id / 2.0")
    source.do("update orders set price = 0.125 where id = 6")
    target.do("create table out(id bigint, price numeric(9, 2))")
    failure = target.failure(JOB)
    assert "price differs in 1 of 6 rows" in str(failure) and not failure.in_doubt
    assert marked(source) == archived(target) == []
    source.do("update orders set price = 0.12 where id = 6")
    assert target.run(JOB).row_count == 6


def test_a_copy_that_is_dropped_marks_nothing(postgres):
    fill(postgres)
    postgres.do("""create table out(like orders);
        create function lose() returns trigger language plpgsql
            as 'begin return case when new.id <> 4 then new end; end';
        create trigger lose before insert on out for each row execute function lose()""")
    assert "5 rows for 5" in str(Warehouse(postgres.url, shop=postgres.url).failure(JOB))
    assert marked(postgres) == []


def test_a_reused_key_loses_nothing_and_a_new_column_is_added(ends):
    source, target = ends
    fill(source, 1)
    target.run(JOB)
    source.do("delete from orders; alter table orders add extra int")
    source.do("insert into orders values (1, '2025-02-02', 'another', null, 5)")
    assert "out_superseded: 1" in target.run(JOB).note
    assert target.rows("select note, extra from out") == [("another", 5)]
    assert target.rows("select note, extra from out_superseded") == [("n1", None)]


# test_on_the_stack.py has the short form of this, for every run of the tests.
@pytest.mark.soak
@pytest.mark.slow(30)
@pytest.mark.parametrize(
    "ends",
    [
        "postgres to duckdb",
        "postgres to postgres",
        "duckdb to duckdb",
        "duckdb to postgres",
        "duckdb to itself",
    ],
    indirect=True,
)
def test_killed_at_each_step_while_the_source_is_written(ends):
    source, target = ends
    all_or_nothing = set()
    fill(source, 4)
    for step in range(200):
        with Stepper(target.execution(JOB)) as run:
            marking = False
            for done in range(step):
                # From the update to its commit, a writer of these rows would only wait.
                if not marking and done % 4 == 3:
                    run.write(
                        source.url,
                        f"update orders set note = 'at {done}' where id = {2 + done % 3};"
                        f"insert into orders values ({100 + done}, '2025-01-01', 'late', null)",
                    )
                marking = marking or run.statement.startswith("UPDATE")
                if not run.advance():
                    break
        # Opening a DuckDB file costs more than all that is done in it, so it is held open.
        with source.session(), target.session():
            copies, retired = archived(target), marked(source)
            assert set(retired) <= set(copies)
            assert len({row[0] for row in copies}) == len(copies)
            all_or_nothing.add(tuple(retired))
            target.run(JOB)
            assert archived(target) == source.rows(f"select {CONTENT} from orders order by id")
            assert source.value("select count(*) - count(deleted_at) from orders") == 0
            fill(source, 4)
            target.do("drop table out; drop table if exists out_superseded")
        if run.outcome:
            break
    assert step > 15 and "left unmarked" in run.outcome.note
    assert sorted(map(len, all_or_nothing)) == [0, run.outcome.row_count]


def waits_for_a_lock(source):
    return source.value(
        "select count(*) from pg_stat_activity"
        " where datname = current_database() and wait_event_type = 'Lock'"
    )


def test_a_row_being_changed_as_it_is_marked_is_left(shop, threads):
    source, target = shop
    with source.session() as writer, writer.transaction():
        writer.execute("update orders set note = 'new' where id = 3")
        running = threads.submit(target.run, JOB)
        wait_until(lambda: waits_for_a_lock(source))
    assert running.result().row_count == 5
    assert [row[0] for row in marked(source)] == [1, 2, 4, 5, 6]


def test_a_stop_in_the_middle_of_marking_marks_nothing(shop, threads):
    source, target = shop
    run = target.execution(JOB)
    with source.session() as writer, writer.transaction():
        writer.execute("select from orders where id = 5 for update")
        running = threads.submit(execute, run)
        wait_until(lambda: waits_for_a_lock(source))
        run.stop.request()
        assert isinstance(running.exception(), Stopped)
    assert marked(source) == []


@pytest.mark.parametrize(("commit", "in_doubt"), [(1, False), (2, True)])
def test_only_a_lost_commit_of_the_marking_is_in_doubt(shop, monkeypatch, commit, in_doubt):
    source, target = shop
    send, commits = PostgresDatabase._end, []

    def cut_off(database, sql):
        commits.append(sql == "COMMIT")
        if sql == "COMMIT" and sum(commits) == commit:
            with psycopg.connect(source.url) as other:
                pid = database.connection.info.backend_pid
                other.execute(f"select pg_terminate_backend({pid}, 10000)")
        send(database, sql)

    monkeypatch.setattr(PostgresDatabase, "_end", cut_off)
    assert target.failure(JOB).in_doubt is in_doubt


def test_two_runs_at_once_archive_each_row_once(ends, threads):
    source, target = ends
    fill(source, 500)
    runs = [threads.submit(target.run, JOB) for _ in range(2)]
    assert sum(run.result().row_count for run in runs) == 500
    assert archived(target) == marked(source)
