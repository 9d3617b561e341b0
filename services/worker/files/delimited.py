"""CSV and TSV files.

DuckDB is told the whole dialect, and reads only a file whose first line is its header: when it
skips lines itself, a quote or a line break among them makes it lose rows without a word. Any other
file is first written again in that plain form. So is one that DuckDB refuses, which either mends
it, as for mixed line endings, or finds the line at fault.
"""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Final

from ....events.jobs import LoadJob
from ..execution import StopSignal
from .text_table import MAX_ROW_BYTES, BadFile, TextTable, check_names, lines, quoted, text_columns

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))

_DELIMITERS = ",;\t|"
_HEAD_LINES = 50
# DOS programs end a file with Ctrl-Z.
_BLANK = " \t\r\n\x1a\xa0"
_SKIP = "if lines come before the header, set skip"
_NAME_THEM = "To name the columns yourself, set column_names, and skip: 1 if there is a header"
_NO_QUOTES = "If quotes are ordinary characters in this file, set quotes: false"
_DATA = re.compile(r"-?\d+([-./,]\d+)*")

NumberedRow = tuple[int, list[str]]


class DelimitedFile:
    def __init__(self, path: Path, job: LoadJob, is_tsv: bool, stop: StopSignal) -> None:
        self._path, self._job, self._stop = path, job, stop
        self._skip, self._delimiter, self._spaced = job.skip, job.delimiter or "", False
        self._quoting: Final = csv.QUOTE_NONE if job.quotes is False else csv.QUOTE_MINIMAL
        self._header: list[str] = []
        self.names = list(job.column_names)
        self.is_plain = False

        head = self._head()
        # Excel's way to name the delimiter.
        if head and (found := re.fullmatch(r'"?sep=(.)"?[\r\n]+', head[0], re.IGNORECASE)):
            self._skip, self._delimiter = self._skip + 1, self._delimiter or found[1]
            head = self._head()
        self._delimiter = self._delimiter or self._guess_delimiter(head, is_tsv)
        if self.names:
            check_names(self.names, None)
        elif header := next(self._records(), None):
            self._read_header(*header)
            is_one_line = not re.search(r"[\r\n]", "".join(header[1]))
            is_utf8 = job.encoding in (None, "utf-8", "utf-8-sig")
            self.is_plain = header[0] == 1 and is_one_line and is_utf8 and not self._spaced

    def table(self, *, rewritten: bool) -> TextTable:
        path, delimiter = self._path, self._delimiter
        columns = [f"c{index}" for index in range(len(self.names))]
        if rewritten:
            path, delimiter = path.with_name("plain.csv"), ","
            with path.open("w", encoding="utf-8", newline="") as file:
                writer = csv.writer(file, quoting=csv.QUOTE_ALL)
                writer.writerow(columns)
                writer.writerows(values for _, values in self._rows())
        quote = quoted('"' if rewritten or self._job.quotes is not False else "")
        rows = (
            f"SELECT * FROM read_csv({quoted(str(path))}, auto_detect = false, header = true,"
            f" delim = {quoted(delimiter)}, quote = {quote}, escape = {quote}, strict_mode = true,"
            f" hive_partitioning = false, buffer_size = {4 * MAX_ROW_BYTES},"
            f" max_line_size = {MAX_ROW_BYTES}, columns = {text_columns(columns)})"
        )
        if not rewritten:
            # The rows that `_rows` passes over or refuses.
            blank = " AND ".join(
                f"({each} IS NULL OR {each} < '!' AND trim({each}, {quoted(_BLANK)}) = '')"
                for each in columns
            )
            last = len(columns) - 1
            repeat = " AND ".join(f"c{at} = {quoted(self._header[at])}" for at in {last, last // 2})
            doubts = [f"{last > 0} AND {repeat}"]
            if self._doubts_quotes:
                doubts += [f"contains({each}, '\t')" for each in columns]
            rows += (
                f" WHERE CASE WHEN {blank} THEN false"
                f" WHEN {' OR '.join(doubts)} THEN error('a doubtful row') ELSE true END"
            )
        return TextTable(self.names, f"({rows})", self._line_of, self._delimiter == ",")

    @property
    def _doubts_quotes(self) -> bool:
        """Spreadsheets quote values between tabs, but databases do not."""
        return self._delimiter == "\t" and self._job.quotes is None

    def _head(self) -> list[str]:
        text = lines(self._path, self._job.encoding, self._stop)
        return list(islice(text, self._skip, self._skip + _HEAD_LINES))

    def _guess_delimiter(self, head: list[str], is_tsv: bool) -> str:
        """The one that splits the header. Of several, the one that splits the rows alike."""
        head = [line for line in head if line.strip(_BLANK)]
        if is_tsv and head and "\t" in head[0]:
            return "\t"
        widths = {
            each: [*map(len, csv.reader(head, delimiter=each, quoting=self._quoting))]
            for each in _DELIMITERS
        }
        split = {each: counts[:-1] or counts for each, counts in widths.items() if counts}
        fitting = [each for each, counts in split.items() if counts[0] > 1]
        alike = [each for each in fitting if len(set(split[each])) == 1]
        if len(alike) > 1:
            raise BadFile(f"both {alike[0]!r} and {alike[1]!r} may separate values; set delimiter")
        if fitting:
            return (alike or sorted(fitting, key=lambda each: -split[each][0]))[0]
        if any(2 * sum(count > 1 for count in each) >= len(each) > 1 for each in widths.values()):
            cause = f"it has one value, and later lines have more; {_SKIP}, or else delimiter"
            raise BadFile(cause, self._skip + 1)
        return "\t" if is_tsv else ","

    def _read_header(self, line: int, values: list[str]) -> None:
        self._spaced = len(values) > 1 and all(value.startswith(" ") for value in values[1:])
        self._header = next(self._records())[1]
        names = [" ".join(value.split()) for value in self._header]
        # A spreadsheet saves the empty columns at its right edge too.
        while not names[-1]:
            names.pop()
        try:
            # Later columns may well be named for years or days.
            if _DATA.fullmatch(names[0]):
                raise BadFile(f"it starts with {names[0]}, so it is not a header", line)
            check_names(names, line)
        except BadFile as error:
            raise BadFile(f"{error}; {_SKIP}. {_NAME_THEM}", line) from None
        self.names = names

    def _records(self) -> Iterator[NumberedRow]:
        """Those that hold something, each with the line that it starts on."""
        text = islice(lines(self._path, self._job.encoding, self._stop), self._skip, None)
        reader = csv.reader(
            text,
            delimiter=self._delimiter,
            quoting=self._quoting,
            strict=True,
            skipinitialspace=self._spaced,
        )
        line = self._skip + 1
        try:
            for values in reader:
                if any(value.strip(_BLANK) for value in values):
                    yield line, values
                line = self._skip + reader.line_num + 1
        except csv.Error:
            cause = 'a quoted value is not closed, or holds a quote that is not doubled ("")'
            raise BadFile(f"{cause}. {_NO_QUOTES}", line) from None

    def _rows(self) -> Iterator[NumberedRow]:
        width = len(self.names)
        for line, values in islice(self._records(), 1 if self._header else 0, None):
            if len(values) < width or any(value.strip(_BLANK) for value in values[width:]):
                hint = f"; {_SKIP}" if width == 1 else ""
                raise BadFile(f"it has {len(values)} values, for {width} columns{hint}", line)
            # The first name is not compared, because it may follow a byte order mark.
            if (
                width > 1
                and values[1:width] == self._header[1:width]
                and (width > 2 or self._header[0] in values[0])
            ):
                raise BadFile("it repeats the header, as when two files are joined", line)
            if self._doubts_quotes and _is_several_rows(values):
                cause = "a quoted value runs on through lines that may be rows of their own"
                raise BadFile(f"{cause}. {_NO_QUOTES}, or else true", line)
            yield line, values[:width]

    def _line_of(self, index: int, value: str) -> int | None:
        return next((line for line, row in self._rows() if row[index].strip() == value), None)


def _is_several_rows(values: list[str]) -> bool:
    """Whether a record spans lines that each have as many tabs as it does."""
    tabs = [line.count("\t") for line in "\t".join(values).split("\n")]
    return len(tabs) > 1 and set(tabs) == {len(values) - 1} and len(values) > 1
