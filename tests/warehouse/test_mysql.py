"""What is particular to MySQL and MariaDB. The conformance tests hold the rest."""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from ontick.events.times import parse_time
from ontick.services.worker.databases.mysql import connect_driver
from ontick.services.worker.execution import Stopped
from support.reports import written
from support.warehouse import Warehouse, execute, wait_until

WIDE = "9" * 35 + "." + "1" * 30
# Each type, a value, that value in a JSON report, and once it is loaded.
VALUES = [
    ("tinyint(1)", "2", 2, 2),
    ("tinyint unsigned", "255", 255, 255),
    ("int(5) unsigned zerofill", "42", 42, 42),
    ("int unsigned", 2**32 - 1, 2**32 - 1, 2**32 - 1),
    ("bigint unsigned", 2**64 - 1, 2**64 - 1, 2**64 - 1),
    ("decimal(5,2) unsigned", "999.99", Decimal("999.99"), Decimal("999.99")),
    ("float", "16777215", 16777200, 16777215),
    ("double", "0.1e0 + 0.2e0", Decimal("0.30000000000000004"), 0.1 + 0.2),
    ("bit(1)", "1", 1, True),
    ("bit(8)", "49", 49, 49),
    ("bit(64)", 2**64 - 1, 2**64 - 1, 2**64 - 1),
    ("year", "2026", 2026, 2026),
    ("date", "'2026-03-18'", "2026-03-18", date(2026, 3, 18)),
    (
        "datetime(6)",
        "'2026-03-18 01:02:03.000004'",
        "2026-03-18T01:02:03.000004",
        datetime.fromisoformat("2026-03-18T01:02:03.000004"),
    ),
    (
        "timestamp null",
        "from_unixtime(86400)",
        "1970-01-02T00:00:00Z",
        datetime(1970, 1, 2, tzinfo=UTC).timestamp(),
    ),
    ("time", "'-838:59:59'", "-838:59:59", -timedelta(hours=838, minutes=59, seconds=59)),
    ("text", "'\"🙂\",\\n\\\\.'", '"🙂",\n\\.', '"🙂",\n\\.'),
    ("varchar(9) charset latin1", "'é'", "é", "é"),
    ("varchar(9) collate utf8mb4_bin", "''", "", ""),
    ("enum('b', 'a')", "'a'", "a", "a"),
    ("varbinary(9)", "x'00ff'", "AP8=", b"\0\xff"),
]


def load(**fields):
    return {"kind": "load", "source": "shop"} | fields


def test_values_reach_a_report_and_both_warehouses_exactly(mysql, duck, postgres, tmp_path):
    types, constants, reported, loaded = zip(*VALUES, strict=True)
    columns = ", ".join(f"c{index} {type}" for index, type in enumerate(types))
    mysql.do(f"""create table t({columns}, wide decimal(65,30));
        insert into t values ({", ".join(map(str, constants))}, {WIDE}); insert into t values ()""")
    _, path = written(tmp_path, database=mysql.url, sql="select * from t", format="json")
    full, empty = json.loads(path.read_text(), parse_float=Decimal)
    assert [*full.values()] == [*reported, Decimal(WIDE)]
    assert set(empty.values()) == {None}

    # A driver would give a REAL and a zoned time in forms of its own.
    forms = {"float": "{}::float8", "timestamp null": "extract(epoch from {})"}
    shown = ", ".join(forms.get(type, "{}").format(f"c{index}") for index, type in enumerate(types))
    for warehouse in (duck, postgres):
        target = Warehouse(warehouse.url, shop=mysql.url)
        assert target.run(load(source_table="t")).row_count == 2
        full, empty = target.rows(f"select {shown}, wide::text from out order by c0 nulls last")
        assert full[15] in (loaded[15], "-838:59:59")
        assert (*full[:15], *full[16:]) == (*loaded[:15], *loaded[16:], WIDE)
        assert set(empty) == {None}

    assert mysql.rows("select max(c9), min(c8), coalesce(c9, c9) from t") == [(49, 1, 49)]
    profiled = mysql.run({"kind": "quality", "sql": "select c20, c19, wide from t"}).quality.columns
    assert [column.maximum for column in profiled] == ["0x00FF", "a", WIDE]
    assert mysql.run({"kind": "quality", "sql": "select * from t"}).row_count == 2


def test_a_zero_date_is_text_in_a_report_and_stops_a_load_until_it_is_made_null(mysql, duck):
    mysql.do("set sql_mode = ''; create table t(`a``b` date); insert into t values ('2026-00-00')")
    assert mysql.column("select * from t") == ["2026-00-00"]
    target = Warehouse(duck.url, shop=mysql.url)
    message = str(target.failure(load(source_table="t")))
    assert message.startswith("a`b has 2026-00-00") and target.tables() == []
    target.run(load(sql=f"select {message.partition('that selects ')[2]} from t # as advised"))
    assert target.rows("select * from out") == [(None,)]


NEW_YORK = {"run_timezone": "America/New_York", "run_date": parse_time("2025-11-02T04:00Z")}
# The first is the evening before in New York, and the second is in the hour that comes twice.
INSTANTS = """create table t(id int, at timestamp(1) null);
    insert into t values (1, '2025-11-02 03:00:00.5'), (2, '2025-11-02 05:50:01')"""


def test_a_local_jobs_session_is_in_its_zone(mysql, tmp_path):
    mysql.do(INSTANTS)
    on_the_day = {"kind": "datagroup", "sql": "select sum(id) from t where date(at) = ${rd}"}
    assert mysql.run(on_the_day, **NEW_YORK).value == "2"
    rules = [{"type": "range", "column": "at", "max": "2025-11-02T03:00:00Z"}]
    check = {"kind": "quality", "sql": "select * from t", "rules": rules}
    assert "2 rows outside" in str(mysql.failure(check, **NEW_YORK))
    options = {"sql": "select at from t order by id", "format": "json", "run": NEW_YORK}
    _, path = written(tmp_path, database=mysql.url, **options)
    times = [row["at"] for row in json.loads(path.read_text())]
    assert times == ["2025-11-01T23:00:00.500000-04:00", "2025-11-02 01:50:01.0"]
    assert "mysql_tzinfo_to_sql" in str(mysql.failure(on_the_day, run_timezone="Asia/Tokyo"))


@pytest.mark.parametrize(
    ("read", "zone"),
    [({"sql": "select * from t"}, "America/New_York"), ({"source_table": "t"}, "Asia/Tokyo")],
)
def test_a_local_load_keeps_each_instant_when_the_clocks_go_back(mysql, duck, read, zone):
    mysql.do(INSTANTS)
    target = Warehouse(duck.url, shop=mysql.url)
    job = load(key="id", cursor="at", look_back_seconds=60, **read)
    target.run(job, run_timezone=zone)
    mysql.do("insert into t values (3, '2025-11-02 06:10'), (4, null)")
    target.run(job, run_timezone=zone)
    expected = mysql.column("select unix_timestamp(at) from t order by id")
    assert target.column("select epoch(out.at) from out order by id") == expected
    mysql.do("set sql_mode = ''; insert into t values (5, 0)")
    assert "at has 0000-00-00" in str(target.failure(load(**read), run_timezone=zone))


def test_a_handler_gets_the_drivers_connection_and_may_close_it(mysql, tmp_path):
    connection = mysql.settings.connection("default", "default")
    with connect_driver("shop", connection, tmp_path, "America/New_York") as opened, opened:
        cursor = opened.cursor()
        cursor.execute("select @@time_zone, @@autocommit, %s", ["it's"])
        assert cursor.fetchone() == ("America/New_York", 1, "it's")


def test_a_script_may_define_a_procedure_and_must_end_its_transaction(mysql):
    script = """create table t(a text); /*!40101 set @a = 'it\\'s;' */;
        create procedure p() begin start transaction; insert into t values (@a), ("; #"); commit;
        select * from t; end; call p()"""
    assert mysql.run({"kind": "query", "sql": script}).row_count == 2
    assert "did not commit" in str(mysql.failure({"kind": "query", "sql": "begin; delete from t"}))
    assert mysql.column("select a from t") == ["it's;", "; #"]
    message = str(mysql.failure({"kind": "datagroup", "sql": "select 1\nfrom from t"}))
    assert message.endswith("near 'from t' at line 2")


def test_a_stop_order_ends_the_statement_on_the_server_too(mysql, threads):
    def sleepers():
        listed = "select 1 from information_schema.processlist where info like 'select sleep(%'"
        return len(mysql.rows(listed))

    run = mysql.execution({"kind": "query", "sql": "select sleep(600)"})
    running = threads.submit(execute, run)
    wait_until(sleepers)
    run.stop.request()
    assert isinstance(running.exception(), Stopped)
    wait_until(lambda: not sleepers())


def test_what_it_cannot_do_is_refused_by_name(mysql, duck):
    mysql.do("create table t(id int primary key, day date, deleted_at date)")
    archive = {"kind": "archive", "source": "shop", "source_table": "t", "keep_days": 1}
    for target, job in [
        (mysql, {"kind": "model", "sql": "select 1"}),
        (mysql, {"kind": "graph", "nodes_sql": "select 1", "edges_sql": "select 1, 1"}),
        (mysql, load(source_table="t")),
        (duck, archive | {"date_field": "day"}),
        (mysql, {"kind": "query", "sql": "select ${params.ids}", "params": {"ids": [1]}}),
    ]:
        assert "MySQL or MariaDB" in str(Warehouse(target.url, shop=mysql.url).failure(job))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda url: url.replace("tester:", "tester:hunter2"), "Access denied"),
        (lambda url: url.replace("tester:", "tester:hunter2/"), "write / as %2F"),
        (lambda url: f"{url}&local_infile=1", "may have only"),
        (lambda url: url.replace("DISABLED", "REQUIRED"), "SSL"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(mysql, change, message):
    error = str(Warehouse(change(mysql.url)).failure({"kind": "query", "sql": "select 1"}))
    assert message in error and "hunter2" not in error
