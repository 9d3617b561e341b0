"""Which files a load takes, and what becomes of their rows."""

import os
import time
from datetime import date
from decimal import Decimal
from itertools import count

import pytest

from ontick.events.jobs import JOB
from ontick.infra.delivery_settings import FilePlace
from ontick.services.worker.execution import NoFile, StopSignal
from ontick.services.worker.files.target import FileTarget
from support.drops import Drops
from support.receivers import sftp_server
from support.s3 import s3_server
from support.warehouse import Warehouse
from support.warehouse_steps import Stepper

pytestmark = pytest.mark.usefixtures("kept_open")
FULL = {"full_refresh": True}


def test_each_file_is_appended_once_and_whole(db, tmp_path):
    drops = Drops(db, tmp_path / "in")
    assert drops.load().note == "No file matches * in drops"
    first = drops.put("1.csv", "id,amount,day\n1,5,\n")
    drops.put("2 [it's].csv", "ID,Amount,day,note\n2,2.25,2027-03-04,new\n")
    drops.put("3.csv", "id,amount\n3,1\n4,lots\n")
    drops.put("4.csv", "id\n5\n")
    drops.put(".5.csv.part", "id\n6\n")
    assert drops.failure().startswith("3.csv, line 3: amount is 'lots', which is not")
    assert db.rows("select id, amount, day, note, _file from out order by id") == [
        (1, 5, None, None, "1.csv"),
        (2, Decimal("2.25"), date(2027, 3, 4), "new", "2 [it's].csv"),
    ]

    # Were the first file read again, this would show.
    facts = first.stat()
    first.write_bytes(b"x" * facts.st_size)
    os.utime(first, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    drops.put("3.csv", "id,amount\n3,1\n")
    drops.put("2 [it's].csv", "id\n20\n")
    assert drops.load().row_count == 3
    assert drops.load().note == "No new file"
    assert db.column("select id from out order by id") == [1, 3, 5, 20]

    first.unlink()
    drops.put("4.csv", "id\n5,6\n")
    assert "4.csv, line 1" in drops.failure(FULL)
    assert db.value("select count(*) from out") == 4
    drops.put("4.csv", "id\n5\n")
    drops.load(FULL, columns={"id": "text"})
    assert db.rows("select * from out order by id")[0] == ("20", "2 [it's].csv", None)
    db.do("drop table out")
    assert drops.load().row_count == 3


def test_with_a_key_the_later_file_wins_whenever_it_came(db, tmp_path):
    drops = Drops(db, tmp_path / "in")
    # Most collations would put these two the other way round.
    drops.put("B.csv", "id,v\n1,old\n2,old\n3,old\n,old\n")
    drops.put("a.csv", "id,v\n2,later\n,later\n")
    drops.load(key="id")
    drops.put("B.csv", "id,v\n1,fixed\n2,fixed\n")
    drops.put("A.csv", "id,v\n1,earliest\n4,earliest\n")
    drops.load(key="id")
    expected = [(1, "fixed"), (2, "later"), (4, "earliest"), (None, "later")]
    assert db.rows("select id, v from out order by id nulls last") == expected
    drops.put("b.csv", "id,v\n1,x\n1,y\n")
    assert drops.failure(key="id") == (
        "b.csv: The key must tell the rows apart, but 2 rows have id = '1'"
    )


def test_a_row_returns_when_the_file_that_overrode_it_drops_its_key(db, tmp_path):
    drops = Drops(db, tmp_path / "in")
    first = drops.put("[1].csv", "id,v\n1,first\n2,first\n3,first\n")
    drops.put("a.csv", "id,v\n2,second\n")
    drops.put("b.csv", "id,v\n1,third\n2,third\n3,third\n4,third\n")
    drops.load(key="id")
    drops.put("b.csv", "id,v\n3,fixed\n")
    assert drops.load(key="id").note == "Loaded 1 file"
    assert db.column("select v from out order by id") == ["first", "second", "fixed"]
    first.unlink()
    drops.put("b.csv", "id,v\n")
    assert "b.csv no longer has 1 of its keys" in drops.load(key="id").note


@pytest.mark.soak
@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_a_kill_at_any_step_leaves_whole_files_that_are_not_loaded_again(
    new_url, tmp_path, dialect
):
    db = Warehouse(new_url(dialect))
    drops = Drops(db, tmp_path / "in")
    for steps in count():
        db.do("drop table if exists out")
        drops.put("1.csv", "id\n1\n2\n")
        drops.load(pattern="1.csv")
        drops.put("1.csv", "id\n3\n4\n")
        drops.put("2.csv", "id\n5\n6\n")
        with Stepper(db.execution(drops.job())) as run:
            has_more = run.advance(steps)
        assert db.column("select id from out order by id") in ([1, 2], [3, 4], [3, 4, 5, 6])
        drops.load()
        assert db.column("select id from out order by id") == [3, 4, 5, 6]
        if not has_more:
            break
    assert steps > 6


def test_a_table_of_ones_own_keeps_its_types(db, tmp_path):
    drops = Drops(db, tmp_path / "in")
    db.do("create table out (id smallint primary key, r real, v varchar(5), n int default 7)")
    drops.put("1.csv", "id,r,v\n1,0.5,007\n")
    assert drops.load(key="id").note == "Loaded 1 file"
    assert db.rows("select * from out") == [(1, 0.5, "007", 7, "1.csv")]


def test_a_file_that_is_being_written_waits_with_those_after_it(duck, tmp_path, monkeypatch):
    drops = Drops(duck, tmp_path / "in")
    growing = [drops.put(f"{n}.csv", f"id\n{n}\n") for n in (1, 2, 3)][1]
    os.utime(growing, (time.time() + 3600,) * 2)
    with monkeypatch.context() as patch:
        patch.setattr(StopSignal, "sleep", lambda *_: drops.put("2.csv", "id\n2\n2"))
        assert "2.csv is still being written" in drops.load().note

    add = FileTarget.add

    def add_and_grow(*arguments):
        row_count = add(*arguments)
        drops.put("2.csv", "id\n2\n22\n")
        return row_count

    with monkeypatch.context() as patch:
        patch.setattr(FileTarget, "add", add_and_grow)
        assert "2.csv is still being written" in drops.load().note
    assert duck.column("select id from out") == [1]
    drops.load()
    assert duck.column("select id from out") == [1, 2, 22, 3]


def test_a_dated_pattern_takes_only_the_file_of_its_date(duck, tmp_path):
    drops, pattern = Drops(duck, tmp_path / "in"), "${rd:%Y/%m}/orders_${rd}.csv"
    drops.put("2026/03/orders_2026-03-17.csv", "id\n17\n")
    with pytest.raises(NoFile, match=r"^2026/03/orders_2026-03-18\.csv in drops$"):
        drops.load(pattern=pattern)
    drops.load(pattern="**/*.csv")
    drops.put("2026/03/orders_2026-03-18.csv", "id\n18\n")
    assert [drops.load(run, pattern=pattern).row_count for run in ({}, {}, FULL)] == [1, 0, 1]
    assert duck.column("select id from out") == [17, 18]


@pytest.mark.parametrize("pattern", ["../*", "/etc/*", "a/../../b", "s3://b/*", "a\\b", "${x}"])
def test_a_pattern_that_could_leave_its_place_is_refused(pattern):
    with pytest.raises(ValueError, match="pattern"):
        JOB.validate_python({"id": "a", "kind": "load", "files": "drops", "pattern": pattern})


@pytest.mark.parametrize("scheme", ["file", "sftp"])
def test_folders_are_listed_and_read_and_no_link_leads_out(duck, tmp_path, scheme):
    with sftp_server(tmp_path / "sftp") as server:
        drops = Drops(duck, server.folder, server.settings if scheme == "sftp" else None)
        watch = {"kind": "datagroup", "files": "drops", "pattern": "*/*.csv"}
        drops.put("a/1.csv", "id\n1\n")
        before = duck.run(watch).value
        assert drops.load(pattern="*/*.csv").row_count == 1
        drops.put("a/other.txt", "")
        assert duck.run(watch).value == before
        drops.put("a/1.csv", "id\n2\n")
        assert duck.run(watch).value != before

        (server.folder.parent / "private.csv").write_text("id\n9\n")
        (server.folder / "up").symlink_to("..")
        (server.folder / "2.csv").symlink_to("../private.csv")
        assert drops.failure(pattern="up/*.csv") == "up is a link that leads out of the place"
        assert drops.failure(pattern="*.csv") == "2.csv is a link that leads out of the place"
        assert "no file place 'drops' for the org 'acme'" in drops.failure({"org": "acme"})


def test_a_bucket_is_listed_and_read(duck, tmp_path, monkeypatch):
    with s3_server(monkeypatch) as s3:
        drops = Drops(duck, tmp_path / "unused", s3.settings)

        def put(key, n):
            s3.client.put_object(Bucket=s3.bucket, Key=key, Body=f"id\n{n}\n")

        for n, key in enumerate(["daily/1.csv", "daily/a/2.csv", "daily2/3.csv", "4.csv"], 1):
            put(key, n)
        drops.load(pattern="**/*.csv")
        put("daily/1.csv", 10)
        assert drops.load(pattern="**/*.csv").row_count == 1
        assert duck.rows("select * from out order by 1") == [(2, "a/2.csv"), (10, "1.csv")]
        duck.settings.files["drops"] = FilePlace(**s3.settings | {"url": "s3://absent"})
        assert "Cannot read the place 'drops': S3 answered NoSuchBucket" in drops.failure()
