"""What users attach to a PostgreSQL table outlives its refreshes."""

import asyncio
import secrets
from urllib.parse import urlsplit

import pytest

from ontick.services.worker.databases.postgres import swap
from support.stack import until
from support.warehouse import Warehouse


@pytest.fixture(autouse=True)
def every_table_is_large(monkeypatch):
    monkeypatch.setattr(swap, "SWAP_FROM_BYTES", 0)


@pytest.fixture
def role(postgres):
    name = f"role_{secrets.token_hex(4)}"
    postgres.do(f"create role {name} login password 'x'; grant all on schema public to {name}")
    yield name
    postgres.do(f"drop owned by {name} cascade; drop role {name}")


def build(db, columns):
    return db.run({"kind": "model", "sql": f"select {columns}"})


def identity(db):
    return db.value("select 'out'::regclass::oid")


@pytest.mark.parametrize(
    "columns",
    ["2 as a, 'x' as b", "0 as c, 2 as a, 'x' as b", "2::bigint as a, 'x' as b", "2 as a"],
)
@pytest.mark.parametrize("materialized", [False, True])
def test_views_and_grants_survive(postgres, role, columns, materialized):
    build(postgres, "1 as a, 'x' as b")
    postgres.do(f"""
        create view "First" with (security_barrier) as select a from out where '%' <> '';
        create view second as select f.a from "First" f, out;
        comment on view second is 'it''s mine';
        alter view "First" owner to {role};
        grant select on out to {role} with grant option;
        grant select (a) on second to {role};
        alter default privileges in schema public grant delete on tables to {role};
    """)
    if materialized:
        postgres.do("create materialized view kept as select a from out; create index on kept(a)")
    build(postgres, columns)
    assert postgres.rows("select * from second") == [(2,)]
    assert postgres.rows(f"""select
        has_table_privilege('{role}', 'out', 'select with grant option'),
        has_column_privilege('{role}', 'second', 'a', 'select'),
        has_table_privilege('{role}', 'out', 'delete'),
        has_table_privilege('{role}', 'second', 'delete'),
        obj_description('second'::regclass), relowner::regrole::text, reloptions
        from pg_class where relname = 'First'""") == [
        (True, True, False, False, "it's mine", role, ["security_barrier=true"])
    ]
    assert (
        postgres.value("select count(*) from pg_indexes where tablename = 'kept'") == materialized
    )
    assert postgres.tables() == ["out"]


@pytest.mark.parametrize("columns", ["2 as b", "'text' as a"])
def test_a_change_that_would_break_a_view_fails_and_names_it(postgres, columns):
    build(postgres, "1 as a")
    postgres.do("create view doubled as select a * 2 as a from out")
    assert "doubled" in str(postgres.failure({"kind": "model", "sql": f"select {columns}"}))
    assert postgres.column("select a from doubled") == [2]


def test_a_large_table_is_swapped_unless_that_would_lose_something(postgres):
    build(postgres, "1 as a")
    postgres.do("create view v as select * from out")
    before = identity(postgres)
    build(postgres, "2 as a")
    assert identity(postgres) != before
    for attach, detach in [
        ("create unique index i on out(a)", "drop index i"),
        ("comment on column out.a is 'a'", "comment on column out.a is null"),
        ("create policy p on out using (true)", "drop policy p on out"),
        ("alter table out alter a set not null", "alter table out alter a drop not null"),
    ]:
        postgres.do(attach)
        before = identity(postgres)
        build(postgres, "2 as a")
        assert identity(postgres) == before, attach
        postgres.do(detach)


def test_a_reader_that_stays_holds_up_nothing(postgres):
    build(postgres, "1 as a")
    with postgres.session() as reader, reader.transaction():
        reader.execute("set transaction isolation level repeatable read")
        assert reader.value("select a from out") == 1
        build(postgres, "2 as a")
        assert reader.value("select a from out") == 1
    assert (postgres.value("select a from out"), postgres.tables()) == (2, ["out"])


async def test_the_swap_outwaits_a_vacuum_and_holds_up_no_reader_meanwhile(postgres):
    build(postgres, "1 as a")
    before = identity(postgres)
    outwaited = """select count(*) from pg_locks where relation = 'out'::regclass and not granted
        and waitstart < clock_timestamp() - current_setting('deadlock_timeout')::interval"""
    with postgres.session() as vacuum, vacuum.transaction():
        vacuum.execute("lock out in share update exclusive mode")
        building = asyncio.create_task(asyncio.to_thread(build, postgres, "2 as a"))
        await until(lambda: building.done() or postgres.value(outwaited))
        assert postgres.value("select a from out") == 1
    await building
    assert identity(postgres) != before


def test_an_ordinary_user_refreshes_under_someone_elses_view(postgres, role):
    url = urlsplit(postgres.url)
    ordinary = Warehouse(f"postgresql://{role}:x@127.0.0.1:{url.port}{url.path}")
    build(ordinary, "1 as a")
    build(ordinary, "2 as a")
    postgres.do("create view theirs as select a from out")
    build(ordinary, "3 as a, 4 as b")
    assert postgres.column("select a from theirs") == [3]


def test_no_delete_cascades_into_another_table(postgres):
    build(postgres, "1 as a")
    postgres.do("""alter table out add primary key (a);
        create table notes(a int references out on delete cascade); insert into notes values (1)""")
    assert "notes" in str(postgres.failure({"kind": "model", "sql": "select 1 as a"}))
    assert postgres.column("select a from notes") == [1]
