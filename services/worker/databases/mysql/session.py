"""A session on MySQL or MariaDB."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import islice

import pymysql

from .....events.sql import Quoting, SqlStatement, scan
from .....events.times import parse_time
from .....events.zones import UNZONED, reading_at
from ...execution import RunFailed, StopSignal
from ..base import LEFT_OPEN, Database, Row, RowStream
from ..copying import CopySource
from ..names import Column, listed
from ..user_sql import as_written, statements
from .driver import Link
from .values import type_of

MAX_NAME_CHARACTERS = 64

# A comment that starts with `/*!` or `/*M!` holds SQL for the server, so it counts as a token.
_TOKEN = re.compile(
    r"""(?P<skipped> [\s\ufeff]+ | (?: \# | --(?= [\x00-\x20\x7f] | \Z ) ) [^\n]*
        | /\* (?! M?! ) .*? \*/ )
    | (?P<comment> (?!) )
    | /\* .*? \*/
    | '(?: [^'\\] | \\. | '' )*+' | "(?: [^"\\] | \\. | "" )*+" | `(?: [^`] | `` )*+`
    | (?P<unclosed> ['"`] | /\* )
    | [\w$]+ | .""",
    re.VERBOSE | re.DOTALL,
)
# These change what a quote, a backslash or an empty string means, or bring in a mode that does.
_MODES_TURNED_OFF = {
    *("ANSI_QUOTES", "NO_BACKSLASH_ESCAPES", "EMPTY_STRING_IS_NULL"),
    *("ANSI", "DB2", "MAXDB", "MSSQL", "ORACLE", "POSTGRESQL"),
}
_SETTINGS = (
    # Whatever the server's default, no result is cut short.
    f"sql_select_limit = {2**64 - 1}",
    # The server waits this long for a slow destination to take more rows.
    "net_write_timeout = 3600",
)
# What `columns` puts after users' SQL, as a syntax error quotes it.
_OUR_ENDING = re.compile(r"\s?\)(?: AS ontick_result)? LIMIT 0'")
_PLAIN_BEGIN = (["BEGIN"], ["BEGIN", "WORK"], ["START", "TRANSACTION"])
_ROUTINE_WORDS = {"PROCEDURE", "FUNCTION", "TRIGGER", "EVENT", "ATOMIC"}
_COUNTED = ("INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD", "WITH")


class MySqlDatabase(Database):
    product = "MySQL or MariaDB"
    driver_error = pymysql.Error
    has_zoned_constants = False
    quoting = Quoting(_TOKEN, string_quotes="'\"", backslash_escapes=True)

    def __init__(self, link: Link, stop: StopSignal, zone: str | None) -> None:
        super().__init__(stop)
        self.link, self.zone = link, zone
        link.set_zone(zone)
        with self.guarded():
            link.note_server()
        modes = set(self.value("SELECT @@sql_mode").split(",")) - _MODES_TURNED_OFF
        self.execute(f"SET sql_mode = '{','.join(sorted(modes))}', {', '.join(_SETTINGS)}")

    @property
    def copy_source(self) -> CopySource:
        from .copying import MySqlCopySource

        return MySqlCopySource(self)

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def literal(self, text: str) -> str:
        return super().literal(text.replace("\\", "\\\\"))

    def array(self, items: Sequence[str]) -> str:
        raise RunFailed(f"{self.product} has no arrays, so a list can only follow IN")

    def as_text(self, expression: str) -> str:
        # CONCAT makes a string of any type, while CAST refuses geometry.
        string = f"CONCAT({expression})"
        # Bytes that are not ASCII would all become `?`.
        is_bytes = f"CHARSET({string}) = 'binary' AND HEX({string}) NOT REGEXP '^([2-7].)*+$'"
        return f"IF({is_bytes}, CONCAT('0x', HEX({string})), CAST({string} AS CHAR))"

    def as_integer(self, expression: str) -> str:
        return f"CAST({expression} AS SIGNED)"

    def exact(self, column: Column) -> str:
        if column.family != "text":
            return column.sql
        collation = "utf8mb4_nopad_bin" if self.link.is_mariadb else "utf8mb4_0900_bin"
        return f"(CONVERT({column.sql} USING utf8mb4) COLLATE {collation})"

    def constant(self, text: str, column: Column) -> str:
        """Text is checked here, because the server would take what it cannot read for zero."""
        if column.family == "time":
            try:
                at = parse_time(text, UNZONED)
            except ValueError as error:
                raise RunFailed(f"{column.name} is {column.type}, and {error}") from None
            reading = at if at.tzinfo is UNZONED else reading_at(at, self.zone)
            return f"TIMESTAMP '{reading.replace(tzinfo=None)}'"
        if column.family not in ("number", "float"):
            return self.literal(text)
        digits = {"true": "1", "false": "0"}.get(text, text)
        number = super().constant(digits, column._replace(family="number"))
        return number if column.family == "number" else super().constant(digits, column)

    def runs_backwards(self, column: Column) -> bool:
        return column.type == "timestamp" and self.zone is not None

    def is_nan(self, column: Column) -> str:
        return "FALSE"

    def can_compare(self, column: Column) -> bool:
        return column.type not in ("json", "geometry")

    def run_script(self, sql: str, *, transaction: bool = True) -> int | None:
        script = statements(sql, self.quoting)
        if any(map(_has_a_body, script)):
            # Only the server can tell which of the semicolons end a routine.
            script = [SqlStatement(as_written(sql), ["CREATE"])]
        count, is_open = None, False
        with self.transaction() if transaction else nullcontext():
            for statement in script:
                first = statement.words[0]
                if statement.words[:2] in _PLAIN_BEGIN:
                    is_open = True
                elif first in ("COMMIT", "ROLLBACK") and "TO" not in statement.words:
                    is_open = False
                # The script's BEGIN takes over our transaction. Sent, it would commit it.
                if not (transaction and statement.words in _PLAIN_BEGIN):
                    with self.guarded(verbatim=True):
                        counted = self._run_counting(statement.text, first in _COUNTED)
                    count = count if counted is None else counted
            if is_open:
                raise RunFailed(LEFT_OPEN)
        return count

    def _run_counting(self, sql: str, changes_rows: bool) -> int | None:
        link, count = self.link, None
        link.send(sql)
        while True:
            if link.fields:
                count = sum(1 for _ in link.rows())
            elif changes_rows or link.affected_rows:
                count = link.affected_rows
            if not link.next_result():
                return count

    def rows(self, sql: str) -> list[Row]:
        with self.guarded():
            self.link.send(sql)
            return list(self._converted_rows())

    def execute(self, sql: str) -> int:
        with self.guarded():
            return self._run_counting(sql, True) or 0

    def columns(self, relation: str) -> list[Column]:
        # Without the first line break, an error has the user's own line number.
        select = relation.replace("(\n", "(", 1)
        words = (token.text for token in scan(relation, self.quoting) if token.text != "(")
        # A subquery may not repeat a name, but MariaDB takes WITH in parentheses only as one.
        if not relation.startswith("(") or next(words) == "WITH":
            select = f"SELECT * FROM {select} AS ontick_result"
        self.rows(f"{select} LIMIT 0")
        named: dict[str, Column] = {}
        for column in self._described():
            # A column with no alias is named by its expression, which may be too long for a name.
            name, repeat = column.name[:MAX_NAME_CHARACTERS].strip() or "column", 0
            stem = name[: MAX_NAME_CHARACTERS - 6]
            while name.lower() in named:
                repeat += 1
                name = f"{stem}_{repeat}"
            named[name.lower()] = self.column(name, column.type, column.family)
        return list(named.values())

    def aliased(self, query: str) -> str:
        named = self.with_query("ontick_named", self.columns(query), query)
        return super().aliased(f"({named} SELECT * FROM ontick_named)")

    def with_query(self, name: str, columns: Sequence[Column], query: str) -> str:
        return f"WITH {name}({listed(columns)}) AS {query}"

    @contextmanager
    def _stream(self, query: str, batch_rows: int) -> Iterator[RowStream]:
        def fetch() -> list[Row]:
            with self.guarded(verbatim=True):
                return list(islice(rows, batch_rows))

        # It is sent as it is, because MariaDB ignores the ORDER BY of a subquery.
        with self.guarded(verbatim=True):
            self.link.send(query)
        rows = self._converted_rows()
        yield RowStream(self._described(), iter(fetch, []))

    def _described(self) -> list[Column]:
        return [self.column(field.name, *type_of(field)[:2]) for field in self.link.fields]

    def _converted_rows(self) -> Iterator[Row]:
        readers = [type_of(field, self.zone).read for field in self.link.fields]
        for row in self.link.rows():
            values = zip(readers, row, strict=True)
            yield tuple([None if data is None else read(data) for read, data in values])
        # A procedure can still fail after it has given its rows.
        while self.link.next_result():
            for _ in self.link.rows():
                pass

    def _begin(self, snapshot: bool) -> None:
        # Without autocommit, another transaction begins after each that a script or its DDL ends.
        self._run_counting("SET autocommit = 0", False)
        if snapshot:
            level = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            self._run_counting(f"{level}; START TRANSACTION WITH CONSISTENT SNAPSHOT", False)

    def _end(self, command: str) -> None:
        self._run_counting(f"{command}; SET autocommit = 1", False)

    def _reason(self, error: Exception) -> str:
        return _OUR_ENDING.sub("'", str(error.args[-1] if error.args else error))

    def _may_have_committed(self, error: Exception) -> bool:
        return not self.link.is_open


def _has_a_body(statement: SqlStatement) -> bool:
    words = statement.words
    return words[0] in ("CREATE", "ALTER", "BEGIN") and not _ROUTINE_WORDS.isdisjoint(words)
