"""The pages of the console's tables, each with a way forward and a way back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fastapi import Request

from ..backend import backend_of
from ..listings import LISTINGS, page, previous_cursor

PAGE_ROWS = 50


class TablePage(NamedTuple):
    items: Sequence[Any]
    # The `cursor` of the next page and of the one before. The first page has none.
    next: str | None
    previous: str | None


def filters_of(request: Request, *names: str) -> dict[str, object]:
    """By the query string, in which a form's blank fields do not filter."""
    return {name: request.query_params.get(name, "").strip() or None for name in names}


async def listed(request: Request, name: str, *filters: str, **fixed: object) -> TablePage:
    backend, of = backend_of(request), (LISTINGS[name], request.state.token.org)
    cursor, asked = request.query_params.get("cursor"), filters_of(request, *filters) | fixed
    rows = await backend.ask(page, *of, limit=PAGE_ROWS, cursor=cursor, **asked)
    previous = cursor and await backend.ask(previous_cursor, *of, PAGE_ROWS, cursor, asked)
    return TablePage(rows.items, rows.next, previous)


def sliced(items: Sequence[object], cursor: int) -> TablePage:
    """Of a list that is in memory, whose cursor is the number of items to pass over."""
    # A list that has shrunk shows its last page.
    start = max(0, min(cursor, (len(items) - 1) // PAGE_ROWS * PAGE_ROWS))
    end = start + PAGE_ROWS
    previous = str(start - PAGE_ROWS) if start > PAGE_ROWS else None
    return TablePage(items[start:end], str(end) if items[end:] else None, previous)
