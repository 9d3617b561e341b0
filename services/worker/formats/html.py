"""One self-contained page, with no script and nothing to fetch."""

from pathlib import Path
from typing import IO

from jinja2 import Template

from .chart import plot_of
from .display import columns_of, visible
from .document import Document
from .drawing import draw

_PAGE = Template(
    Path(__file__).with_name("report.html").read_text("utf-8"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
# Longer cells may wrap; dates and short names read better whole.
_SHORT_CELL = 32


def write_html(document: Document, file: IO[bytes]) -> None:
    rows = [row for batch in document.rows for row in batch]
    plot = plot_of(document, rows)
    chart = draw(document, plot, 640) if plot else None
    columns = columns_of(document, rows)
    styles = [
        "number"
        if column.numeric
        else "long"
        if any(len(cell or "") > _SHORT_CELL for cell in column.cells)
        else "short"
        for column in columns
    ]
    pieces = _PAGE.generate(
        title=visible(document.title),
        document=document,
        chart=chart,
        columns=columns,
        styles=styles,
        rows=zip(*(column.cells for column in columns), strict=True),
    )
    file.writelines(piece.encode() for piece in pieces)
