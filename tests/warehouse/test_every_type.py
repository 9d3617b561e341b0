"""Seeded values of every column type. The database compares them, and not our own code."""

import base64
import csv
import io
import json
import random
import re
from datetime import timedelta
from decimal import Decimal

import msgspec
import pytest

from ontick.services.worker.formats import Rows, encode
from support.warehouse import NOW, Warehouse
from support.warehouse_types import fill_with_every_type

pytestmark = pytest.mark.usefixtures("kept_open")
NOT_FINITE = ("nan", "inf", "infinity")
NESTED = ("integer[]", "real[2]", "struct(a real, b date)", "map(text, interval)")


def texts(db, table, columns, where="true"):
    listed = ", ".join(f"{name}::text" for name in columns)
    rows = db.rows(f"select {listed} from {table} where {where} order by id")
    return dict(zip(columns.values(), zip(*rows, strict=True), strict=True))


def report(db, sql, format="csv"):
    with db.session() as database, database.stream(sql) as result:
        names = [column.name for column in result.columns]
        return b"".join(encode(format, Rows(names, result.batches))).decode()


def test_a_table_holds_the_values_that_went_in(db):
    columns = fill_with_every_type(db, "table")
    job = {"kind": "dataset", "sql": "select * from t", "time_column": "placed"}
    for refresh in ("full", "full", "incremental"):
        db.run(job | {"refresh": refresh}, last_success_started_at=NOW)
        assert texts(db, "out", columns) == texts(db, "t", columns)


@pytest.mark.parametrize("other", ["duckdb", "postgres"])
def test_an_archive_and_a_load_hold_the_values_that_went_in(db, new_url, other):
    columns = fill_with_every_type(db, f"archive to {other}")
    target = Warehouse(new_url(other), shop=db.url)
    job = {"kind": "archive", "source_table": "t", "date_field": "placed", "keep_days": 1}
    load = {"kind": "load", "table": "loaded", "key": "id"}
    with target.session():
        assert target.run(job | {"source": "shop"}).row_count == 12
        target.do("alter table out add deleted_at date; create unique index u on out(id)")
        # Copied back, they can be compared in the types and the spelling that they started with.
        back = Warehouse(db.url, cold=target.url)
        back.run(job | {"source": "cold", "source_table": "out", "table": "back"})
        # A load's second run updates each row that its first made.
        for _ in range(2):
            target.run(load | {"source": "shop", "source_table": "t"})
        back.run(load | {"source": "cold", "source_table": "loaded"})
    typed = ", ".join(
        f"case when {name} is not null then cast({name} as {type}) end as {name}"
        for name, type in columns.items()
    )
    for table in ("back", "loaded"):
        assert texts(db, f"(select id, {typed} from {table}) b", columns) == texts(db, "t", columns)


@pytest.mark.parametrize("format", ["csv", "json"])
def test_a_report_holds_the_values_that_went_in(db, format):
    columns = fill_with_every_type(db, format)
    columns = {name: type for name, type in columns.items() if type not in NESTED}
    content = report(db, f"select {', '.join(columns)} from t where id > 0 order by id", format)
    if format == "csv":
        rows = list(csv.DictReader(io.StringIO(content, newline="")))
    else:
        rows = json.loads(content, parse_float=str, parse_int=str)

    def differs(name, type, cell):
        if format == "csv" and cell.startswith("'") and cell[1:].lstrip()[:1] in "=+-@":
            # Which of its apostrophes a text came with cannot be told from CSV, as the manual says.
            return f"{differs_as_sql(name, type, cell)} and {differs_as_sql(name, type, cell[1:])}"
        if format == "csv" and cell[:2] in ("'\t", "'\r", "'\n"):
            return differs_as_sql(name, type, cell[1:])
        return differs_as_sql(name, type, cell)

    def differs_as_sql(name, type, cell):
        if cell in (True, False):
            cell = str(cell)
        if cell.startswith("'-") and type not in ("text", "varchar(9)"):
            return "true"
        if type in ("blob", "bytea"):
            decode = "unhex('{}')" if type == "blob" else "decode('{}', 'hex')"
            return f"{name} <> {decode.format(base64.b64decode(cell).hex())}"
        if type == "interval" and "P" in cell:
            span = msgspec.convert(cell, timedelta)
            seconds = span // timedelta(microseconds=1) / Decimal(10**6)
            return f"abs(extract(epoch from {name}) - {seconds}) > 0.0000005"
        return f"{name}::text <> cast($v${cell}$v$ as {type})::text"

    cases = [
        f"case when id = {key} and {differs(name, type, row[name])}"
        f" then $v${type}: {row[name]}$v$ end"
        for key, row in enumerate(rows, 1)
        for name, type in columns.items()
    ]
    assert len(rows) == 11
    assert [
        cell for row in db.rows(f"select {', '.join(cases)} from t") for cell in row if cell
    ] == []


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("interval '1 year'", "1 year"),
        ("interval '-90 minutes'", "'-PT5400S"),
        ("'infinity'::date", "infinity"),
        ("'-infinity'::timestamptz", "-infinity"),
        ("19.99::real", "19.99"),
        ("array[19.99::real, null]", "[19.99,null]"),
        ("array[array['infinity'::date, '2026-01-02']]", '[["infinity","2026-01-02"]]'),
    ],
)
def test_a_value_is_written_alike_on_each_database(db, value, cell):
    assert list(csv.reader(report(db, f"select {value} as a").splitlines()))[1] == [cell]


def test_nested_and_nanosecond_values_on_duckdb(duck):
    sql = """select timestamp_ns '2026-01-01 00:00:00.123456789' as a, 1 as a,
        {'f': 19.99::float, 'i': [interval 1 year]} as s, map {date 'infinity': 0.3::float} as m"""
    assert json.loads(report(duck, sql, "json")) == [
        {
            "a": "2026-01-01T00:00:00.123456789",
            "a_2": 1,
            "s": {"f": 19.99, "i": ["1 year"]},
            "m": {"infinity": 0.3},
        }
    ]
    returning = "create table t(a date); insert into t values ('infinity') returning a"
    assert report(duck, returning).split() == ["a", "infinity"]
    assert duck.value("select count(*) from t") == 1


def test_a_snapshots_old_rows_never_change(db):
    """Each column takes another's type in each snapshot. At first a number follows a number."""
    columns, chance = fill_with_every_type(db, "snapshot", rows=5), random.Random(7)
    numbers = [name for name, type in columns.items() if is_number(type)]
    taken = []
    for run in range(3):
        picked = {
            name: chance.choice(numbers if is_number(type) and run < 2 else list(columns))
            for name, type in columns.items()
        }
        listed = ", ".join(f"{source} as {name}" for name, source in picked.items())
        job = {"kind": "dataset", "refresh": "snapshot", "sql": f"select id, {listed} from t"}
        db.run(job, run_id=str(run))
        taken.append(picked)
    source = texts(db, "t", {name: name for name in columns})
    for run, picked in enumerate(taken):
        kept = texts(db, "out", {name: name for name in columns}, f"snapshot_run_id = '{run}'")
        for name, origin in picked.items():
            type = columns[origin]
            assert meanings(kept[name], type) == meanings(source[origin], type), (run, type)


def is_number(type):
    return bool(
        re.fullmatch(r"u?(tiny|small|big|huge)int|u?integer|real|float8|bignum|numeric|dec.*", type)
    )


def meanings(values, type):
    """A wider type may spell 1.5 as 1.50, and a date as its midnight."""
    if is_number(type):
        return [
            value and (Decimal(value) if "nan" not in value.lower() else "NaN") for value in values
        ]
    if type.startswith(("date", "timestamp")):
        return [value and value.removesuffix("+00").removesuffix(" 00:00:00") for value in values]
    return list(values)


def test_a_rules_verdict_is_the_databases_own(db):
    columns, chance = fill_with_every_type(db, "rules"), random.Random(3)
    values = texts(db, "t", columns, "id > 0")
    unordered = ("json", "jsonb", "xml", "point", "box", "circle", "polygon", "geometry")
    rules, expected = [], []
    for name, type in columns.items():
        finite = [each for each in values[type] if each.lower().strip("-") not in NOT_FINITE]
        if type in unordered or not finite:
            continue
        bound = chance.choice(finite)
        constant = f"cast($v${bound}$v$ as {type})"
        nan = f"or lower({name}::text) like '%nan'" if is_number(type) else ""
        rules += [
            {"type": "range", "column": name, "min": bound},
            {"type": "accepted_values", "column": name, "values": [bound]},
            {"type": "unique", "column": name},
        ]
        expected += [
            f"count(*) filter (where {name} < {constant} {nan})",
            f"count(*) filter (where {name} <> {constant})",
            f"count({name}) - count(distinct {name})",
        ]
    rules = [rule | {"severity": "warn"} for rule in rules]
    results = db.run({"kind": "quality", "sql": "select * from t", "rules": rules}).quality.rules
    [counts] = db.rows(f"select {', '.join(expected)} from t")
    assert len(results) > 90
    assert [
        (columns[rule["column"]], result.message, count)
        for rule, result, count in zip(rules, results, counts, strict=True)
        if (result.count, result.passed) != (count, count == 0)
    ] == []
