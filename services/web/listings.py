"""The lists that can be paged through. A page starts after a key, so a deep one is no slower."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping
from datetime import datetime
from types import GenericAlias
from typing import Any, Literal, NamedTuple

import msgspec

from ...events.fields import Time
from ...events.records import Kind, NotificationKind, SkipReason, Status, Trigger, WaitReason
from ...infra.postgres import Connection
from ...projections import reads
from .problems import Problem


class Filter(NamedTuple):
    type: Any = str
    # An SQL condition, with ? for the value. By default, the column of that name must equal it.
    test: str | None = None


class Listing(NamedTuple):
    view: str
    summary: str
    key: Mapping[str, type]
    filters: Mapping[str, Filter]
    newest_first: bool = False
    # The view is already in the key's order. An ORDER BY would make PostgreSQL sort every row.
    presorted: bool = False


class Page(msgspec.Struct):
    items: list[dict[str, Any]]
    # The `cursor` of the next page; null on the last.
    next: str | None


def _journal(view: str, what: str, **filters: Filter) -> Listing:
    return Listing(view, f"{what}, newest first", {"ordinal": int}, filters, newest_first=True)


_TEXT = Filter()
_HAS_EVERY_WORD = """NOT EXISTS (
    SELECT FROM unnest(string_to_array(lower(?), ' ')) AS word
    WHERE strpos(lower(job_id || ' ' || name COLLATE "default"), word) = 0
)"""
_JOB_STATE = """CASE ?::text
    WHEN 'failing' THEN failing
    WHEN 'paused' THEN NOT active OR NOT published
    ELSE validation_error IS NOT NULL
        OR active AND published IS NOT false AND schedule_text = 'Invalid schedule'
END"""

LISTINGS = {
    "jobs": Listing(
        "jobs",
        "Jobs, by id",
        {"job_id": str},
        {
            "search": Filter(test=_HAS_EVERY_WORD),
            "kind": Filter(Kind),
            "state": Filter(Literal["failing", "paused", "invalid"], _JOB_STATE),
            "agent": _TEXT,
            "owner": _TEXT,
        },
    ),
    "runs": Listing(
        "runs",
        "Runs, newest first",
        {"created_at": datetime, "ordinal": int},
        {
            "job_id": _TEXT,
            "status": Filter(Status),
            "kind": Filter(Kind),
            "trigger": Filter(Trigger),
            "pipeline_run_id": _TEXT,
            "since": Filter(Time, "created_at >= ?"),
            "until": Filter(Time, "created_at < ?"),
        },
        newest_first=True,
    ),
    "queue": Listing(
        "run_queue",
        "Unfinished runs, in line order",
        {"position": int},
        {"job_id": _TEXT, "status": Filter(Status), "wait_reason": Filter(WaitReason)},
        presorted=True,
    ),
    "queries": Listing("saved_queries", "Saved queries, by id", {"query_id": str}, {}),
    "agents": Listing("agents", "Agents, by id", {"agent_id": str}, {}),
    "workers": Listing("workers", "Workers, by id", {"worker": str}, {"agent_id": _TEXT}),
    "agent-uptime": _journal("agent_uptime", "Elastic agents' spells of uptime", agent_id=_TEXT),
    "notifications": _journal(
        "notifications",
        "Notifications",
        job_id=_TEXT,
        recipient=_TEXT,
        kind=Filter(NotificationKind),
        unread=Filter(bool, "(read_at IS NULL) = ?"),
    ),
    "skipped-occurrences": _journal(
        "skipped_occurrences", "Skips", job_id=_TEXT, reason=Filter(SkipReason)
    ),
    "job-changes": _journal("job_changes", "Changes to jobs", job_id=_TEXT),
    "quality-results": _journal("quality_results", "Quality results", job_id=_TEXT, run_id=_TEXT),
    "command-results": _journal(
        "command_results", "Commands' results", command_id=_TEXT, job_id=_TEXT, ok=Filter(bool)
    ),
}
TRANSITIONS = Listing("run_transitions", "A run's changes", {"seq": int}, {"run_id": _TEXT})
DBT_RESULTS = Listing(
    "dbt_results",
    "A dbt run's models and tests, in the order in which they ended",
    {"attempt": int, "position": int},
    {"run_id": _TEXT, "attempt": Filter(int), "status": _TEXT},
)
STEPS = Listing(
    "runs",
    "A pipeline run's steps, in the order of its plan",
    {"ordinal": int},
    {"pipeline_run_id": _TEXT, "status": Filter(Status)},
)


async def page(
    connection: Connection,
    listing: Listing,
    org: str,
    /,
    *,
    limit: int,
    cursor: str | None = None,
    **filters: object,
) -> Page:
    """A filter of None does not apply. All SQL text comes from the table above."""
    source, args = _source(listing, org, filters, cursor, "<" if listing.newest_first else ">")
    sort = "" if listing.presorted else _order(listing, descending=listing.newest_first)
    query = f"SELECT * {source} {sort} LIMIT ${len(args) + 1}"
    rows = await reads.fetch(connection, query, *args, limit + 1)
    following = _cursor_of(rows[limit - 1], listing) if len(rows) > limit else None
    return Page([public(row) for row in rows[:limit]], following)


async def previous_cursor(
    connection: Connection,
    listing: Listing,
    org: str,
    limit: int,
    cursor: str,
    filters: Mapping[str, object],
) -> str | None:
    """That of the page whose `next` is `cursor`. None if that is the first page."""
    source, args = _source(listing, org, filters, cursor, ">=" if listing.newest_first else "<=")
    sort = _order(listing, descending=not listing.newest_first)
    query = f"SELECT {', '.join(listing.key)} {source} {sort} OFFSET ${len(args) + 1} LIMIT 1"
    row = await reads.fetch_one(connection, query, *args, limit)
    return _cursor_of(row, listing) if row else None


async def count(
    connection: Connection, listing: Listing, org: str, filters: Mapping[str, object]
) -> int:
    source, args = _source(listing, org, filters)
    (row,) = await reads.fetch(connection, f"SELECT count(*) {source}", *args)
    return int(row["count"])


def _source(
    listing: Listing,
    org: str,
    filters: Mapping[str, object],
    cursor: str | None = None,
    side: str = "",
) -> tuple[str, list[object]]:
    """The FROM and WHERE clauses, with their arguments. `side` compares a key to the cursor's."""
    args: list[object] = [org]
    tests = ["org = $1"]

    def bind(value: object) -> str:
        args.append(value)
        return f"${len(args)}"

    for name, value in filters.items():
        if value is not None:
            tests.append((listing.filters[name].test or f"{name} = ?").replace("?", bind(value)))
    if cursor:
        last = ", ".join(map(bind, _key_of(cursor, listing)))
        tests.append(f"({', '.join(listing.key)}) {side} ({last})")
    return f"FROM ontick.{listing.view} WHERE {' AND '.join(tests)}", args


def _order(listing: Listing, *, descending: bool) -> str:
    return "ORDER BY " + ", ".join(f"{name} DESC" if descending else name for name in listing.key)


def public(row: reads.Row) -> reads.Row:
    """Leaves out the columns about the log, which would reveal other orgs' activity."""
    return {name: value for name, value in row.items() if name not in ("ordinal", "partition")}


def _cursor_of(row: reads.Row, listing: Listing) -> str:
    key = msgspec.msgpack.encode([row[column] for column in listing.key])
    return urlsafe_b64encode(key).decode().rstrip("=")


def _key_of(cursor: str, listing: Listing) -> tuple[object, ...]:
    shape: Any = GenericAlias(tuple, tuple(listing.key.values()))
    try:
        return tuple(msgspec.msgpack.decode(urlsafe_b64decode(cursor + "=="), type=shape))
    except (ValueError, msgspec.DecodeError):
        raise Problem("invalid", "cursor: is not one that this list gave", "cursor") from None
