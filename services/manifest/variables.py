"""`${vars.NAME}`, which lets one set of files serve for both development and production."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...events.mistakes import did_you_mean
from ...infra.errors import OntickError
from .as_typed import FOLDED_COMMENT, folded_comment_line, spelt_as_typed
from .documents import ParsedDocument, read_documents
from .items import Diagnostic
from .syntax import Steps

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_REFERENCE = re.compile(r"\$\{\s*vars\.([^{}\s]*)\s*\}")
_WITHOUT_PREFIX = re.compile(r"\$\{\s*(?:var\.)?([\w-]+)\s*\}")
_RUN_DATES = ("rd", "rdEnd")

# Makes a diagnostic from the path of a text, the lines in it before the fault, and the reason.
Locate = Callable[[Steps, int, str], Diagnostic]


class Variables:
    """The project's `vars`, under those of each `--var-file` in turn, under each `--var`."""

    def __init__(self, mistakes: list[Diagnostic], warnings: list[Diagnostic]) -> None:
        self._mistakes, self._warnings = mistakes, warnings
        self._values: dict[str, Any] = {}
        self._declared: dict[str, str] = {}
        self._used: set[str] = set()
        self._from_files: dict[str, tuple[ParsedDocument, Steps]] = {}
        self._from_flags: list[str] = []
        # A lone file with no variables may hold `${vars.x}` as text meant for another program.
        self.required = False

    def declare(self, document: ParsedDocument, path: Steps, section: Any) -> None:
        """Takes the defaults in a `vars` section."""
        for name, value in self._entries(document, path, section):
            place = f"{document.file}:{document.line((*path, name))}"
            if name in self._declared:
                reason = f"duplicate; the first is at {self._declared[name]}"
                self._mistakes.append(Diagnostic.at(document, (*path, name), reason))
            self._declared[name], self._values[name] = place, value

    def override(self, files: Sequence[str | Path], flags: Mapping[str, str]) -> None:
        for document in (each for file in files for each in _read_var_file(file)):
            wrapped = isinstance(document.value, dict) and [*document.value] == ["vars"]
            path: Steps = ("vars",) if wrapped else ()
            section = document.value["vars"] if wrapped else document.value
            for name, value in self._entries(document, path, section):
                self._values[name], self._from_files[name] = value, (document, (*path, name))
        self._values |= flags
        self._from_flags = [*flags]
        self.required |= bool(files or flags)

    def fill(self, value: Any, locate: Locate, path: Steps = ()) -> Any:
        """A copy of `value` with the variables put in. Their own values are not searched again."""
        if isinstance(value, dict):
            return {key: self.fill(each, locate, (*path, key)) for key, each in value.items()}
        if isinstance(value, list):
            return [self.fill(each, locate, (*path, index)) for index, each in enumerate(value)]
        if isinstance(value, str) and "${" in value:
            return self._fill_text(value, locate, path)
        return value

    def report_unused(self) -> None:
        """A misspelt override would leave the default in force, in production as like as not."""
        known = self._used | self._declared.keys()
        for name in self._from_flags:
            if name not in known:
                message = f"--var {name}: no file has this variable{did_you_mean(name, known)}"
                self._mistakes.append(Diagnostic("", 0, message))
        for name, (document, path) in self._from_files.items():
            if name not in known:
                # A file of variables may serve several projects, so only a misspelling is refused.
                hint = did_you_mean(name, known - self._from_files.keys())
                diagnostics = self._mistakes if hint else self._warnings
                diagnostics.append(
                    Diagnostic.at(document, path, f"no file has this variable{hint}")
                )

    def _entries(
        self, document: ParsedDocument, path: Steps, section: Any
    ) -> Iterator[tuple[str, Any]]:
        self.required = True
        if not isinstance(section, dict | None):
            reason = "expected names and values, such as `schema: prod`"
            self._mistakes.append(Diagnostic.at(document, path, reason))
            return
        for name, value in (section or {}).items():
            if not NAME.fullmatch(name):
                reason = "a variable's name is a letter or _, and then any of A-Z a-z 0-9 _ -"
                self._mistakes.append(Diagnostic.at(document, (*path, name), reason))
            if folded_comment_line(document, (*path, name), value):
                self._mistakes.append(Diagnostic.at(document, (*path, name), FOLDED_COMMENT))
            yield name, spelt_as_typed(document, (*path, name), value)

    def _fill_text(self, text: str, locate: Locate, path: Steps) -> Any:
        def note(diagnostics: list[Diagnostic], match: re.Match[str], reason: str) -> str:
            diagnostics.append(locate(path, text.count("\n", 0, match.start()), reason))
            return match[0]

        def as_text(match: re.Match[str]) -> str:
            self._used.add(name := match[1])
            if name not in self._values:
                if not self.required:
                    reason = f"{match[0]} is left as it is, because no variables are given"
                    return note(self._warnings, match, reason)
                hint = did_you_mean(name, self._values) or "; set it in vars, --var or --var-file"
                return note(self._mistakes, match, f"there is no variable {name[:60]!r}{hint}")
            value = self._values[name]
            if isinstance(value, list | dict | None):
                what = "has no value" if value is None else "is a list or an object"
                return note(self._mistakes, match, f"{name} {what}, so it cannot be part of a text")
            return value if isinstance(value, str) else json.dumps(value)

        for match in _WITHOUT_PREFIX.finditer(text):
            if match[1] in self._values and match[1] not in _RUN_DATES:
                reason = f"{match[0]} is left as it is; the variable is ${{vars.{match[1]}}}"
                note(self._warnings, match, reason)
        # A variable that is the whole value keeps its type, so it can be a list or a number.
        if (whole := _REFERENCE.fullmatch(text)) and whole[1] in self._values:
            self._used.add(whole[1])
            return self._values[whole[1]]
        return _REFERENCE.sub(as_text, text)


def _read_var_file(file: str | Path) -> list[ParsedDocument]:
    # A file that a script failed to write must not leave the defaults in force.
    if not (documents := read_documents(file)):
        raise OntickError(f"{file}: the file is empty; write {{}} to set no variable")
    return documents
