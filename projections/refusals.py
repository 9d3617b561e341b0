"""Sets aside the rows that PostgreSQL refuses, so that one bad row does not stop every view."""

import json
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import asyncpg
import msgspec
from prometheus_client import Counter

from ..infra.postgres import Connection

logger = logging.getLogger(__name__)

Rows = Sequence[tuple[Any, ...]]
Write = Callable[[Rows], Awaitable[object]]

# The errors that a row's own values cause, and would cause again. Any other, such as a full disk,
# is the server's trouble: the batch waits, and nothing is set aside.
ROW_ERRORS = (
    asyncpg.DataError,
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.ProgramLimitExceededError,
    asyncpg.RaiseError,
    # The driver raises these for a value that it cannot encode as its column's type.
    OverflowError,
    UnicodeEncodeError,
)
_KEPT_CHARACTERS = 4000
_REFUSED = Counter("ontick_projector_refused_rows", "Rows that PostgreSQL refused to store")


async def write_or_set_aside(connection: Connection, target: str, rows: Rows, write: Write) -> None:
    """Finds the refused rows by halving. A row's first value is its org. Needs a transaction."""
    await connection.execute("SAVEPOINT some_rows")
    try:
        await write(rows)
    except ROW_ERRORS as error:
        await connection.execute("ROLLBACK TO some_rows; RELEASE some_rows")
        if len(rows) == 1:
            await _set_aside(connection, target, rows[0], error)
        else:
            middle = len(rows) // 2
            await write_or_set_aside(connection, target, rows[:middle], write)
            await write_or_set_aside(connection, target, rows[middle:], write)
    else:
        await connection.execute("RELEASE some_rows")


async def _set_aside(
    connection: Connection, target: str, row: tuple[Any, ...], error: Exception
) -> None:
    # Both texts are escaped to ASCII, which a database of any encoding accepts.
    reason = str(error).partition("\n")[0].encode("ascii", "backslashreplace").decode()
    content = json.dumps(msgspec.json.decode(msgspec.json.encode(row)))
    await connection.execute(
        "INSERT INTO refused_rows (org, target, error, content) VALUES ($1, $2, $3, $4)",
        *(row[0], target, reason[:_KEPT_CHARACTERS], content[:_KEPT_CHARACTERS]),
    )
    _REFUSED.inc()
    logger.error(
        "PostgreSQL refused a row, which is set aside in ontick.refused_rows",
        extra={"org": row[0], "target": target, "error": reason},
    )
