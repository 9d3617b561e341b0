"""`refresh: merge` of datasets and models."""

from datetime import timedelta

import pytest

from support.warehouse import NOW

pytestmark = pytest.mark.usefixtures("kept_open")
JOB = {"kind": "model", "refresh": "merge", "key": ["region", "sku"], "sql": "select * from t"}
TIMED = JOB | {"time_column": "seen"}


@pytest.fixture
def filled(db):
    db.do(
        "create table t(region text, sku int, n int, seen date); insert into t values"
        " ('eu', 1, 1, '2026-03-01'), (null, 1, 2, '2026-03-02'), ('eu', null, 3, '2026-03-17')"
    )


def numbers(db):
    return db.column("select n from out order by n")


def test_rows_are_updated_by_key_and_none_is_deleted(db, filled):
    assert db.run(JOB).row_count == 3
    db.do("alter table out add mine int; update out set mine = 7")
    db.do("update t set n = n + 10; update t set sku = 2 where n = 11")
    assert db.run(JOB).row_count == 3
    assert db.rows("select n, mine from out order by n") == [(1, 7), (11, None), (12, 7), (13, 7)]

    db.do("insert into t values (null, 1, 4, null)")
    for job, run in [(JOB, {}), (JOB, {"full_refresh": True}), (JOB | {"table": "new"}, {})]:
        assert "2 rows have region = NULL, sku = '1'" in str(db.failure(job, **run))
    assert numbers(db) == [1, 11, 12, 13] and db.tables() == ["out", "t"]
    db.do("delete from t where n = 4")
    db.run(JOB, full_refresh=True)
    assert numbers(db) == [11, 12, 13]

    assert "no column 'nope'" in str(db.failure(JOB | {"key": "nope"}))
    assert "time_column: n is" in str(db.failure(JOB | {"time_column": "n"}))
    rekeyed = JOB | {"key": "k", "sql": "select n as k from t"}
    assert "--full-refresh" in str(db.failure(rekeyed))


def test_a_row_that_enters_the_window_is_not_doubled(db, filled):
    db.run(TIMED)
    db.do("update t set n = n + 10; update t set seen = '2026-03-18' where region is null")
    assert db.run(TIMED, last_success_started_at=NOW).row_count == 2
    assert numbers(db) == [1, 12, 13]
    wider = TIMED | {"sql": "select *, 'x' as extra from t"}
    assert db.run(wider, last_success_started_at=NOW).row_count == 3
    assert db.value("select count(extra) from out") == 3


def test_a_backfill_in_any_order_leaves_each_keys_newest_row(db, filled):
    job = TIMED | {"key": "sku"}
    for day in (2, 1):
        start = NOW.replace(day=day, hour=0, minute=0)
        dates = {"run_date": start, "run_date_end": start + timedelta(days=1)}
        assert db.run(job, historical=True, **dates).row_count == 1
        assert numbers(db) == [2]
    # The first live run fills in what the backfill left out.
    db.do("delete from t where n = 1; update t set seen = '2026-01-01' where n = 3")
    db.run(job, last_success_started_at=NOW)
    assert numbers(db) == [2, 3]
