"""Loads from one database into another."""

from contextlib import ExitStack
from datetime import timedelta
from itertools import count

import psycopg
import pyarrow
import pytest

from ontick.services.worker.databases.duck import files, session
from ontick.services.worker.databases.duck.copying import DuckCopier
from ontick.services.worker.execution import RunFailed
from ontick.services.worker.kinds import load
from ontick.services.worker.tables import copying, cursor
from ontick.services.worker.tables.record import write_record
from support.warehouse import NOW, Warehouse
from support.warehouse_steps import Stepper

COPY = {"kind": "load", "source": "shop", "source_table": "t"}
MERGE = COPY | {"key": "id"}
FOLLOW = MERGE | {"cursor": "seen"}
# A row for each hour of 1 January, at seven seconds past.
SOURCE = """create table t as select i::int as id, 'v' || i as v,
    timestamp '2026-01-01 00:00:07' + i * interval '1 hour' as seen
    from generate_series(0, 9) g(i)"""


@pytest.fixture
def pair(request, new_url):
    """A source with SOURCE's table, and a target of the same kind unless the test names two."""
    dialects = request.param.split(" to ")
    source = Warehouse(new_url(dialects[0]))
    target = Warehouse(new_url(dialects[-1]), shop=source.url)
    with ExitStack() as kept_open:
        for end in (source, target):
            kept_open.enter_context(end.session())
        source.do(SOURCE)
        yield source, target


BOTH_WAYS = ["postgres to duckdb", "duckdb to postgres"]
across = pytest.mark.parametrize("pair", BOTH_WAYS, indirect=True)


@pytest.fixture(autouse=True)
def wait(monkeypatch):
    """The worker's clock stands still, until this moves it on by some minutes."""
    now = [NOW]
    monkeypatch.setattr(cursor, "clock", lambda: now[0])
    return lambda minutes: now.insert(0, now[0] + timedelta(minutes=minutes))


def rows(db, table="out", columns="id, v"):
    return db.rows(f"select {columns} from {table} order by 1, 2")


@across
def test_without_a_key_it_replaces_and_with_one_it_merges(pair):
    source, target = pair
    assert target.run(COPY).row_count == 10
    source.do("delete from t where id > 2; update t set v = 'new' where id = 1")
    assert target.run(COPY).row_count == 3
    assert rows(target) == rows(source, "t")

    source.do("update t set id = null where id = 0")
    for value in ("first", "second"):
        source.do(f"update t set v = '{value}' where id is null")
        assert target.run(MERGE).row_count == 3
    assert rows(target) == [(0, "v0"), (1, "new"), (2, "v2"), (None, "second")]
    assert target.run(MERGE, full_refresh=True).row_count == 3
    assert rows(target) == rows(source, "t")


@across
def test_a_cursor_looks_back_until_its_position_has_settled(pair, wait):
    source, target = pair
    source.do("insert into t values (90, 'from the future', '2999-01-01'), (91, 'never', null)")
    assert target.run(FOLLOW).row_count == 12
    source.do("insert into t values (10, 'late', '2026-01-01 08:30')")
    wait(59)
    # The last hour's three rows, and the two that have no place in the order.
    assert target.run(FOLLOW).row_count == 5
    wait(1)
    source.do("update t set v = 'later', seen = '2026-01-01 08:45' where id = 0")
    assert [target.run(FOLLOW).row_count for _ in range(2)] == [6, 2]
    source.do("update t set v = 'changed', seen = '2026-01-01 09:00:08' where id = 1")
    assert target.run(FOLLOW).row_count == 3
    source.do("insert into t values (11, 'very late', '2026-01-01 07:30')")
    target.run(FOLLOW | {"look_back_seconds": 7200})
    assert rows(target) == rows(source, "t")


@pytest.mark.parametrize("pair", ["postgres to duckdb"], indirect=True)
@pytest.mark.parametrize(
    ("column", "late", "prompt", "read"),
    [
        ("id", "20, 'late', null", "21, 'prompt', null", [1, 12, 1]),
        ("seen", "20, 'late', '2026-01-01 23:59'", "21, 'prompt', '2026-01-02 00:01'", [1, 2, 2]),
        ("day", "20, 'late', '2026-01-01 23:59'", "21, 'prompt', '2026-01-02 00:01'", [11, 12, 12]),
    ],
)
def test_a_transaction_that_commits_late_is_not_missed(pair, wait, column, late, prompt, read):
    source, target = pair
    job = FOLLOW | {"source_table": None, "sql": "select *, seen::date as day from t"}
    job |= {"cursor": column}
    with psycopg.connect(source.url) as slow:
        slow.execute(f"insert into t values ({late})")
        source.do(f"insert into t values ({prompt})")
        counts = [target.run(job).row_count for _ in range(2)]
    counts += [target.run(job).row_count for _ in range(2)]
    assert counts == [11, *read]
    wait(60)
    assert [target.run(job).row_count for _ in range(2)][-1] == 1
    assert rows(target) == rows(source, "t")


@across
def test_a_failure_before_the_commit_keeps_the_old_rows_and_position(pair, monkeypatch):
    source, target = pair
    job = FOLLOW | {"look_back_seconds": 0}
    target.run(job)
    source.do("update t set id = id * 5, seen = '2026-01-02 00:00:01' where id in (0, 2)")

    def write_and_fail(*arguments):
        write_record(*arguments)
        raise RunFailed("lost")

    with monkeypatch.context() as patch:
        patch.setattr(load, "write_record", write_and_fail)
        assert str(target.failure(job)) == "lost"
    assert len(rows(target)) == 10
    assert [target.run(job).row_count for _ in range(2)] == [3, 2]
    assert len(rows(target)) == 11


@pytest.mark.soak
@pytest.mark.parametrize("dialects", BOTH_WAYS)
def test_a_kill_at_any_step_neither_loses_nor_doubles(new_url, dialects):
    urls = [new_url(dialect) for dialect in dialects.split(" to ")]
    source, target = Warehouse(urls[0]), Warehouse(urls[1], shop=urls[0])
    job = FOLLOW | {"look_back_seconds": 0}
    change = "update t set id = id * 5, v = 'new', seen = '2026-01-02 00:00:01' where id in (0, 2)"
    before = []
    for script, added in ((SOURCE, []), (change, [(2, "v2")])):
        source.do(script)
        for steps in count():
            with Stepper(target.execution(job)) as run:
                assert run.advance(steps)
            if run.statement == "committed" and target.tables() and rows(target) != before:
                break
            assert (target.tables() and rows(target)) == before
        before = rows(target)
        assert steps > 3 and before == sorted(rows(source, "t") + added)
        # The last kill came after the commit, so the retry reads only the newest rows again.
        assert target.run(job, attempt=2).row_count == 1 + len(added)


@across
def test_the_position_is_not_used_for_other_rows_or_another_table(pair):
    source, target = pair
    job = FOLLOW | {"look_back_seconds": 0}
    source.do("create view other as select * from t")
    assert [target.run(job).row_count for _ in range(2)] == [10, 1]
    for change in ({"cursor": "id"}, {"key": ["id", "v"]}, {"source_table": "other"}):
        outcome = target.run(job | change)
        assert outcome.row_count == 10 and "Read every row" in outcome.note
    target.run(job)
    # Two loads may fill one table.
    assert [target.run(job | {"id": each, "table": "out"}).row_count for each in ("b", "out")] == [
        10,
        1,
    ]
    for script in ("drop table out", "delete from out"):
        target.do(script)
        assert [target.run(job).row_count for _ in range(2)] == [10, 1]
    assert target.run(job, full_refresh=True).row_count == 10
    assert target.run(job).row_count == 1
    target.do("comment on table out is 'mine'")
    assert "a comment of yours" in target.run(job).note
    assert rows(target) == rows(source, "t")


@across
def test_columns_are_added_and_widened_but_nothing_is_lost(pair):
    source, target = pair
    target.run(FOLLOW)
    source.do("alter table t add n int default 5")
    assert "Added the column n" in target.run(FOLLOW).note
    source.do("alter table t drop v; alter table t alter n type bigint using n + 5000000000")
    assert "n was integer, and is now bigint" in target.run(FOLLOW).note
    expected = [(f"v{i}", 5_000_000_005) for i in range(10)]
    assert rows(target, columns="v, n") == expected

    source.do("alter table t alter n type text using 'A7'")
    assert "n is bigint in" in str(target.failure(FOLLOW))
    assert rows(target, columns="v, n") == expected
    assert "Dropped from" in target.run(FOLLOW, full_refresh=True).note
    assert target.column("select distinct n from out") == ["A7"]


@across
def test_a_table_of_ones_own_keeps_the_types_that_hold_the_values(pair):
    source, target = pair
    target.do("create table out (id smallint primary key, v varchar(9))")
    assert target.run(FOLLOW).note == "Added the column seen"
    assert rows(target) == rows(source, "t")


def test_with_little_memory_duckdb_has_few_threads(duck, monkeypatch):
    monkeypatch.setattr(files, "_LOW_MEMORY_THREADS", 1)
    threads = "select current_setting('threads')"
    with duck.session() as database:
        usual = database.value(threads)
        with database.copier.receiving(database.tables.named("out")):
            assert database.value(threads) == 1
            assert duck.value(threads) == usual
        assert database.value(threads) == usual


def test_rows_that_do_not_fit_in_little_memory_are_read_again(duck, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_LOW_MEMORY_MIB", 16)
    shop = Warehouse(duck.url, shop=f"duckdb:///{tmp_path}/shop.duckdb")
    wide = "select i as id, repeat(md5(i::text), 6) as v from range(125000) t(i)"
    assert (
        shop.run({"kind": "load", "source": "shop", "sql": wide, "key": "id"}).row_count == 125000
    )
    assert duck.value("select count(distinct v) from out") == 125000
    with duck.session() as database:
        assert database.file.wide_tables == {"main.out"}


def test_a_batch_is_freed_before_the_commit(duck, monkeypatch):
    held, load_batch = [], DuckCopier.load

    def load_and_count(*arguments):
        held.append(pyarrow.total_allocated_bytes())
        return load_batch(*arguments)

    monkeypatch.setattr(DuckCopier, "load", load_and_count)
    monkeypatch.setattr(copying, "BATCH_BYTES", 1)
    monkeypatch.setattr(session, "BATCH_ROWS", 1000)
    duck.run(
        {"kind": "load", "source": "default", "sql": "select md5(range::text) from range(20000)"}
    )
    assert len(held) == 20 and held[-1] - held[1] < 200_000


@across
def test_of_two_rows_for_a_key_the_later_cursor_wins(pair):
    _, target = pair
    job = FOLLOW | {"source_table": None, "key": "k"}
    log = "select nullif(id % 2, 0) as k, v, seen, (id + 2)::numeric as n from t"
    for column in ("seen", "n"):
        assert target.run(job | {"sql": log, "cursor": column}).row_count == 2
        assert rows(target, columns="k, v") == [(1, "v9"), (None, "v8")]
    dated = job | {"sql": log + " where seen < ${rd}"}
    target.run(dated, run_date=NOW.replace(month=1, day=1, hour=5), historical=True)
    assert rows(target, columns="k, v") == [(1, "v9"), (None, "v8")]

    tied = "select 1 as k, v, date '2026-01-01' as seen from t"
    assert "10 rows have k = '1', and the same seen" in str(target.failure(job | {"sql": tied}))
    assert "10 rows have k = '1'" in str(target.failure(job | {"sql": tied, "cursor": None}))


@across
def test_mistakes_are_named(pair):
    source, target = pair
    unfit = {"postgres": "'NaN'::numeric(9, 2)", "duckdb": "'a' || chr(0)"}[source.dialect]
    for change, message in [
        ({"key": "idd"}, "key: the rows have no column 'idd'; did you mean 'id'"),
        ({"cursor": "v"}, "cursor: v is"),
        ({"source_table": "nope"}, "nope"),
        ({"source_table": None, "sql": f"select ',\"' a, {unfit} as odd, * from t"}, "odd has a"),
    ]:
        assert message in str(target.failure(FOLLOW | change))
    assert target.tables() == []
    assert "own source" in str(source.failure(COPY | {"source": "default", "table": "t"}))
