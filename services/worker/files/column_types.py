"""Chooses each column's type from the way that its values are spelt."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from ....events.jobs import LoadJob
from ..databases import Database
from .spellings import TEXT, UNKNOWN, ColumnFormat, decimal_digits, spelling_sql, trimmed
from .text_table import BadFile, TextTable

_SAMPLE_ROWS = 2000
_MAX_DIGITS = 38
_NUMBERS = {"integer", "point?", "comma?", "grouped", "point", "comma", "float"}
_TIMES = {"date", "timestamp", "local date", "date in words", "given date", "given timestamp"}
_ZONED_TIMES = {"timestamptz", "given timestamptz"}


class Sighting(NamedTuple):
    """Of those of a column's values that have one spelling."""

    example: str
    values: int
    fits_bigint: bool
    # The most digits before and after a point, and before and after a decimal comma.
    before_point: int
    after_point: int
    before_comma: int
    after_comma: int


class TypeChooser:
    def __init__(
        self, reader: Database, texts: TextTable, job: LoadJob, given: Mapping[int, ColumnFormat]
    ) -> None:
        """`given` has the types that the job declares, and those that the table has already."""
        self._reader, self._texts, self._job, self._given = reader, texts, job, given
        self._seen: dict[int, dict[str, Sighting]] = {}
        self.notes: list[str] = []

    def readings(self, *, whole: bool) -> list[ColumnFormat]:
        """From the first rows, unless `whole`. A later value that does not fit is then a misfit."""
        indexes = range(len(self._texts.names))
        self._seen = self._survey([each for each in indexes if not self._is_text(each)], whole)
        chosen = [self._reading(index) for index in indexes]
        return [ColumnFormat(TEXT) if whole and each.type == UNKNOWN else each for each in chosen]

    def _is_text(self, index: int) -> bool:
        if index in self._given:
            return self._given[index].type == TEXT
        return self._texts.json_types.get(index) == "mixed"

    def _survey(self, indexes: Collection[int], whole: bool) -> dict[int, dict[str, Sighting]]:
        seen: dict[int, dict[str, Sighting]] = defaultdict(dict)
        if not indexes:
            return seen
        rows = f"FROM {self._texts.relation}" + ("" if whole else f" LIMIT {_SAMPLE_ROWS}")
        digits = ", ".join(
            f"max(CASE WHEN spelling NOT IN ('text', 'date', 'timestamp', 'timestamptz') THEN"
            f" length(regexp_replace(split_part(bare, '{point}', {part}), '\\D', '', 'g')) END)"
            for point in ".,"
            for part in (1, 2)
        )
        for column, spelling, *facts in self._reader.rows(
            "SELECT name, spelling, min(bare), count(*),"
            f" bool_and(TRY_CAST(bare AS BIGINT) IS NOT NULL), {digits}"
            f" FROM (SELECT *, {spelling_sql('bare', self._job.date_format)} AS spelling"
            f" FROM (SELECT name, {trimmed('value')} AS bare FROM ({rows})"
            f" UNPIVOT (value FOR name IN ({', '.join(f'c{index}' for index in indexes)}))))"
            " GROUP BY name, spelling"
        ):
            if spelling != "missing":
                seen[int(column[1:])][spelling] = Sighting(*facts)
        return seen

    def _reading(self, index: int) -> ColumnFormat:
        given, json_type = self._given.get(index), self._texts.json_types.get(index)
        if json_type == "mixed" and not given:
            self.notes.append(f"{self._texts.names[index]} is text, as its values differ in type")
        if self._is_text(index):
            return ColumnFormat(TEXT)
        if given:
            return self._as_given(index, given)
        if json_type == "nested":
            return ColumnFormat("JSON")
        spellings = set(self._seen[index])
        if not spellings:
            return ColumnFormat(UNKNOWN)
        rest = spellings - {"total"}
        if rest and rest != spellings and (rest <= _NUMBERS or rest <= _TIMES):
            raise self._unclear(index, "total", "so the line is a total, and not a row. Remove it")
        if spellings <= _TIMES:
            return self._time(index, "DATE")
        if spellings <= _ZONED_TIMES:
            return self._time(index, "TIMESTAMPTZ")
        if json_type == "string":
            return ColumnFormat(TEXT)
        if spellings == {"boolean"}:
            return ColumnFormat("BOOLEAN")
        if spellings <= _NUMBERS:
            return self._number(index)
        self._note_odd_value(index)
        return ColumnFormat(TEXT)

    def _note_odd_value(self, index: int) -> None:
        """For a column of text that, but for a few values, would have had a type."""
        seen = self._seen[index]
        odd = seen.get("text") or min(seen.values(), key=lambda each: each.values)
        if 2 * odd.values <= sum(each.values for each in seen.values()):
            line = self._texts.line_of(index, odd.example)
            name = self._texts.names[index]
            self.notes.append(f"{name} is text, as line {line} has {odd.example[:80]!r}")

    def _as_given(self, index: int, given: ColumnFormat) -> ColumnFormat:
        """A type that the table has gives way to a wider one, if the values need that."""
        type = given.type
        if type in ("DATE", "TIMESTAMP", "TIMESTAMPTZ"):
            found = self._time(index, type)
            return replace(found, type=type, is_declared=True) if given.is_declared else found
        if type not in ("INTEGER", "BIGINT", "DOUBLE") and not type.startswith("DECIMAL"):
            return ColumnFormat(type, is_declared=True)
        marks = self._marks(index)
        if given.is_declared or type == "DOUBLE":
            return ColumnFormat(type, marks, is_declared=given.is_declared)
        needed, (before, after) = self._number(index), self._digits(index, marks)
        precision, scale = decimal_digits(type) if type != "INTEGER" else (9, 0)
        fits = before <= precision - scale and after <= scale and needed.type != "DOUBLE"
        return ColumnFormat(type, marks) if fits or needed.type == TEXT else needed

    def _time(self, index: int, type: str) -> ColumnFormat:
        seen, date_format = self._seen[index], self._job.date_format
        if "local date" in seen and not date_format:
            cause = "and the order of day and month is never guessed. Set date_format, as to"
            raise self._unclear(index, "local date", f'{cause} "%d/%m/%Y"')
        if "date in words" in seen and not date_format:
            raise self._unclear(index, "date in words", 'so set date_format, as to "%d %b %Y"')
        has_clock = any(
            "timestamp" in spelling or ":" in each.example
            for spelling, each in seen.items()
            if spelling in _TIMES
        )
        return ColumnFormat(
            "TIMESTAMP" if type == "DATE" and has_clock else type, date_format=date_format
        )

    def _number(self, index: int) -> ColumnFormat:
        seen, marks = self._seen[index], self._marks(index)
        before, after = self._digits(index, marks)
        if "float" in seen:
            return ColumnFormat("DOUBLE", marks) if before <= 15 else ColumnFormat(TEXT)
        if before + after > _MAX_DIGITS:
            return ColumnFormat(TEXT)
        if not after and (before <= 18 or all(each.fits_bigint for each in seen.values())):
            return ColumnFormat("BIGINT", marks)
        # Up to 18 digits a decimal is one machine word, and much quicker.
        return ColumnFormat(
            f"DECIMAL({18 if before + after <= 18 else _MAX_DIGITS},{after})", marks
        )

    def _digits(self, index: int, marks: str) -> tuple[int, int]:
        """The most before the point, and after it."""
        seen = [each for name, each in self._seen[index].items() if name in _NUMBERS - {"float"}]
        pairs = [
            (each.before_point, each.after_point)
            if marks != ",."
            else (each.before_comma, each.after_comma)
            for each in seen
        ]
        before, after = zip((0, 0), *pairs, strict=True)
        return max(before), max(after)

    def _marks(self, index: int) -> str:
        """As `ColumnFormat` has them: those that the job or the values leave in no doubt."""
        if self._texts.json_types.get(index) == "literal":
            return "."
        if self._job.decimal:
            return ".," if self._job.decimal == "." else ",."
        seen, has_commas = self._seen[index], self._texts.has_commas
        advice = 'Set decimal to "." or ","'
        if "comma" in seen and ("point" in seen or has_commas):
            raise self._unclear(index, "comma", f"whose comma may or may not be a point. {advice}")
        if "comma" in seen or "point" in seen:
            return ",." if "comma" in seen else ".,"
        others = {
            spelling
            for each in self._seen.values()
            if each.keys() <= _NUMBERS
            for spelling in each.keys() & {"point", "comma"}
        }
        is_usual = others == {"point"} or (has_commas and not others)
        for spelling in ("comma?", "point?"):
            if spelling in seen and not (spelling == "point?" and is_usual):
                cause = f"which is a fraction or a thousand times that. {advice}"
                raise self._unclear(index, spelling, cause)
        return "." if is_usual else ""

    def _unclear(self, index: int, spelling: str, cause: str) -> BadFile:
        name, value = self._texts.names[index], self._seen[index][spelling].example
        return BadFile(
            f"{name} is {value!r}, {cause}; or keep it as text with columns: {{{name}: text}}",
            self._texts.line_of(index, value),
        )
