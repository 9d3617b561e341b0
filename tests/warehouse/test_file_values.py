"""Files as people save them give the right values, or a message with the file, line and cause."""

import gzip
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pytest

from support.drops import Drops
from support.warehouse import Warehouse

CLEAN = 'id,name,amount,day\n1,"Zoë, ""Z""",1234.50,2027-04-03\n2,Al,,2027-12-31\n'
ROWS = [(1, 'Zoë, "Z"', Decimal("1234.50"), date(2027, 4, 3)), (2, "Al", None, date(2027, 12, 31))]
GERMAN = 'id;name;amount;day\n1;"Zoë, ""Z""";1.234,50;03.04.2027\n2;Al;;31.12.2027\n'
JSON = (
    '{"id": 1, "name": "Zo\\u00eb, \\"Z\\"", "amount": 1234.50, "day": "2027-04-03"}\r\n\n'
    '{"day": "2027-12-31", "name": "Al", "id": 2}'
)
SAVED = {
    "excel.CSV": ("\ufeff" + CLEAN.replace("\n", ",,\r\n") + ",,,,,\r\n\x1a", {}),
    "mixed_endings.csv": (CLEAN.replace("\n", "\r\n", 2).replace(",,", ",N/A,"), {}),
    "spaced.csv.gz": (gzip.compress(CLEAN.replace(",", ", ").replace(",  ", ", ").encode()), {}),
    "titled.csv": ('"Orders\n\n\n' + CLEAN.replace("1234.50", '"1,234.50"'), {"skip": 1}),
    "german.csv": (f"sep=;\n{GERMAN}".encode("cp1252"), {"encoding": "cp1252"}),
    "unicode.txt": (GERMAN.replace(";", "\t").encode("utf-16"), {"encoding": "utf-16"}),
    "bare.csv": (CLEAN.partition("\n")[2], {"column_names": ["id", "name", "amount", "day"]}),
    "rows.jsonl": (JSON, {}),
}
# More rows than are sampled to choose the types.
MANY = f"5;{'x' * 60}\n" * 4000
REFUSED = [
    ("a,b\n1,03/04/2027\n", "line 2: b is '03/04/2027', and the order of day and month is never"),
    ("a;b\n1;2\n1;1.234\n", "line 3: b is '1.234', which is a fraction or a thousand times that"),
    ('a,b\n1,"1,234"\n', "line 2: b is '1,234', which is a fraction or a thousand times that"),
    ('a,b\n1,"1,2"\n', "line 2: b is '1,2', whose comma may or may not be a point"),
    ("a,b\n1,2027-02-30\n", "line 2: b is '2027-02-30', which is not exactly a value"),
    ('a,b\n1,"x\ny"\n\n2\n', "line 5: it has 1 values, for 2 columns"),
    ('a,b\n1,"x\n2,y\n', "line 2: a quoted value is not closed"),
    ("a,b\n1,2\na,b\n", "line 3: it repeats the header"),
    ("a,b\n1,2\nTotal,2\n", "line 3: a is 'Total', so the line is a total"),
    ("a, A\n1,2\n", "line 1: two columns are named 'A'"),
    (",a\n1,2\n", "line 1: column 1 has no name"),
    ("1,x\n2,y\n", "line 1: it starts with 1, so it is not a header"),
    ("Orders\na;b\n1;2\n", "line 1: it has one value, and later lines have more"),
    (b"a,b\n1,2\n3,\xe9\n", "line 3: it is not utf-8 text; set encoding"),
    (gzip.compress(b"a,b\n" + b"1,2\n" * 9)[:-9], "ended before the end-of-stream marker"),
    (gzip.compress(f"a;b\n{MANY}7;x".encode(), 0).replace(b"7;x", b"8;x"), "CRC check failed"),
    (f"a;b\n{MANY}1,234;x", "line 4002: a is '1,234', which is a fraction or a thousand times"),
    (f"a;b\n{MANY}1.000;x", "line 4002: a is '1.000', which is a fraction or a thousand times"),
    ("a,b\n1,4 Mar 2027\n", "line 2: b is '4 Mar 2027', so set date_format"),
    ('a\tb\n1\t"5\n2\t6"\n', "line 2: a quoted value runs on through lines that may be rows"),
]


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    db = Warehouse(f"duckdb:///{tmp_path_factory.mktemp('values')}/warehouse.duckdb")
    with db.session():
        yield db


@pytest.fixture
def drops(warehouse, tmp_path):
    warehouse.do("drop table if exists out")
    return Drops(warehouse, tmp_path)


def columns(db):
    """Each column's type and the texts of its values."""
    return {
        name: (type, db.column(f'select "{name}"::text from out'))
        for name, type, *_ in db.rows("describe select * exclude (_file) from out")
    }


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it(drops, name):
    content, fields = SAVED[name]
    drops.put(name, content)
    drops.load(**fields, date_format="%d.%m.%Y" if "encoding" in fields else None)
    assert drops.db.rows("select id, name, amount, day from out") == ROWS


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=range(len(REFUSED)))
def test_what_is_unclear_is_refused_with_its_line(drops, content, message):
    drops.put("a.csv", content)
    error = drops.failure()
    assert error.startswith("a.csv") and message in error
    assert "out" not in drops.db.tables()


def test_a_type_is_chosen_only_if_it_holds_every_value(drops):
    expected = {
        "zip": ("VARCHAR", ["00123", "12345"]),
        "phone": ("VARCHAR", ["+15551234", "15551234"]),
        "code": ("VARCHAR", ["12e3", "0x10"]),
        "country": ("VARCHAR", ["NA", "NA"]),
        "long": ("BIGINT", ["9223372036854775807", "-1"]),
        "longer": ("DECIMAL(38,0)", ["9223372036854775808", "1"]),
        "longest": ("VARCHAR", ["1" * 39, "1"]),
        "exact": ("DECIMAL(38,20)", ["0.12345678901234567891", "1.00000000000000000000"]),
        "rate": ("DECIMAL(18,3)", ["1.234", "2.000"]),
        "tiny": ("DOUBLE", ["1e-05", "0.5"]),
        "at": ("TIMESTAMP", ["2027-01-02 03:04:05.123456", "2027-01-02 00:00:00"]),
        "nanos": ("VARCHAR", ["2027-01-02 03:04:05.123456789", "2027-01-02 03:04:05"]),
        "zones": ("VARCHAR", ["2027-01-02 03:04:05+02", "2027-01-02 03:04:05"]),
        "two lines": ("BOOLEAN", ["true", "false"]),
    }
    rows = zip(*(values for _, values in expected.values()), strict=True)
    header = ",".join(expected).replace("two lines", '"two\nlines"')
    drops.put("a.csv", "\r\n".join([header, *map(",".join, rows)]))
    drops.load()
    assert columns(drops.db) == expected


def test_a_value_late_in_a_file_decides_the_type_too(drops):
    early = "1;1;;2027-01-02;1.234;0123456789012345678901234567890123456789\n" * 4000
    drops.put("a.csv", f"a;b;c;d;e;f\n{early}007;1,5;3;2027-01-02 10:00;0,5;\n")
    assert drops.load().row_count == 4001
    assert drops.db.rows("select distinct a, b, c, d, e from out order by a") == [
        ("007", Decimal("1.5"), 3, datetime(2027, 1, 2, 10), Decimal("0.5")),  # noqa: DTZ001
        ("1", 1, None, datetime(2027, 1, 2), 1234),  # noqa: DTZ001
    ]


def test_a_type_that_the_job_or_an_earlier_file_gave_is_never_forced(drops):
    types = {"n": "decimal(6,2)", "at": "timestamptz"}
    drops.put("1.csv", "zip,n,at\n12345,007.500,2027-01-02T03:04+02:00\n")
    drops.put("2.csv", "")
    drops.put("3.csv", "zip,n,at\n")
    assert drops.load(columns=types).note == "Loaded 3 files. 2.csv is empty"
    at = datetime(2027, 1, 2, 1, 4, tzinfo=UTC)
    assert drops.db.rows('select zip, n, epoch("at") from out') == [(12345, 7.5, at.timestamp())]
    drops.put("4.csv", "zip,n,at\n1,0.125,\n")
    assert drops.failure(columns=types).startswith("4.csv, line 2: n is '0.125', which is not")
    drops.put("4.csv", "zip,n,at\n00123,1,\n")
    assert drops.failure(columns=types).startswith("4.csv, line 2: zip is '00123', which is not")


def test_quotes_between_tabs_are_read_as_the_job_says(drops):
    drops.put("a.tsv", 'a\tb\n1\t"5\n2\t6"\n')
    drops.put("b.tsv", '\na\tb\n3\t"Hi" she said\n')
    drops.load(quotes=False)
    assert drops.db.column("select b from out") == ['"5', '6"', '"Hi" she said']
    drops.load({"full_refresh": True}, pattern="a.tsv", quotes=True)
    assert drops.db.column("select b from out") == ["5\n2\t6"]


def test_odd_values_and_other_headers_are_pointed_out(drops):
    drops.put("1.csv", "id,total,day\n1,5,4 Mar 2027\n2,(7),\n3,6,\n")
    drops.put("2.csv", "id,Grand total,day\n4,5,\n")
    assert drops.load(date_format="%d %b %Y").note == (
        "Loaded 2 files. 1.csv: total is text, as line 3 has '(7)'."
        " 2.csv: it adds Grand total, and lacks total"
    )
    assert drops.db.value("select max(day) from out") == date(2027, 3, 4)
    drops.put("3.csv", "Al,5\nBo,6\n")
    assert drops.failure().startswith("3.csv: its columns are Al, 5, and main.out has none of")


def test_floats_may_follow_what_looked_like_decimals(drops):
    drops.put("1.jsonl", '{"n": 0.30000000000000004}')
    drops.put("2.jsonl", '{"n": 1.2345678901234566e-07}')
    drops.load()
    assert drops.db.column("select n from out") == [0.1 + 0.2, 1.2345678901234566e-07]


def test_json_keeps_every_digit_and_the_types_that_it_states(drops):
    nested = '{"e": [0.12345678901234567890123]}'
    drops.put(
        "a.jsonl",
        f'{{"n": 12345678901234567890.10, "s": "12", "m": 1, "o": {nested}}}\n'
        '{"n": null, "s": "", "m": "one", "late": true}\n',
    )
    drops.load()
    assert columns(drops.db) == {
        "n": ("DECIMAL(38,2)", ["12345678901234567890.10", None]),
        "s": ("VARCHAR", ["12", ""]),
        "m": ("VARCHAR", ["1", "one"]),
        "o": ("JSON", [nested, None]),
        "late": ("BOOLEAN", [None, "true"]),
    }
    drops.put("b.jsonl", '{"n": 1}\n\n{"n": \n')
    assert drops.failure().startswith("b.jsonl, line 3: ")


def test_parquet_keeps_its_types(drops, tmp_path):
    duckdb.execute(
        "copy (select 1.10 as n, [1, null] as list, '007' as id, uuid '{0000000000000000"
        f"0000000000000001}}' as u) to '{tmp_path}/plain' (format parquet)"
    )
    drops.put("a.parquet.gz", gzip.compress((tmp_path / "plain").read_bytes()))
    drops.load(pattern="a.*", columns={"id": "integer"})
    assert columns(drops.db) == {
        "n": ("DECIMAL(3,2)", ["1.10"]),
        "list": ("INTEGER[]", ["[1, NULL]"]),
        "id": ("INTEGER", ["7"]),
        "u": ("UUID", ["00000000-0000-0000-0000-000000000001"]),
    }
