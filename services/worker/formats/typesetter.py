"""A program that reads a page as JSON, and writes it as PDF or PNG.

Its arguments are the format, its parent's pid, and the folders that hold the fonts.
"""

import os
import sys
import threading
import time
from pathlib import Path

import typst


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_die_with, args=(int(sys.argv[2]),), daemon=True).start()
    # The machine's other fonts are left out, so that a report looks alike from every worker.
    fonts = typst.Fonts(include_system_fonts=False, font_paths=[*sys.argv[3:]])
    compiler = typst.Compiler(
        Path(__file__).with_name("report.typ"),
        font_paths=fonts,
        sys_inputs={"page": sys.stdin.buffer.read().decode()},
    )
    if sys.argv[1] == "png":
        output = compiler.compile(format="png", ppi=144)
    else:
        output = compiler.compile(format="pdf", pdf_tags=False)
    assert isinstance(output, bytes)
    sys.stdout.buffer.write(output)


if __name__ == "__main__":
    main()
