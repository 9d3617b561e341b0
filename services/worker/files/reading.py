"""A file's rows, as a query on a DuckDB of the run's own.

The warehouse's session cannot read the file itself, because it has no access to other files.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import SecretStr

from ....events.files import FileFormat
from ....events.jobs import LoadJob
from ....events.mistakes import nearest
from ....infra.settings import Connection
from ..databases import Column, Database
from ..databases.connections import adapter_for
from ..execution import Execution, RunFailed
from .column_types import TypeChooser
from .delimited import DelimitedFile
from .json_lines import read_json_lines
from .spellings import MISFIT, ColumnFormat
from .text_table import BadFile, TextTable, check_names, quoted, unpacked

_FORMATS: dict[str, FileFormat] = {
    **dict.fromkeys((".csv", ".txt", ".psv"), "csv"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
_SAMPLED_FROM_BYTES = 200_000
_NOT_PLAIN = re.compile("CSV Error|CSV Parser|CSV Reader|a doubtful row")


@dataclass
class Effort:
    """The slow ways of reading, each used only once the quick one has failed."""

    surveys_every_row: bool = False
    rewrites_csv: bool = False


class ReadAgain(Exception):
    """The quick way failed, and the Effort has been raised."""


@contextmanager
def open_reader(execution: Execution[LoadJob], folder: Path) -> Iterator[Database]:
    """`folder` takes what does not fit in memory."""
    connection = Connection(url=SecretStr("duckdb:///:memory:"), allow_external_access=True)
    adapter = adapter_for(execution.org, "files", connection)
    with adapter.connect("files", connection, execution) as reader:
        reader.execute(
            f"SET temp_directory = {quoted(str(folder))}; SET enable_external_file_cache = false;"
            " SET arrow_lossless_conversion = true; SET autoinstall_known_extensions = false;"
            # Each thread holds a part of the file, so memory would grow with the machine's cores.
            " SET threads = least(current_setting('threads'), 4)"
        )
        yield reader


class FileRows:
    def __init__(self, reader: Database, job: LoadJob, name: str, path: Path, effort: Effort):
        self._reader, self._job, self._name, self._path = reader, job, name, path
        self._effort = effort
        self._texts: TextTable | None = None
        self._readings: list[ColumnFormat] = []
        self._is_sampled = self._is_read_as_it_is = False
        self.notes: list[str] = []

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Goes around `query` and its use. Names the file and the line, or raises ReadAgain."""
        try:
            try:
                yield
            except RunFailed as error:
                raise self._explained(error) from None
            except BadFile:
                if not self._is_sampled:
                    raise
                # A later value may settle what the first ones left open.
                self._effort.surveys_every_row = True
                raise ReadAgain from None
        except BadFile as error:
            where = f"{self._name}, line {error.line}" if error.line else self._name
            raise RunFailed(f"{where}: {error}") from None

    def query(self, table_type: Callable[[str], Column | None]) -> str | None:
        """None for an empty file. `table_type` gives a column as the table has it, if it does."""
        ending = PurePosixPath(self._name.lower().removesuffix(".gz")).suffix
        format, path = self._job.format or _FORMATS.get(ending), self._path
        try:
            with path.open("rb") as file:
                start = file.read(4)
        except OSError as error:
            raise BadFile(str(error.strerror)) from None
        if start == b"PK\3\4":
            raise BadFile("it is a zip archive or an Excel workbook; save it as CSV")
        if format is None:
            raise BadFile("its name does not end in .csv, .tsv, .jsonl or .parquet; set format")
        if start.startswith(b"\x1f\x8b"):
            path = self._path = unpacked(path, self._reader.stop)
        if not path.stat().st_size:
            return None
        if format == "parquet":
            return self._parquet(path)
        if format == "jsonl":
            texts = read_json_lines(path, self._job, self._reader.stop)
        else:
            delimited = DelimitedFile(path, self._job, format == "tsv", self._reader.stop)
            if not delimited.names:
                return None
            self._is_read_as_it_is = delimited.is_plain and not self._effort.rewrites_csv
            texts = delimited.table(rewritten=not self._is_read_as_it_is)
        if not texts.names:
            return None
        held = {index: table_type(name) for index, name in enumerate(texts.names)}
        given = {index: ColumnFormat(_reading_type(each)) for index, each in held.items() if each}
        self._choose(texts, given | self._declared(texts.names))
        return self._typed(texts, [])

    def _declared(self, names: list[str]) -> dict[int, ColumnFormat]:
        lower, found = [name.lower() for name in names], {}
        for name, type in self._job.columns.items():
            if name.lower() not in lower:
                raise BadFile(f"columns names {name!r}, which it lacks; {nearest(name, names)}")
            spelt = "VARCHAR" if type == "text" else type.upper()
            found[lower.index(name.lower())] = ColumnFormat(spelt, is_declared=True)
        return found

    def _choose(self, texts: TextTable, given: dict[int, ColumnFormat]) -> None:
        is_large = self._path.stat().st_size >= _SAMPLED_FROM_BYTES
        self._texts, self._is_sampled = texts, is_large and not self._effort.surveys_every_row
        chooser = TypeChooser(self._reader, texts, self._job, given)
        self._readings = chooser.readings(whole=not self._is_sampled)
        self.notes = chooser.notes

    def _typed(self, texts: TextTable, unchanged: Sequence[int]) -> str:
        readings = list(enumerate(self._readings))
        quick = "".join(
            f", TRY_CAST(c{index} AS {each.type}) AS quick{index}"
            for index, each in readings
            if each.is_quick
        )
        values = ", ".join(
            f"{f'p{index}' if index in unchanged else each.sql(index)}"
            f" AS {self._reader.quote(texts.names[index])}"
            for index, each in readings
        )
        return f"SELECT {values} FROM (SELECT *{quick} FROM {texts.relation})"

    def _parquet(self, path: Path) -> str:
        """Its own types stand, except where the job declares others."""
        file = quoted(str(path))
        for (name,) in self._reader.rows(
            f"SELECT name FROM parquet_schema({file}) WHERE precision > 38"
        ):
            raise BadFile(f"{name} is a decimal of over 38 digits, which would be read as a float")
        relation = f"read_parquet({file}, hive_partitioning = false)"
        columns = self._reader.columns(relation)
        names = [column.name for column in columns]
        check_names(names, None)
        declared = self._declared(names)
        both = ", ".join(
            f"{column.sql} AS p{index}, CAST({column.sql} AS VARCHAR) AS c{index}"
            for index, column in enumerate(columns)
        )
        numbers = [index for index, each in enumerate(columns) if each.family != "text"]
        texts = TextTable(
            names,
            f"(SELECT {both} FROM {relation})",
            lambda index, value: None,
            json_types=dict.fromkeys(numbers, "literal"),
        )
        unchanged = [index for index in range(len(names)) if index not in declared]
        self._choose(texts, dict.fromkeys(unchanged, ColumnFormat("VARCHAR")) | declared)
        return self._typed(texts, unchanged)

    def _explained(self, error: RunFailed) -> Exception:
        if self._is_read_as_it_is and _NOT_PLAIN.search(str(error)):
            self._effort.rewrites_csv = True
            return ReadAgain()
        misfit = re.search(rf"{MISFIT}(\d+) ((?:[0-9A-F]{{2}})*)", str(error))
        if misfit is None or self._texts is None:
            cause = str(error).replace(str(self._path), self._name)
            return RunFailed(f"{self._name}: {cause}", in_doubt=error.in_doubt)
        index, value = int(misfit[1]), bytes.fromhex(misfit[2]).decode()
        if self._is_sampled:
            self._effort.surveys_every_row = True
            return ReadAgain()
        name, reading = self._texts.names[index], self._readings[index]
        advice = "Correct the file, or give the column another type under columns"
        return BadFile(
            f"{name} is {value[:80]!r}, which is not exactly a value of its type,"
            f" {reading.type.lower()}. {advice}, with --full-refresh if the table has rows",
            self._texts.line_of(index, value),
        )


def _reading_type(column: Column) -> str:
    """The type in which to read texts that are bound for this column."""
    if column.type in ("INTEGER", "DATE", "BOOLEAN", "TIME", "UUID", "JSON"):
        return column.type
    match column.family:
        case "number":
            return column.type if column.type.startswith("DECIMAL") else "BIGINT"
        case "float":
            return "DOUBLE"
        case "time":
            return "TIMESTAMPTZ" if "ZONE" in column.type else "TIMESTAMP"
    return "VARCHAR"
