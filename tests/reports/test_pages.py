"""HTML, PDF and PNG, read back with html.parser, PDFium and Pillow."""

import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from html.parser import HTMLParser
from itertools import combinations
from pathlib import Path

import psutil
import pypdfium2
import pytest
from PIL import Image, ImageColor

from ontick.events.jobs import Chart
from ontick.services.worker import extras
from ontick.services.worker.execution import RunFailed, Stopped
from ontick.services.worker.formats import Document, Rows, render
from ontick.services.worker.formats.chart import COLORS, plot_of
from ontick.services.worker.formats.drawing import draw
from support.reports import RUN_DATE, execution_of, finish, report, wait_for, written

SALES = (
    "select 'Region ' || n as region, (n * 1000.5)::decimal(12, 2) as total from range(1, 6) t(n)"
)
SLOW = "select n, n::text as a, n + 1 as b, n + 2 as c, n + 3 as d from range(20000) t(n)"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


def pdf_pages(path):
    with pypdfium2.PdfDocument(path) as pdf:
        return [page.get_textpage().get_text_range().replace("\u200b", "") for page in pdf]


def has_color(image, color):
    return ImageColor.getrgb(color) in {each for _, each in image.convert("RGB").getcolors(1 << 24)}


def test_html_keeps_users_text_as_text(tmp_path):
    markup = "<script>a()</script>"
    sql = f"""select '{markup}' as "<img src=x>", 9007199254740993 as n, null as z, chr(1) as c"""
    _, path = written(tmp_path, sql=sql, format="html", name=f"</title>{markup}", chart={})
    page = Page(path)
    assert not {"script", "img"} & set(page.tags)
    assert {"svg", "rect", "table"} <= set(page.tags)
    expected = {markup, f"</title>{markup}", "<img src=x>", "9007199254740993", "—", "\\x01"}
    assert expected <= set(page.texts)


def test_a_pdf_has_its_title_dates_note_chart_and_table(tmp_path):
    run = {"run_date_end": datetime(2026, 11, 4, tzinfo=UTC)}
    _, path = written(tmp_path, sql=SALES, format="pdf", name="Sales", chart={}, limit=4, run=run)
    [text] = pdf_pages(path)
    for part in ("Sales", "From 2026-11-02 up to 2026-11-04", "limit of 4", "Region 4 4,002.00"):
        assert part in text
    assert "Region 5" not in text
    with pypdfium2.PdfDocument(path) as pdf:
        assert has_color(pdf[0].render().to_pil(), COLORS[0])


def test_markup_of_the_typesetter_stays_text(tmp_path):
    markup = '#panic("x") *a* $b$ // c'
    _, path = written(
        tmp_path, sql=f"select '{markup}' as a, 1", format="pdf", name=markup, chart={}
    )
    assert pdf_pages(path)[0].count(markup) == 4, "in the title, chart, table and footer"


def test_each_script_is_set_in_a_font_that_has_it(tmp_path):
    words = ["Выручка", "Έσοδα", "売上高", "매출", "إيرادات", "राजस्व", "הכנסות"]
    sql = f"select unnest({words}) as word"
    _, path = written(tmp_path, sql=sql, format="pdf")
    [text] = pdf_pages(path)
    assert set("".join(words)) <= set(text)
    for script in (b"CJK", b"Arabic", b"Devanagari", b"Hebrew"):
        assert re.search(rb"\+Noto(Sans|Serif)" + script, path.read_bytes())


def test_a_wide_table_keeps_every_value_on_the_page_and_apart(tmp_path):
    columns = ", ".join(f"{10**9 + n} as a_rather_long_heading_{n}" for n in range(40))
    sql = f"select 'key' as k, repeat('W', 300) as word, repeat('a word ', 60) as t, {columns}"
    _, path = written(tmp_path, sql=sql, format="pdf")
    text = "".join(pdf_pages(path))
    assert all(str(10**9 + n) in text for n in range(40))
    assert text.count("W") == 300
    with pypdfium2.PdfDocument(path) as pdf:
        for page in pdf:
            words = page.get_textpage()
            boxes = [words.get_rect(index) for index in range(words.count_rects())]
            assert all(box[0] > 30 and box[2] < page.get_width() - 30 for box in boxes)
            for a, b in combinations(boxes, 2):
                assert min(a[2], b[2]) - max(a[0], b[0]) < 1 or min(a[3], b[3]) <= max(a[1], b[1])


def test_headings_repeat_on_each_page(tmp_path):
    _, path = written(tmp_path, sql="from range(120) t(amount)", format="pdf")
    pages = pdf_pages(path)
    assert len(pages) == 3
    assert all("amount" in text and f"Page {n} of 3" in text for n, text in enumerate(pages, 1))


def test_what_does_not_fit_in_a_pdf_is_noted(tmp_path, monkeypatch):
    monkeypatch.setattr(render, "MAX_PDF_CELLS", 4)
    sql = "select n, repeat('ab ', 1000) from range(3) t(n)"
    outcome, path = written(tmp_path, sql=sql, format="pdf")
    assert outcome.note == (
        "The table shows the first 2 of 3 rows. Text was cut to 2000 characters in 2 cells."
    )
    assert outcome.note in pdf_pages(path)[0]


def test_a_png_is_one_picture_with_a_chart(tmp_path):
    sql = "select date '2026-01-01' + n::int as day, n * n as a, n as b from range(80) t(n)"
    outcome, path = written(tmp_path, sql=sql, format="png", chart={"type": "line", "y": "A"})
    with Image.open(path) as image:
        assert image.format == "PNG"
        assert has_color(image, COLORS[0])
        assert not has_color(image, COLORS[2])
    assert outcome.note == "The table shows the first 50 of 80 rows."


def test_an_empty_result_says_so(tmp_path):
    _, path = written(tmp_path, sql=f"{SALES} where false", format="pdf", chart={})
    assert "The query returned no rows." in pdf_pages(path)[0]


@pytest.mark.parametrize(
    ("sql", "chart", "reason"),
    [
        (SALES, {"y": "totl"}, "no column 'totl'; did you mean 'total'"),
        (SALES, {"y": "region"}, "'region' does not hold numbers"),
        ("select 'a' as a, 'b'", {}, "no column of numbers"),
    ],
)
def test_a_chart_that_cannot_be_drawn_says_why(tmp_path, sql, chart, reason):
    with pytest.raises(RunFailed, match=reason):
        report(tmp_path, sql=sql, format="html", chart=chart)


def test_any_numbers_can_be_drawn():
    chance = random.Random(7)
    numbers = [0, 1, -1, 1e-320, 1e-9, 1e299, -1e299, 10**400, 2**53 + 1, 2**53 + 2, float("nan")]
    numbers += [None, Decimal("Infinity"), Decimal("0.10"), 0.1 + 0.2, 0.3]
    keys = [
        numbers,
        [date.min, date.max, None],
        [RUN_DATE, datetime.max.replace(tzinfo=UTC)],
        ["a"],
    ]
    for _ in range(1000):
        kind, count = chance.choice(keys), chance.randint(1, 3)
        rows = [(chance.choice(kind), chance.choice(numbers)) for _ in range(count)]
        chart = Chart(type=chance.choice(["bar", "line"]))
        document = Document("t", Rows(["x", "y"], []), RUN_DATE, RUN_DATE, chart=chart)
        if plot := plot_of(document, rows):
            drawing = draw(document, plot, 500)
            assert "nan" not in drawing.shapes
            assert "inf" not in drawing.shapes
            assert all(0 <= label.y <= drawing.height for label in drawing.labels)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    with pytest.raises(RunFailed, match=r"pip install 'ontick\[pdf\]'"):
        report(tmp_path, format="png")


def busy_typesetter(parent):
    for child in parent.children():
        with suppress(psutil.Error):
            if "typesetter.py" in " ".join(child.cmdline()) and child.cpu_times().user > 0.5:
                return child


def test_a_stop_order_kills_the_render(tmp_path):
    execution = execution_of(tmp_path, sql=SLOW, format="pdf", limit=20000)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(finish, execution)
        typesetter = wait_for(lambda: busy_typesetter(psutil.Process()))
        execution.stop.request()
        assert isinstance(running.exception(), Stopped)
    assert not typesetter.is_running()


def test_the_render_dies_with_its_worker(tmp_path):
    script = (
        "from support.reports import report; "
        f"report({str(tmp_path)!r}, sql={SLOW!r}, format='pdf', limit=20000)"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[1]) as worker:
        try:
            typesetter = wait_for(lambda: busy_typesetter(psutil.Process(worker.pid)))
        finally:
            worker.kill()
    used = []

    def gone():
        with suppress(psutil.Error):
            used.append(typesetter.cpu_times().user)
            return typesetter.status() == psutil.STATUS_ZOMBIE
        return True

    wait_for(gone)
    assert not used or used[-1] - used[0] < 2, "it went on to the end of its work"
