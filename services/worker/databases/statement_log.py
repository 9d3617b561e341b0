"""Writes the SQL that a run sends, and how long it took, to the attempt's log."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

from ..execution import Execution
from .base import Database, RowStream

_MAX_CHARACTERS = 20_000
# Our own questions about tables and columns would bury the statements that do the job's work.
_LOOKUP = re.compile(r"\b(pg_|duckdb_|information_schema\b|current_schema\b)|^SHOW | LIMIT 0$")
# How `enclosed` begins users' SQL inside a statement of ours.
_USERS_SQL = re.compile(r"\(\n\S.*(?<! LIMIT 0)\Z", re.DOTALL)


def log_statements(database: Database, name: str, execution: Execution[Any]) -> None:
    """Wraps the session's ways of running SQL, so that no adapter or kind needs to log."""
    timer = _StatementTimer(name, execution)
    for method in ("run_script", "execute", "rows"):
        setattr(database, method, timer.timing(getattr(database, method), ours=method == "rows"))
    stream = database.stream

    @contextmanager
    def timed_stream(sql: str, *args: Any, **options: Any) -> Iterator[RowStream]:
        with timer.statement(sql), stream(sql, *args, **options) as rows:
            yield rows

    database.stream = timed_stream  # type: ignore[method-assign]


class _StatementTimer:
    def __init__(self, connection_name: str, execution: Execution[Any]) -> None:
        self._name = connection_name
        self._execution = execution
        self._running = False

    def timing(self, run: Callable[..., Any], *, ours: bool) -> Callable[..., Any]:
        def timed(sql: str, **options: Any) -> Any:
            if ours and _LOOKUP.search(sql) and not _USERS_SQL.search(sql):
                return run(sql, **options)
            with self.statement(sql):
                return run(sql, **options)

        return timed

    @contextmanager
    def statement(self, sql: str) -> Iterator[None]:
        # An adapter may run one statement by way of others, which are then part of it.
        if self._running:
            yield
            return
        log, shown = self._execution.log, self._execution.secrets.mask(sql.strip())
        if (rest := len(shown) - _MAX_CHARACTERS) > 0:
            shown = f"{shown[:_MAX_CHARACTERS]}\n-- and {rest:,} more characters"
        log.line(f"-- on {self._name}:\n{shown}")
        self._running, began, ending = True, monotonic(), "failed after"
        try:
            yield
            ending = "took"
        finally:
            self._running = False
            ending = "stopped after" if self._execution.stop.requested else ending
            log.line(f"-- {ending} {monotonic() - began:.3f} s")
