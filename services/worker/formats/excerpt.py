"""A report's first rows, for the body of an email."""

from pathlib import Path

from jinja2 import Template

from .display import columns_of, shortened, visible
from .document import Document, Row, counted

# Mail programs cut a long message short, and the file has the rest.
MAX_COLUMNS = 20
_LONGEST_CELL_EMS = 100
_HTML = Template(
    Path(__file__).with_name("excerpt.html").read_text("utf-8"), autoescape=True, trim_blocks=True
)


def excerpt(document: Document, rows: list[Row]) -> tuple[str, str]:
    """The whole message, as plain text and as HTML."""
    columns = columns_of(document, rows)
    notes = [*document.notes]
    if len(rows) < document.rows.count:
        notes.append(f"Shown here: the first {counted(len(rows), 'row')}.")
    if len(columns) > MAX_COLUMNS:
        notes.append(f"Shown here: {MAX_COLUMNS} of the {len(columns)} columns.")
    columns = columns[:MAX_COLUMNS]
    cells = [[column.name, *map(_on_one_line, column.cells)] for column in columns]
    padded = [
        [(str.rjust if column.numeric else str.ljust)(text, max(map(len, texts))) for text in texts]
        for column, texts in zip(columns, cells, strict=True)
    ]
    lines = ["  ".join(line).rstrip() for line in zip(*padded, strict=True)]
    html = _HTML.render(
        title=visible(document.title),
        byline=document.byline,
        notes=notes,
        sides=["right" if column.numeric else "left" for column in columns],
        lines=zip(*cells, strict=True),
    )
    return "\n".join([document.title, document.byline, *notes, "", *lines]), html


def _on_one_line(cell: str | None) -> str:
    return "—" if cell is None else shortened(" ".join(cell.splitlines()), _LONGEST_CELL_EMS)
