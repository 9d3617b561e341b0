"""A workbook: the rows on as many sheets as they need, then a summary with the chart."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache
from tempfile import TemporaryDirectory
from typing import IO, Any

from xlsxwriter import Workbook

from ..execution import RunFailed
from .chart import COLORS, MAX_POINTS, Plot, plot_of
from .display import cells_of, in_zone, visible, width_of
from .document import Document, Row, counted
from .values import all_numbers, as_text, is_finite, is_number

SHEET_ROWS = 1_048_575
MAX_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767
# A spreadsheet keeps fifteen digits of a number, and has no date before it got leap years right.
_DIGITS = 15
_FIRST_DAY = date(1900, 3, 1)
_WIDEST = 60
_LOOKS_RICH = re.compile(r"<r>.*</r>\Z", re.DOTALL)


def write_xlsx(document: Document, file: IO[bytes]) -> None:
    if (count := len(document.rows.columns)) > MAX_COLUMNS:
        raise RunFailed(f"the query has {count} columns, and a sheet holds {MAX_COLUMNS}")
    with TemporaryDirectory(prefix="ontick-") as scratch:
        book = _Book(document, file, scratch)
        try:
            for batch in document.rows:
                book.add(batch)
            book.finish()
        finally:
            book.release()


class _Book:
    def __init__(self, document: Document, file: IO[bytes], scratch: str) -> None:
        self._document = document
        self._book = Workbook(file, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        self._style = cache(lambda **properties: self._book.add_format(properties))
        self._sheets: list[Any] = []
        self._row = SHEET_ROWS
        self._first_rows: list[Row] = []
        self._cut_cells = 0

    def add(self, batch: Sequence[Row]) -> None:
        self._first_rows += batch[: max(MAX_POINTS.values()) - len(self._first_rows)]
        for row in batch:
            if self._row == SHEET_ROWS:
                self._begin_sheet()
            self._row += 1
            for column, value in enumerate(row):
                if value is not None:
                    self._write(self._sheets[-1], self._row, column, value)

    def finish(self) -> None:
        document = self._document
        if not self._sheets:
            self._begin_sheet()
        for sheet in self._sheets:
            last = self._row if sheet is self._sheets[-1] else SHEET_ROWS
            sheet.autofilter(0, 0, last, len(document.rows.columns) - 1)
        if len(self._sheets) > 1:
            document.remarks.append(f"The rows fill {len(self._sheets)} sheets.")
        if self._cut_cells:
            cells = counted(self._cut_cells, "cell")
            document.remarks.append(f"Text was cut to {MAX_CELL_CHARACTERS} characters in {cells}.")
        self._summarize(plot_of(document, self._first_rows))
        self._book.set_properties({"title": visible(document.title)[:255]})
        self._book.close()

    def release(self) -> None:
        """An unfinished sheet holds its scratch file open."""
        for sheet in self._book.worksheets():
            with suppress(OSError):
                sheet.row_data_fh.close()

    def _begin_sheet(self) -> None:
        sheet = self._book.add_worksheet(
            f"Data {len(self._sheets) + 1}" if self._sheets else "Data"
        )
        self._sheets.append(sheet)
        self._row = 0
        sheet.freeze_panes(1, 0)
        sheet.repeat_rows(0)
        for index, name in enumerate(self._document.rows.columns):
            sample = [row[index] for row in self._first_rows[:500]]
            ems = [width_of((cell or "")[:99]) for cell in cells_of(sample, self._document.zone)]
            # Room for the filter's button, and for times written in full.
            ems += [width_of(name[:99]) + 2, *(13 for at in sample if isinstance(at, datetime))]
            sheet.set_column(index, index, min(max(ems) * 1.8 + 2, _WIDEST))
            numeric = all_numbers(sample)
            style = self._style(
                bold=True,
                bg_color="#E8EDF4",
                bottom=1,
                align="right" if numeric else "left",
                indent=2 if numeric else 0,
            )
            self._write_text(sheet, 0, index, name, style)

    def _write(self, sheet: Any, row: int, column: int, value: Any) -> None:
        if isinstance(value, bool):
            sheet.write_boolean(row, column, value)
        elif is_number(value) and (pattern := _number_pattern(value)):
            sheet.write_number(row, column, value, self._style(num_format=pattern))
        elif isinstance(value, date | time) and (moment := self._moment(value)):
            sheet.write_datetime(row, column, moment[0], self._style(num_format=moment[1]))
        else:
            style = self._style(align="right") if is_number(value) else None
            self._write_text(sheet, row, column, as_text(value), style)

    def _moment(self, value: date | time) -> tuple[date | time, str] | None:
        if isinstance(value, time):
            return None if value.tzinfo else (value, "hh:mm:ss")
        if not isinstance(value, datetime):
            return (value, "yyyy-mm-dd") if value >= _FIRST_DAY else None
        at = in_zone(value, self._document.zone)
        if not _FIRST_DAY <= at.date() < date.max:
            return None
        # A cell has no zone, so its format shows which one was meant.
        return at.replace(tzinfo=None), "yyyy-mm-dd hh:mm:ss" + (f' "{at:%Z}"' if at.tzinfo else "")

    def _write_text(self, sheet: Any, row: int, column: int, text: str, style: Any = None) -> None:
        # Excel counts in UTF-16, where some characters take two places.
        if len(text) * 2 > MAX_CELL_CHARACTERS:
            units = text.encode("utf-16-le")
            if len(units) > MAX_CELL_CHARACTERS * 2:
                text = units[: MAX_CELL_CHARACTERS * 2 - 2].decode("utf-16-le", "ignore") + "…"
                self._cut_cells += 1
        if _LOOKS_RICH.match(text):
            # XlsxWriter would copy such a text into the sheet as XML. In pieces it is escaped.
            pieces = text[0], text[1], text[2:], *([style] if style else [])
            sheet.write_rich_string(row, column, *pieces)
        else:
            sheet.write_string(row, column, text, style)

    def _summarize(self, plot: Plot | None) -> None:
        document, sheet = self._document, self._book.add_worksheet("Summary")
        sheet.hide_gridlines(2)
        self._write_text(sheet, 0, 0, document.title, self._style(bold=True, font_size=16))
        sheet.write_string(1, 0, document.byline, self._style(font_color="#667080"))
        for row, note in enumerate(document.notes, 3):
            sheet.write_string(row, 0, note, self._style(bold=True, font_color="#9A5B00"))
        if plot:
            sheet.insert_chart(4 + len(document.notes), 0, self._chart(plot))
        # Whoever opens the file sees first that something is missing from it.
        if document.notes or plot:
            sheet.activate()

    def _chart(self, plot: Plot) -> Any:
        chart = self._book.add_chart({"type": "column" if plot.type == "bar" else "line"})
        for index, color in zip(plot.ys, COLORS, strict=False):
            chart.add_series(
                {
                    "name": ["Data", 0, index],
                    "categories": ["Data", 1, plot.x, len(plot.rows), plot.x],
                    "values": ["Data", 1, index, len(plot.rows), index],
                    "fill" if plot.type == "bar" else "line": {"color": color},
                }
            )
        chart.set_title({"none": True})
        chart.set_legend({"position": "top"})
        chart.set_x_axis({"label_position": "low"})
        chart.set_y_axis({"major_gridlines": {"visible": True, "line": {"color": "#E3E6EA"}}})
        chart.set_size({"width": 860, "height": 400})
        return chart


def _number_pattern(number: int | float | Decimal) -> str | None:
    """None for a number that a cell would change."""
    if isinstance(number, int):
        return "0" if abs(number) < 10**_DIGITS else None
    if not is_finite(number):
        return None
    if isinstance(number, float):
        return "General" if abs(number) < 1e308 else None
    whole, _, fraction = f"{number.copy_abs():f}".partition(".")
    if len((whole + fraction.rstrip("0")).lstrip("0")) > _DIGITS or len(fraction) > 30:
        return None
    return "#,##0." + "0" * len(fraction) if fraction else "#,##0"
