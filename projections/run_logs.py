"""Reads a run's log, or those of a pipeline's steps, a page at a time."""

from datetime import datetime

from msgspec import Struct

from ..infra.postgres import Connection
from .reads import Row, fetch, fetch_one
from .sql import statements

_PAGE_ROWS = 500
_PAGE_BYTES = 256 * 1024
_SQL = statements("run_logs.sql")


class LogLine(Struct, gc=False):
    job_id: str
    run_id: str
    attempt: int
    at: datetime
    text: str
    # If this is not 0, the line is ontick's own, and stands for so many bytes that were not kept.
    cut_bytes: int = 0


class LogPage(Struct):
    lines: list[LogLine]
    # Pass it as `after` to get what follows.
    cursor: int
    # More is there already.
    more: bool
    # The run has ended, and no line follows this page.
    ended: bool


async def read_logs(
    connection: Connection, org: str, run_id: str, attempt: int | None = None, after: int = 0
) -> LogPage | None:
    """Lines in the order that they arrived. None if the org has no such run."""
    # This is asked first, so that no line can arrive between reading the last and saying so.
    state = await fetch_one(connection, _SQL["has_ended"], org, run_id)
    if state is None:
        return None
    rows = await fetch(
        connection, _SQL["page"], org, run_id, attempt, after, _PAGE_ROWS, _PAGE_BYTES
    )
    lines = []
    for row in rows:
        source = (row["job_id"], row["run_id"], row["attempt"], row["at"])
        if cut := row["cut_bytes"]:
            lines.append(LogLine(*source, f"[{cut:,} bytes were cut here]", cut))
        if row["text"]:
            lines += [LogLine(*source, text) for text in row["text"].removesuffix("\n").split("\n")]
    more = bool(rows) and (len(rows) == _PAGE_ROWS or len(rows) < rows[0]["found"])
    cursor = rows[-1]["ordinal"] if rows else after
    return LogPage(lines, cursor, more, state["has_ended"] and not more)


async def latest_run(
    connection: Connection, org: str, job_id: str, *, to_follow: bool
) -> Row | None:
    """The job's latest run that has started, or else its latest. A follower prefers a live one."""
    return await fetch_one(connection, _SQL["latest_run"], org, job_id, to_follow)
