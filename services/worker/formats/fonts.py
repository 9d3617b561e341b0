"""The Noto fonts that a page needs: the machine's own where it has them, else fetched once.

Run as a program, it fetches the conda-forge package that its argument names.
"""

import os
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path

from ....infra.errors import OntickError
from ....infra.local import programs
from ..execution import RunFailed

SYSTEM_FOLDERS = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.local/share/fonts",
    "~/.fonts",
    "/Library/Fonts",
    "~/Library/Fonts",
)
# Noto has a font for each of these, named as Unicode names the script's letters.
_SCRIPTS = (
    "Arabic Armenian Bengali Devanagari Ethiopic Georgian Gujarati Gurmukhi Hebrew Kannada Khmer "
    "Lao Malayalam Myanmar Oriya Sinhala Tamil Telugu Thai"
)
_LATIN = "Latin"
_RANGES = {
    "CJK": "[\u1100-\u11ff\u2e80-\ud7ff\uf900-\ufaff\ufe10-\ufe1f\ufe30-\ufe6f\uff00-\uffef"
    "\U0001f200-\U0001f2ff\U00020000-\U0003ffff]",
    "Emoji": "[\u2300-\u23ff\u2600-\u27bf\U0001f000-\U0001faff]",
    "Symbols": "[\u2190-\u2bff]",
}
# How a font's file name starts, for the scripts that do not follow the pattern in `_find`.
_FILES = {
    _LATIN: r"NotoSans(-Regular|-VF|\[)",
    "CJK": r"NotoSansCJK(sc)?(-Regular|-VF|\.)",
    "Emoji": "Noto(Color)?Emoji",
}
_PACKAGES = {"CJK": "font-ttf-noto-cjk", "Emoji": "font-ttf-noto-emoji"}
_MAIN_PACKAGE = "font-ttf-noto"


def font_folders(
    text: str, fonts_dir: Path | None, fetch: Callable[[str], None]
) -> tuple[list[Path], list[str]]:
    """The folders whose fonts can set `text`, and the scripts in it for which there is no font.

    Only `fonts_dir` is searched if it is given. Otherwise, `fetch` is called with each conda-forge
    package that is needed and has not been fetched.
    """
    if fonts_dir:
        installed = _files_in([fonts_dir])
        if not _find(_LATIN, installed):
            raise RunFailed(f"The worker's fonts_dir, {fonts_dir}, does not hold Noto Sans")
    elif os.environ.get("ONTICK_FETCH_PROGRAMS") == "always":
        installed = []
    else:
        installed = _files_in(Path(os.path.expanduser(each)) for each in SYSTEM_FOLDERS)
    folders, missing = set(), []
    for script in _scripts_of(text):
        file = _find(script, installed)
        if file is None and fonts_dir is None:
            package = _PACKAGES.get(script, _MAIN_PACKAGE)
            if not programs.has_fonts(package):
                fetch(package)
            file = _find(script, _files_in([programs.fonts(package)]))
        if file:
            folders.add(file.parent)
        else:
            missing.append(script)
    return sorted(folders), missing


def _scripts_of(text: str) -> list[str]:
    characters = "".join(set(text))
    named = {unicodedata.name(each, "").partition(" ")[0].title() for each in characters}
    return [
        _LATIN,
        *(script for script in _SCRIPTS.split() if script in named),
        *(script for script, pattern in _RANGES.items() if re.search(pattern, characters)),
    ]


def _files_in(folders: Iterable[Path]) -> list[Path]:
    return [file for folder in folders for file in sorted(folder.rglob("Noto*.[ot]t[fc]"))]


def _find(script: str, files: list[Path]) -> Path | None:
    # conda-forge has Devanagari and Gujarati only with serifs.
    pattern = _FILES.get(script, rf"Noto(Sans|Serif){script}(-Regular|-VF|\[)")
    return next((file for file in files if re.match(pattern, file.name)), None)


if __name__ == "__main__":
    try:
        programs.fonts(sys.argv[1])
    except OntickError as error:
        sys.exit(" ".join(str(error).split()))
