"""The formats of a report."""

from pathlib import Path
from typing import IO

from ..execution import StopSignal
from .document import Document, Rows
from .plain import encode

MEDIA_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "json": "application/json",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "html": "text/html; charset=utf-8",
    "pdf": "application/pdf",
    "png": "image/png",
}


def write(
    format: str,
    document: Document,
    file: IO[bytes],
    stop: StopSignal,
    fonts_dir: Path | None = None,
) -> None:
    """Reads all the document's rows, and adds a note for anything that the format leaves out."""
    if format in ("csv", "json"):
        file.writelines(encode(format, document.rows))
    elif format == "xlsx":
        from .xlsx import write_xlsx

        write_xlsx(document, file)
    elif format == "html":
        from .html import write_html

        write_html(document, file)
    else:
        from .render import render

        render(format, document, file, stop, fonts_dir)
    file.flush()


__all__ = ["MEDIA_TYPES", "Document", "Rows", "encode", "write"]
