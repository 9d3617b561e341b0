"""How values are spelt in files, and SQL that converts only those that a type holds exactly.

DuckDB's own casts are too forgiving: they read 00123 and 123.4 as the integer 123, and
drop the hour of a date. So each value's spelling is matched first.
"""

import re
from dataclasses import dataclass

from .text_table import quoted

# The start of the error that a conversion raises. The column's index follows, and then the value
# in hexadecimal, which survives whatever is done to the message.
MISFIT = "ontick misfit "
TEXT = "VARCHAR"
# Stands for the type of a column that has had no value so far.
UNKNOWN = "UNKNOWN"

_WHOLE = r"(?:0|[1-9]\d*)"
# In a column of numbers, dates or booleans, these say that there is no value.
_MISSING = r"(?i)|null|none|na|#?n/a|\\N|-"
_ISO_DATE = r"\d{4}(?:-\d\d-\d\d|/\d\d?/\d\d?)"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d{1,6}0*)?)?"
_DAY_OR_MONTH = r"(?:[0-2]?\d|3[01])"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIMES_OF_DAY = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def _number(point: str, group: str, whole: str = _WHOLE) -> str:
    groups = rf"[1-9]\d{{0,2}}(?:[{group}\x{{a0}}\x{{202f}}'’]\d{{3}})+"
    if not point:
        return rf"[-−]?(?:{whole}|{groups})"
    return rf"[-−]?(?:(?:{whole}|{groups})(?:[{point}]\d+)?|[{point}]\d+)"


# A value's spelling is the first of these that it matches.
SPELLINGS = {
    "missing": _MISSING,
    "integer": rf"[-−]?{_WHOLE}",
    # 1.234 and 1,234: each is a fraction in some countries, and a thousand times that in others.
    "point?": r"[-−]?[1-9]\d{0,2}\.\d{3}",
    "comma?": r"[-−]?[1-9]\d{0,2},\d{3}",
    "grouped": r"[-−]?[1-9]\d{0,2}(?:[\x{a0}\x{202f}'’]\d{3})+",
    "point": _number(".", ","),
    "comma": _number(",", "."),
    # The exponent must have a sign or follow a fraction, because 12e3 is more often a code.
    "float": r"(?i)-?\d(?:\.\d{1,16}e[-+]?|e[-+])\d{1,3}|nan|-?inf(?:inity)?",
    "boolean": "(?i)true|false",
    "date": _ISO_DATE,
    "timestamp": rf"{_ISO_DATE}[T ]{_CLOCK}",
    "timestamptz": rf"{_ISO_DATE}[T ]{_CLOCK}(?:Z| UTC| ?[-+]\d\d(?::?\d\d)?)",
    "local date": (
        rf"(?:{_DAY_OR_MONTH}[-/.]{_DAY_OR_MONTH}[-/.]\d{{4}}|{_DAY_OR_MONTH}/{_DAY_OR_MONTH}/\d\d"
        rf"|[0-3]\d[-.][01]\d[-.]\d\d)(?: {_CLOCK}(?i: ?[ap]m)?)?"
    ),
    "date in words": (
        rf"(?i)(?:\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}})"
        rf"(?: {_CLOCK}(?: ?[ap]m)?)?"
    ),
    "total": r"(?i)(?:grand |sub-?)?totals?:?",
}


@dataclass(frozen=True)
class ColumnFormat:
    """How a column's texts become values."""

    # As DuckDB writes it.
    type: str
    # The decimal mark, and then the one between thousands. One that is not known is left out, so
    # that a value which has it is a misfit.
    marks: str = ".,"
    date_format: str | None = None
    # The job named the type, so 007 and +7 are numbers.
    is_declared: bool = False

    def sql(self, index: int) -> str:
        """For the column `c{index}`. It raises MISFIT for a value that the type does not hold."""
        text, type = f"c{index}", self.type
        if type == TEXT:
            return text
        bare, cases = trimmed(text), ""
        if self.is_quick:
            cases = f"WHEN CAST(quick{index} AS VARCHAR) = {text} THEN quick{index}"
        misfit = f"error({quoted(f'{MISFIT}{index} ')} || hex({bare}))"
        if type == UNKNOWN:
            return f"CASE WHEN {text} IS NULL THEN {text} ELSE {misfit} END"
        for spelling, value in self._conversions(text, bare):
            cases += f" WHEN {spelling} THEN coalesce({value}, {misfit})"
        cases += f" WHEN {_is(bare, _MISSING)} THEN NULL"
        return f"CASE WHEN {text} IS NULL THEN NULL {cases} ELSE {misfit} END"

    @property
    def is_quick(self) -> bool:
        """Whether a value is right if DuckDB writes it back as it was, which is quick to test."""
        if self.type.startswith("DECIMAL"):
            return self.marks.startswith(".")
        is_iso = self.type in ("DATE", "TIMESTAMP") and not self.date_format
        return is_iso or self.type in ("INTEGER", "BIGINT", "BOOLEAN")

    def _conversions(self, text: str, bare: str) -> list[tuple[str, str]]:
        """Conditions on the text, each with the value if it holds."""
        type = self.type

        def cast(value: str) -> str:
            return f"TRY_CAST({value} AS {type})"

        if type in ("INTEGER", "BIGINT", "DOUBLE") or type.startswith("DECIMAL"):
            point, group = self.marks[:1], self.marks[1:]
            whole, plus = (r"\d+", r"\+?") if self.is_declared else (_WHOLE, "")
            spelt = _is(bare, plus + _number(point, group, whole))
            # translate drops the characters that have no counterpart.
            marks = quoted(f"{point or '.'}−{group}\xa0\u202f’'")
            plain = f"translate({bare}, {marks}, '.-')"
            if type == "DOUBLE":
                return self._floats(bare, spelt, plain)
            scale = decimal_digits(type)[1]
            fraction = rf"(?:[{point}]\d{{1,{scale}}})?" if scale and point else ""
            exact = rf"NOT regexp_matches({plain}, '\.\d{{{scale}}}0*[1-9]')"
            usual = text if point == "." else f"replace({text}, ',', '.')"
            return [
                (_is(text, f"-?{_WHOLE}{fraction}"), cast(usual)),
                (f"{spelt} AND {exact}", cast(plain)),
            ]
        if type == "BOOLEAN":
            words = "(?i)true|false|t|f|yes|no|y|n|1|0" if self.is_declared else "(?i)true|false"
            return [(_is(bare, words), cast(bare))]
        if type == "TIME":
            return [(_is(bare, _CLOCK), cast(bare))]
        if type in ("UUID", "JSON"):
            return [(f"{cast(text)} IS NOT NULL", cast(text))]
        found = []
        if self.date_format:
            given = _given_time(bare, self.date_format)
            is_whole = f" AND {given} = date_trunc('day', {given})" if type == "DATE" else ""
            found.append((f"{given} IS NOT NULL{is_whole}", cast(given)))
        spellings = {"DATE": ["date"], "TIMESTAMP": ["date", "timestamp"]}.get(
            type, ["timestamptz", "date", "timestamp"] if self.is_declared else ["timestamptz"]
        )
        iso = "|".join(SPELLINGS[each] for each in spellings)
        # DuckDB wants the seconds, and no space, before an offset.
        mended = rf"regexp_replace({bare}, '([T ]\d+:\d\d)(?: ?([-+Z]))', '\1:00\2')"
        mended = rf"regexp_replace({mended}, ' ([-+])', '\1')"
        usual = f"{_is(text, iso)} AND {cast(text)} IS NOT NULL"
        return [*found, (usual, cast(text)), (_is(bare, iso), cast(mended))]

    def _floats(self, bare: str, spelt: str, plain: str) -> list[tuple[str, str]]:
        value = f"TRY_CAST({plain} AS DOUBLE)"
        exponent = r"(?i)[-+]?\d*[.]?\d+e[-+]?\d+|" if self.is_declared else ""
        written = f"TRY_CAST({bare} AS DOUBLE)"
        # Beyond a float's range, a number would become infinity.
        is_float = (
            f"{_is(bare, exponent + SPELLINGS['float'])}"
            f" AND (isfinite({written}) OR NOT regexp_matches({bare}, '\\d'))"
        )
        if not self.is_declared:
            significant = rf"trim(regexp_replace({bare}, '\D', '', 'g'), '0')"
            spelt += f" AND length({significant}) <= 17 AND abs({value}) < 1e15"
        return [(is_float, written), (spelt, value)]


def trimmed(text: str) -> str:
    return f"trim({text}, ' \t\xa0')"


def spelling_sql(value: str, date_format: str | None) -> str:
    """SQL for the name of a trimmed value's spelling."""
    cases = [f"WHEN {_is(value, each)} THEN '{name}'" for name, each in SPELLINGS.items()]
    if date_format:
        day_only = f"try_strptime({value}, {quoted(date_format)}) IS NOT NULL"
        if re.search("%-?[HI]", date_format):
            day_only = "false"
        name = "given timestamptz" if "%z" in date_format.lower() else "given timestamp"
        cases.insert(
            0,
            f"WHEN {_given_time(value, date_format)} IS NOT NULL"
            f" THEN if({day_only}, 'given date', '{name}')",
        )
    return f"CASE {' '.join(cases)} ELSE 'text' END"


def decimal_digits(type: str) -> tuple[int, int]:
    found = re.search(r"\((\d+),(\d+)\)", type)
    return (int(found[1]), int(found[2])) if found else (18, 0)


def _is(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {quoted(pattern)})"


def _given_time(text: str, date_format: str) -> str:
    clocks = ("",) if re.search("%-?[HI]", date_format) else _TIMES_OF_DAY
    formats = ", ".join(quoted(date_format + clock) for clock in clocks)
    parsed = f"try_strptime({text}, [{formats}])"
    # %Y would take 27 for the year 27.
    return f"CASE WHEN year({parsed}) >= 1000 THEN {parsed} END"
