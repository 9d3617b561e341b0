"""Connecting with psycopg, and the two bulk reads that its cursors are too slow or hungry for."""

import re
import selectors
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict

from ...execution import RunFailed
from ..base import BATCH_ROWS

Connection = psycopg.Connection[tuple[Any, ...]]

_DEFAULTS = {
    "connect_timeout": "10",
    "application_name": "ontick",
    "keepalives_idle": "60",
    "keepalives_interval": "10",
}


def parameters(name: str, url: str) -> dict[str, Any]:
    """The URL's parts. libpq's errors are not passed on, because they quote the password."""
    with suppress(psycopg.Error, ValueError):
        given: dict[str, Any] = conninfo_to_dict(url)
        # A bare @ or / in a password moves the rest of it to one of these.
        host, port, database = (given.get(part, "") for part in ("host", "port", "dbname"))
        if "@" not in host + database and not port.strip("0123456789,"):
            return _DEFAULTS | given | {"client_encoding": "utf8"}
    raise RunFailed(
        f"The url of the connection {name!r} is malformed. "
        "In a user name or a password, write @ as %40, / as %2F and % as %25"
    )


def without_secrets(message: str, parameters: dict[str, Any]) -> str:
    for name in ("password", "sslpassword"):
        if secret := parameters.get(name):
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
    return message.strip()


def run_counting(connection: Connection, script: str) -> int | None:
    """Sends a script as one message, and counts its rows without keeping them."""
    wire = connection.pgconn
    _send(wire, script)
    if psycopg.capabilities.has_stream_chunked():
        wire.set_chunked_rows_mode(BATCH_ROWS)
    else:
        wire.set_single_row_mode()
    last, returned = None, 0
    while result := _next_result(wire):
        if result.status in (pq.ExecStatus.COPY_IN, pq.ExecStatus.COPY_OUT):
            # The session cannot leave COPY without its data, so it is of no further use.
            connection.close()
            raise RunFailed("A job has no STDIN or STDOUT to COPY with")
        returned += result.ntuples
        if result.status == pq.ExecStatus.TUPLES_OK:
            last, returned = returned, 0
        elif result.status == pq.ExecStatus.COMMAND_OK and result.command_tuples is not None:
            last = result.command_tuples
    return last


def copy_out(connection: Connection, statement: str, size: int) -> Iterator[bytearray]:
    """The output of a COPY TO STDOUT, in whole rows, about `size` bytes at a time."""
    wire = connection.pgconn
    _send(wire, statement)
    _next_result(wire)
    chunk, read = bytearray(), wire.get_copy_data
    while True:
        length, row = read(1)
        if length > 0:
            chunk += row
            if len(chunk) >= size:
                yield chunk
                chunk = bytearray()
        elif length == 0:
            _wait(wire, selectors.EVENT_READ)
        else:
            break
    while _next_result(wire):
        pass
    if chunk:
        yield chunk


def _send(wire: pq.abc.PGconn, sql: str) -> None:
    wire.send_query(sql.encode())
    while wire.flush():
        _wait(wire, selectors.EVENT_READ | selectors.EVENT_WRITE)


def _next_result(wire: pq.abc.PGconn) -> pq.abc.PGresult | None:
    while wire.is_busy():
        _wait(wire, selectors.EVENT_READ)
    result = wire.get_result()
    if result and result.status == pq.ExecStatus.FATAL_ERROR:
        error = psycopg.errors.error_from_result(result)
        # The session takes no other statement until the end of this one has been read.
        with suppress(psycopg.Error):
            _next_result(wire)
        raise error
    return result


def _wait(wire: pq.abc.PGconn, events: int) -> None:
    with selectors.PollSelector() as selector:
        selector.register(wire.socket, events)
        selector.select()
    wire.consume_input()
