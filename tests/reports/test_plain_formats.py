"""CSV and JSON, read back with the standard library."""

import csv
import json
import random
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from ontick.services.worker.execution import RunFailed
from ontick.services.worker.formats import Rows, encode, plain
from support.reports import RUN_DATE, report, written

VALUES = """
select 9007199254740993::bigint as big, -7.5::float8 as negative, 'NaN'::float8 as nan,
       '-Infinity'::float8 as low, 12345678901234567890.123456789::decimal(38, 9) as exact,
       0::decimal(20, 10) as zero, timestamptz '2026-03-29 03:30:00.123456+02' as zoned,
       date '2026-11-02' as day, null::text as nothing, '' as blank, true as yes,
       '=1+1' as formula, 'a,"b"' || chr(13) || chr(10) || chr(1) || 'é' as awkward,
       '{"n": 0.12345678901234567890123}'::json as document, array[1, 2] as list
"""


@pytest.fixture(params=["duckdb", "postgres"])
def database(request):
    return request.getfixturevalue("database_url") if request.param == "postgres" else None


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("limit", [10, None])
def test_values_survive_in_csv(tmp_path, database, limit):
    outcome, path = written(tmp_path, sql=VALUES, database=database, limit=limit)
    assert dict(zip(*read_csv(path), strict=True)) == {
        "big": "9007199254740993",
        "negative": "-7.5",
        "nan": "NaN",
        "low": "-Infinity",
        "exact": "12345678901234567890.123456789",
        "zero": "0.0000000000",
        "zoned": "2026-03-29T01:30:00.123456Z",
        "day": "2026-11-02",
        "nothing": "",
        "blank": "",
        "yes": "true",
        "formula": "'=1+1",
        "awkward": 'a,"b"\r\n\x01é',
        "document": '{"n": 0.12345678901234567890123}',
        "list": "[1,2]",
    }
    assert b'2026-11-02,,"",true' in path.read_bytes(), "NULL and empty text differ"
    assert (outcome.row_count, outcome.note) == (1, None)
    assert (outcome.delivery is None) == (limit is None)


def test_values_survive_in_json(tmp_path, database):
    _, path = written(tmp_path, sql=VALUES, database=database, format="json")
    assert json.loads(path.read_bytes(), parse_float=Decimal, parse_constant=pytest.fail) == [
        {
            "big": 9007199254740993,
            "negative": Decimal("-7.5"),
            "nan": "NaN",
            "low": "-Infinity",
            "exact": Decimal("12345678901234567890.123456789"),
            "zero": 0,
            "zoned": "2026-03-29T01:30:00.123456Z",
            "day": "2026-11-02",
            "nothing": None,
            "blank": "",
            "yes": True,
            "formula": "=1+1",
            "awkward": 'a,"b"\r\n\x01é',
            "document": {"n": Decimal("0.12345678901234567890123")},
            "list": [1, 2],
        }
    ]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1"])
def test_a_formula_is_inert_in_a_cell_and_in_a_heading(text):
    content = b"".join(encode("csv", Rows([text], [[(text,)]]))).decode()
    assert list(csv.reader(content.splitlines())) == [["'" + text]] * 2


def test_text_that_is_only_a_number_is_left_alone():
    content = b"".join(encode("csv", Rows(["a"], [[("-7.5",), ("+4930123",), ("-",)]])))
    assert content.split() == [b"a", b"-7.5", b"+4930123", b"-"]


def test_whole_columns_come_out_as_their_cells_would():
    chance = random.Random(5)
    for _ in range(3000):
        letters = 'aaaaaa1 ,;"\r\n\t=-+@\0\u2003'
        column = ["".join(chance.choices(letters, k=chance.randint(0, 3))) for _ in range(2)]
        assert list(plain._csv_column(column)) == [plain._csv_field(text) for text in column]


def test_a_row_of_one_null_is_still_a_row(tmp_path):
    _, path = written(tmp_path, sql="select null as a")
    assert read_csv(path) == [["a"], [""]]


def test_columns_of_one_name_all_reach_json():
    content = b"".join(encode("json", Rows(["a", "a", "a_2"], [[(1, 2, 3)]])))
    assert json.loads(content) == [{"a": 1, "a_3": 2, "a_2": 3}]


@pytest.mark.parametrize("limit", [10, None])
@pytest.mark.parametrize(("format", "content"), [("csv", b"a,b\r\n"), ("json", b"[]\n")])
def test_an_empty_result(tmp_path, database, format, content, limit):
    sql = "select 1 as a, 2 as b where false"
    outcome, path = written(tmp_path, sql=sql, database=database, format=format, limit=limit)
    assert (outcome.row_count, path.read_bytes()) == (0, content)


@pytest.mark.parametrize("limit", [3, 4000])
def test_a_report_cut_short_says_so(tmp_path, database, limit):
    sql = f"select n from generate_series(1, {limit + 1}) as t(n)"
    outcome, path = written(tmp_path, sql=sql, database=database, limit=limit)
    assert outcome.row_count == limit == len(read_csv(path)) - 1
    assert outcome.note == f"Cut short at the limit of {limit} rows: the query has more."
    assert path.name == f"sales_2026-11-02_r-1_first-{limit}.csv"


def test_a_result_that_just_fits_is_not_cut_short(tmp_path):
    outcome, _ = written(tmp_path, sql="from range(4000)", limit=4000)
    assert (outcome.row_count, outcome.note) == (4000, None)


def test_unlimited_json_is_one_array(tmp_path):
    outcome, path = written(tmp_path, sql="from range(9001) t(n)", format="json", limit=None)
    assert [row["n"] for row in json.loads(path.read_bytes())] == list(range(9001))
    assert outcome.row_count == 9001


def test_run_dates_reach_the_jobs_own_sql_and_a_saved_query(tmp_path):
    run = {"run_date_end": datetime(2026, 11, 4, tzinfo=UTC), "query_sql": "select '${rd}' as a"}
    _, path = written(tmp_path, sql="select ${rd} as a, '${rdEnd}' as b", run=run)
    assert [text[:10] for text in read_csv(path)[1]] == [f"{RUN_DATE:%F}", "2026-11-04"]
    _, path = written(tmp_path, sql=None, query="saved", run=run)
    assert read_csv(path)[1] == ["2026-11-02T00:00:00"]


@pytest.mark.parametrize("limit", [10**6, None])
def test_a_query_that_fails_halfway_leaves_no_file(tmp_path, database_url, limit):
    sql = "select 1 / (9000 - n) from generate_series(1, 10000) as n"
    with pytest.raises(RunFailed, match="division by zero") as failure:
        report(tmp_path, sql=sql, database=database_url, limit=limit)
    assert failure.value.code == "execution"
    assert not list(tmp_path.glob("out/*"))


def test_settings_that_had_no_effect_are_noted(tmp_path):
    outcome = report(tmp_path, chart={"type": "bar"}, to="ana@example.com")
    assert "chart was not drawn" in outcome.note
    assert "`to` was not used" in outcome.note
