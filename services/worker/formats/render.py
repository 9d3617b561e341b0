"""PDF and PNG: decides what goes on the page, and runs the typesetter in another process."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import msgspec

from ..execution import RunFailed, StopSignal
from . import fonts
from .chart import MAX_POINTS, plot_of
from .display import DisplayColumn, columns_of, visible
from .document import Document, Row, counted
from .drawing import draw
from .layout import A4_UPRIGHT, PDF_CHOICES, PNG_CHOICES, Part, breakable, lay_out

# The typesetter holds the whole document in memory, so its size is limited.
MAX_PDF_CELLS = 100_000
MAX_PDF_CHARACTERS = 3_000_000
MAX_PNG_ROWS = 50
MAX_PNG_CELLS = 2500
MAX_PNG_CHARACTERS = 30_000
MAX_CELL_CHARACTERS = 2000
_TYPESETTER = Path(__file__).with_name("typesetter.py")


def render(
    format: str, document: Document, file: IO[bytes], stop: StopSignal, fonts_dir: Path | None
) -> None:
    page = _page(format, document)

    def fetch(package: str) -> None:
        # A download takes minutes, and only another process can be interrupted by a stop order.
        _run(["-m", fonts.__name__, package], stop, subprocess.DEVNULL, subprocess.DEVNULL)

    folders, missing = fonts.font_folders(msgspec.json.encode(page).decode(), fonts_dir, fetch)
    if missing:
        document.remarks.append(f"The worker has no font for {' or '.join(missing)} characters.")
    with TemporaryFile() as request:
        request.write(msgspec.json.encode(page | {"notes": document.notes}))
        request.seek(0)
        _run([str(_TYPESETTER), format, str(os.getpid()), *map(str, folders)], stop, request, file)


def _run(
    arguments: list[str], stop: StopSignal, stdin: IO[bytes] | int, stdout: IO[bytes] | int
) -> None:
    """Runs a Python program until it ends or the run is stopped."""
    # -P keeps this folder's html.py from hiding the standard library's. The new session keeps
    # Ctrl-C, which only drains the worker, from reaching the program.
    with subprocess.Popen(
        [sys.executable, "-P", *arguments],
        stdin=stdin,
        stdout=stdout,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            with stop.interrupting(process.kill):
                _, stderr = process.communicate()
        finally:
            process.kill()
    stop.check()
    if process.returncode == -signal.SIGKILL:
        raise RunFailed("Rendering failed: its process was killed, perhaps for want of memory")
    if process.returncode:
        lines = stderr.decode(errors="replace").strip().splitlines()
        raise RunFailed(f"Rendering failed: {lines[-1] if lines else process.returncode}")


def _page(format: str, document: Document) -> dict[str, Any]:
    """The data that report.typ lays out. Users' text is passed as data, never as markup."""
    cells = MAX_PDF_CELLS if format == "pdf" else MAX_PNG_CELLS
    most = max(1, cells // len(document.rows.columns))
    most = most if format == "pdf" else min(most, MAX_PNG_ROWS)
    rows: list[Row] = []
    for batch in document.rows:
        rows += batch[: max(most, *MAX_POINTS.values()) - len(rows)]
    plot = plot_of(document, rows)
    columns = columns_of(document, rows[:most])
    _abridge(document, columns, MAX_PDF_CHARACTERS if format == "pdf" else MAX_PNG_CHARACTERS)
    layout = lay_out(columns, PDF_CHOICES if format == "pdf" else PNG_CHOICES)
    title = " ".join(visible(document.title).split())
    return {
        "paged": format == "pdf",
        "sideways": layout.width > A4_UPRIGHT,
        "width": layout.width,
        "font_size": layout.font_size,
        "title": title,
        "heading": breakable(title, layout.width, 17, bold=True),
        "byline": document.byline,
        "notes": document.notes,
        "chart": draw(document, plot, layout.width) if plot else None,
        "parts": [_part(part, columns, layout.font_size) for part in layout.parts],
        "column_count": len(columns),
        "empty": not rows,
    }


def _abridge(document: Document, columns: list[DisplayColumn], characters: int) -> None:
    """Keeps the rows that fit in that many characters, and notes what was left out."""
    shown = cut = 0
    for index in range(len(columns[0].cells)):
        if characters <= 0:
            break
        shown += 1
        for column in columns:
            cell = column.cells[index] or ""
            if len(cell) > MAX_CELL_CHARACTERS:
                column.cells[index] = cell = cell[: MAX_CELL_CHARACTERS - 1] + "…"
                cut += 1
            # A line break takes as much room as a line of text.
            characters -= len(cell) + 60 * cell.count("\n")
    for column in columns:
        del column.cells[shown:]
    if shown < document.rows.count:
        document.remarks.append(f"The table shows the first {shown} of {document.rows.count} rows.")
    if cut:
        cells = counted(cut, "cell")
        document.remarks.append(f"Text was cut to {MAX_CELL_CHARACTERS} characters in {cells}.")


def _part(part: Part, columns: list[DisplayColumn], font_size: float) -> dict[str, Any]:
    chosen = [(columns[i], width) for i, width in zip(part.columns, part.widths, strict=True)]
    cells = [
        [cell and breakable(cell, width, font_size) for cell in column.cells]
        for column, width in chosen
    ]
    return {
        "columns": part.columns,
        "widths": part.widths,
        "numeric": [column.numeric for column, _ in chosen],
        "names": [breakable(column.name, width, font_size, bold=True) for column, width in chosen],
        "cells": [cell for row in zip(*cells, strict=True) for cell in row],
    }
