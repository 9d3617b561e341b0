"""Puts a run's dates and parameters into users' SQL, as values and never as syntax.

The drivers' own parameters would not do. They are not allowed in a script, in DDL or inside a
longer string, and they would give `%` and `?` in users' SQL a new meaning.
"""

import re
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from ....events.jobs import BaseJob
from ....events.sql import PLACEHOLDER, SqlToken, scan
from ..execution import Execution, RunFailed
from ..parameters import parameter, parameter_text
from .run_times import text_if_repeated, time_text
from .user_sql import scanning

if TYPE_CHECKING:
    from .base import Database

# What precedes a typed constant: DATE '…', TIMESTAMP WITH TIME ZONE '…', INTERVAL '…'.
_DATE_TYPES = ("DATE", "DATETIME", "TIMESTAMP", "TIMESTAMPTZ", "ZONE")
_CONSTANT_TYPES = (*_DATE_TYPES, "TIME", "INTERVAL")
# A string that follows one of these words is code, or a name.
_BEFORE_CODE = ("DO", "AS", "EXECUTE", "IMMEDIATE", "PLPGSQL")
_SQL_LANGUAGES = ("SQL", "PLPGSQL")
_ENDS_IN_AN_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*\\\Z")


def bind(sql: str, execution: Execution[BaseJob], database: "Database") -> str:
    """It makes one pass, so a value that looks like a placeholder stays as it is."""
    if not PLACEHOLDER.search(sql):
        return sql
    with scanning():
        return _Binding(sql, execution, database).result()


class _Binding:
    def __init__(self, sql: str, execution: Execution[BaseJob], database: "Database") -> None:
        self._sql, self._execution, self._database = sql, execution, database
        self._tokens = list(scan(sql, database.quoting))

    def result(self) -> str:
        pieces, done = [], 0
        for index, token in enumerate(self._tokens):
            if PLACEHOLDER.search(self._sql, token.start, token.end):
                value, end = self._replacement(index)
                pieces += [self._sql[done : token.start], value]
                done = end
        return "".join([*pieces, self._sql[done:]])

    def _word(self, index: int) -> str:
        return self._tokens[index].text if 0 <= index < len(self._tokens) else ""

    def _replacement(self, index: int) -> tuple[str, int]:
        """The SQL for a token that holds placeholders, and the end of the text that it replaces."""
        token = self._tokens[index]
        text = self._sql[token.start : token.end]
        is_quoted = text[0] == text[-1] and text[0] in "'\""
        whole = PLACEHOLDER.fullmatch(text[1:-1] if is_quoted else text)
        if whole and whole["date"]:
            return self._whole_date(self._date(whole), index), token.end
        names = [found[0] for found in PLACEHOLDER.finditer(text) if found["param"]]
        if not names:
            return self._filled(text, str), token.end
        self._refuse_as_syntax(index, names[0], is_bare=bool(whole) and not is_quoted)
        if whole:
            value = parameter(self._execution, whole["param"])
            if self._word(index - 1) == "IN":
                return self._in_list(value, index - 1, "("), token.end
            if [self._word(index + step) for step in (-2, -1, 1)] == ["IN", "(", ")"] and (
                isinstance(value, list)
            ):
                return self._in_list(value, index - 2, ""), self._tokens[index + 1].end
            if value is None or not is_quoted:
                return self._bare(value, index), token.end
        return self._string(text, index), token.end

    def _whole_date(self, at: datetime, index: int) -> str:
        run, before = self._execution.assignment, self._word(index - 1)
        if before not in _DATE_TYPES:
            return self._database.timestamp(at, run)
        if before == "DATE":
            # MySQL refuses a time of day in a date.
            return f"'{time_text(at, run).partition(' ')[0]}'"
        is_zoned = before == "TIMESTAMPTZ" or (before, self._word(index - 3)) == ("ZONE", "WITH")
        return f"'{(is_zoned and text_if_repeated(at, run)) or time_text(at, run)}'"

    def _refuse_as_syntax(self, index: int, placeholder: str, *, is_bare: bool) -> None:
        token, before = self._tokens[index], self._word(index - 1)
        is_string = self._is_string(token)
        if not (is_bare or is_string) or "." in (before, self._word(index + 1)):
            raise RunFailed(
                f"{placeholder} stands in a name, and a parameter is only ever a value. "
                "Put text in single quotes, and use ${vars.NAME} for a name"
            )
        if not is_string:
            return
        if before in _BEFORE_CODE and not self._is_sql_body(index):
            raise RunFailed(
                f"{placeholder} stands in the string after {before}, where it would not be a value."
                " Use it in a $$ body of SQL or PL/pgSQL, or pass it with EXECUTE … USING"
            )
        # The databases join two such strings, and may read the second by the rules of the first.
        if before.endswith("'"):
            raise RunFailed(
                f"{placeholder} is in a string that directly follows another: join them"
            )

    def _is_string(self, token: SqlToken) -> bool:
        last = token.text[-1]
        return last in self._database.quoting.string_quotes or token.text[0] == last == "$"

    def _is_sql_body(self, index: int) -> bool:
        """Whether the token is the dollar-quoted body of a function or a DO block, in SQL."""
        if self._word(index - 1) not in ("DO", "AS", "PLPGSQL") or self._word(index)[0] != "$":
            return False
        for step in (-1, 1):
            position = index
            while self._word(position := position + step) not in ("", ";"):
                if self._word(position) == "LANGUAGE":
                    return self._word(position + 1).strip("'\"") in _SQL_LANGUAGES
        return True

    def _in_list(self, value: Any, in_index: int, opening: str) -> str:
        items = value if isinstance(value, list) else [value]
        if items:
            return f"{opening}{', '.join(map(self._constant, items))})"
        # SQL has no empty list. Nothing is in it, so IN is false and NOT IN is true, even for NULL.
        return f"{opening}NULL) IS {'NOT FALSE' if self._word(in_index - 1) == 'NOT' else 'TRUE'}"

    def _bare(self, value: Any, index: int) -> str:
        constant = self._constant(value)
        # In parentheses, text cannot be taken for a name, as DuckDB takes `FROM 'orders'`.
        if constant.endswith("'") and self._word(index - 1) not in _CONSTANT_TYPES:
            constant = f"({constant})"
        token = self._tokens[index]
        touches_a_word = token.start > 0 and self._sql[token.start - 1] not in " \t\n(,="
        return f" {constant}" if touches_a_word else constant

    def _constant(self, value: Any) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, list):
            return self._database.array([self._constant(item) for item in value])
        text = parameter_text(value)
        if isinstance(value, str | dict):
            return self._database.literal(text)
        # Otherwise `1-${params.n}` could begin a comment.
        return f"({text})" if text.startswith("-") else text

    def _string(self, text: str, index: int) -> str:
        database = self._database
        if text[-1] == "$":
            # A value could hold the closing tag, so the result is an ordinary string.
            tag_length = text.index("$", 1) + 1
            body = text[tag_length:-tag_length]
            if self._word(index - 1) in _BEFORE_CODE:
                return f" {database.literal(bind(body, self._execution, database))}"
            return f" {database.literal(self._filled(body, str))}"
        has_escapes = (
            database.quoting.backslash_escapes
            or text[0] in "Ee"
            or self._sql.endswith(("U&", "u&"), 0, self._tokens[index].start)
        )
        quote = text[-1]
        for found in PLACEHOLDER.finditer(text) if has_escapes else ():
            if _ENDS_IN_AN_ESCAPE.search(text, 0, found.start()):
                raise RunFailed(
                    f"The backslash before {found[0]} would escape its value: double it"
                )

        def escaped(value: str) -> str:
            value = value.replace("\\", "\\\\") if has_escapes else value
            return value.replace(quote, quote * 2)

        return self._filled(text, escaped)

    def _filled(self, text: str, escaped: Callable[[str], str]) -> str:
        def written(found: re.Match[str]) -> str:
            if found["date"]:
                return time_text(self._date(found), self._execution.assignment)
            value = parameter(self._execution, found["param"])
            if value is None:
                raise RunFailed(f"{found[0]} is null, so it cannot be part of a longer string")
            return escaped(parameter_text(value))

        return PLACEHOLDER.sub(written, text)

    def _date(self, found: re.Match[str]) -> datetime:
        assignment = self._execution.assignment
        at = assignment.run_date if found["date"] == "rd" else assignment.run_date_end
        if at is None:
            raise RunFailed("The SQL uses ${rdEnd}, which only a job with a time_slice has")
        return at
