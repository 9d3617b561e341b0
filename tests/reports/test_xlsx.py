"""Workbooks, read back with openpyxl and calamine."""

from datetime import datetime

import openpyxl
from python_calamine import CalamineWorkbook

from ontick.services.worker.formats import xlsx
from support.reports import written


def test_values_survive(tmp_path):
    sql = """
    select 9007199254740993 as big, 42 as small, -7.5::double as negative, 'NaN'::double as nan,
           1234.50::decimal(10, 2) as price, 1234567890.123456789::decimal(30, 9) as exact,
           timestamptz '2026-07-01 10:00:00+00' as zoned, date '1850-01-01' as old,
           null as nothing, false as no, '=1+1' as "=2+2", '007' as code, 'http://a.test' as link
    """
    _, path = written(tmp_path, sql=sql, format="xlsx", run={"timezone": "Europe/Berlin"})
    names, row = openpyxl.load_workbook(path)["Data"].rows
    cells = {name.value: cell for name, cell in zip(names, row, strict=True)}
    assert {name: cell.value for name, cell in cells.items()} == {
        "big": "9007199254740993",
        "small": 42,
        "negative": -7.5,
        "nan": "NaN",
        "price": 1234.5,
        "exact": "1234567890.123456789",
        "zoned": datetime.fromisoformat("2026-07-01 12:00"),
        "old": "1850-01-01",
        "nothing": None,
        "no": False,
        "=2+2": "=1+1",
        "code": "007",
        "link": "http://a.test",
    }
    assert not [cell for cell in (*names, *row) if cell.data_type == "f" or cell.hyperlink]
    assert cells["zoned"].number_format.endswith('"CEST"')
    assert cells["price"].number_format == "#,##0.00"


def test_markup_and_control_characters_stay_text(tmp_path):
    texts = ["<r><t>a</t></r></is><f>1+1</f><is><r></r>", "a\x01b\x1bc", "_x0041_", " a & b "]
    sql = "select " + ", ".join(f"'{text}' as c{i}" for i, text in enumerate(texts))
    _, path = written(tmp_path, sql=sql, format="xlsx", name=texts[0])
    book = CalamineWorkbook.from_path(path)
    assert book.get_sheet_by_name("Data").to_python()[1] == texts
    assert book.get_sheet_by_name("Summary").to_python()[0][0] == texts[0]


def test_rows_beyond_one_sheet_go_on_to_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(xlsx, "SHEET_ROWS", 4)
    outcome, path = written(tmp_path, sql="from range(9) t(n)", format="xlsx")
    book = openpyxl.load_workbook(path)
    assert [[cell.value for cell in sheet["A"]] for sheet in book.worksheets[:-1]] == [
        ["n", 0, 1, 2, 3],
        ["n", 4, 5, 6, 7],
        ["n", 8],
    ]
    assert outcome.note == "The rows fill 3 sheets."


def test_text_beyond_one_cell_is_cut_and_noted(tmp_path):
    outcome, path = written(tmp_path, sql="select repeat('😀', 20000) as a", format="xlsx")
    assert openpyxl.load_workbook(path)["Data"]["A2"].value == "😀" * 16383 + "…"
    assert outcome.note == "Text was cut to 32767 characters in 1 cell."


def test_the_summary_has_the_title_the_dates_the_limit_and_the_chart(tmp_path):
    sql = "select 'r' || n as region, n as total from range(9) t(n)"
    _, path = written(tmp_path, sql=sql, format="xlsx", name="=Sales", limit=5, chart={})
    summary = openpyxl.load_workbook(path).active
    title, byline, _, note = (cell.value for cell in summary["A"])
    assert (title, summary["A1"].data_type) == ("=Sales", "s")
    assert byline.startswith("Run date 2026-11-02 (UTC) · 5 rows")
    assert note.startswith("Cut short at the limit of 5 rows")
    assert summary._charts[0].series[0].val.numRef.f == "Data!$B$2:$B$6"


def test_an_empty_result_keeps_its_headings(tmp_path):
    _, path = written(tmp_path, sql="select 'x' as a, 2 as b where false", format="xlsx", chart={})
    assert list(openpyxl.load_workbook(path)["Data"].values) == [("a", "b")]
